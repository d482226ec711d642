package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"rls/internal/descriptors"
)

// maxProblems caps the number of errors reported, and separately the number of warnings.
const maxProblems = 200

// Problem is a mistake at a position in a file. Its message also says how to fix it.
type Problem struct {
	descriptors.Position
	// Warning is set if the file can be used despite the problem.
	Warning bool `json:"warning"`
	// Code names the kind of a warning. Users accept a warning by its code, so a code never changes.
	Code    Code   `json:"code,omitempty"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.Warning {
		return fmt.Sprintf("%s: warning: %s", p.Position, p.Message)
	}
	return fmt.Sprintf("%s: %s", p.Position, p.Message)
}

// FileProblem converts an error from reading a path into a Problem.
func FileProblem(path string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		path = pathErr.Path
		err = pathErr.Err
	}
	return Problem{Position: descriptors.Position{File: path}, Message: err.Error()}
}

// Problems are all the problems found in one attempt to load.
type Problems []Problem

// Errors returns the problems that are not warnings.
func (ps Problems) Errors() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Warning })
}

// Warnings returns the problems that are not errors.
func (ps Problems) Warnings() Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return !p.Warning })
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

// report collects problems and drops duplicates. A mistake inside an anchor is found again at each of its aliases,
// but should be reported once.
type report struct {
	problems                 Problems
	seen                     map[Problem]bool
	errorCount, warningCount int
}

func (r *report) add(p Problem) {
	if r.seen[p] {
		return
	}
	count := &r.errorCount
	if p.Warning {
		count = &r.warningCount
	}
	*count++
	if *count > maxProblems {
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

func (r *report) warnAt(at descriptors.Position, code Code, format string, args ...any) {
	r.add(Problem{Position: at, Warning: true, Code: code, Message: fmt.Sprintf(format, args...)})
}

func (r *report) sorted() Problems {
	r.problems.Sort()
	return r.problems
}
