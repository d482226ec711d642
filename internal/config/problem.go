package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rls/internal/descriptors"
)

// maxProblems is how many errors, and how many warnings, are reported at most.
const maxProblems = 200

// Problem is something wrong at a place in a file, with how to mend it.
type Problem struct {
	descriptors.Position
	// Warning is set if the file works all the same.
	Warning bool   `json:"warning"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.Warning {
		return fmt.Sprintf("%s: warning: %s", p.Position, p.Message)
	}
	return fmt.Sprintf("%s: %s", p.Position, p.Message)
}

// Problems are all that was found wrong in one reading.
type Problems []Problem

// Errors returns the problems that are not warnings.
func (ps Problems) Errors() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Warning })
}

func (ps Problems) String() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Sort puts the problems in file order.
func (ps Problems) Sort() {
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
}

// report gathers problems. An anchor's mistake is met at each of its aliases, and reported once.
type report struct {
	problems         Problems
	seen             map[Problem]bool
	errors, warnings int
}

func (r *report) add(p Problem) {
	if r.seen[p] {
		return
	}
	count := &r.errors
	if p.Warning {
		count = &r.warnings
	}
	if *count++; *count > maxProblems {
		return
	}
	if r.seen == nil {
		r.seen = map[Problem]bool{}
	}
	r.seen[p] = true
	if *count == maxProblems {
		p.Message += " (any further ones are not shown)"
	}
	r.problems = append(r.problems, p)
}

func (r *report) errorAt(at descriptors.Position, format string, args ...any) {
	r.add(Problem{Position: at, Message: fmt.Sprintf(format, args...)})
}

func (r *report) warnAt(at descriptors.Position, format string, args ...any) {
	r.add(Problem{Position: at, Warning: true, Message: fmt.Sprintf(format, args...)})
}

func (r *report) sorted() Problems {
	r.problems.Sort()
	return r.problems
}
