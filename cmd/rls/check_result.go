package main

import (
	"fmt"
	"slices"
	"strings"

	"rls/internal/config"
	"rls/internal/descriptors"
)

type checkResult struct {
	OK bool `json:"ok"`
	// Partial is set if something that affects the limits was not checked. A warning or a note says what.
	Partial  bool           `json:"partial,omitempty"`
	Domains  int            `json:"domains"`
	Rules    int            `json:"rules"`
	Problems []problemGroup `json:"problems"`
	Notes    []string       `json:"notes,omitempty"`
}

// problemGroup is an error, or a warning with all the places where it was found. Its position is the first of them.
type problemGroup struct {
	config.Problem
	Count    int                    `json:"count,omitempty"`
	Places   []descriptors.Position `json:"places,omitempty"`
	Accepted bool                   `json:"accepted,omitempty"`
}

// groupProblems joins the warnings that have the same code and message.
func groupProblems(problems config.Problems, accepted []config.Code) []problemGroup {
	type warning struct {
		code    config.Code
		message string
	}
	// The slice is not nil, so that JSON shows it as [] when it is empty.
	groups := []problemGroup{}
	indexes := map[warning]int{}
	for _, p := range problems {
		if !p.Warning {
			groups = append(groups, problemGroup{Problem: p})
			continue
		}
		key := warning{code: p.Code, message: p.Message}
		i, seen := indexes[key]
		if !seen {
			i = len(groups)
			indexes[key] = i
			groups = append(groups, problemGroup{Problem: p, Accepted: slices.Contains(accepted, p.Code)})
		}
		groups[i].Count++
		groups[i].Places = append(groups[i].Places, p.Position)
	}
	return groups
}

// problemCounts counts groups. An accepted warning is not among the warnings.
type problemCounts struct{ errors, warnings, accepted int }

func (r checkResult) count() problemCounts {
	var counts problemCounts
	for _, group := range r.Problems {
		switch {
		case group.Accepted:
			counts.accepted++
		case group.Warning:
			counts.warnings++
		default:
			counts.errors++
		}
	}
	return counts
}

func (r checkResult) succeeded() bool { return r.OK }

func (r checkResult) printText(out *console) {
	for _, group := range r.Problems {
		if !group.Accepted {
			group.print(out)
		}
	}
	for _, note := range r.Notes {
		out.printf("%s %s\n", faint("not checked:"), note)
	}

	counts := r.count()
	warnings := plural(counts.warnings, "warning")
	if counts.accepted > 0 {
		warnings += fmt.Sprintf(", %d accepted", counts.accepted)
	}
	if !r.OK {
		out.printf("%s %s, %s\n", red("failed:"), plural(counts.errors, "error"), warnings)
		return
	}
	verdict := green("ok:")
	if r.Partial {
		verdict = yellow("ok as far as checked:")
	}
	out.printf("%s %s in %s, %s\n", verdict, plural(r.Rules, "rule"), plural(r.Domains, "domain"), warnings)
}

func (g problemGroup) print(out *console) {
	const maxPlaces = 5
	p := g.Problem
	if p.Warning {
		p.Message += " " + faint("["+p.Code+"]")
	}
	printProblems(out.stdout, config.Problems{p})
	if g.Count < 2 {
		return
	}
	var others []string
	for _, place := range g.Places[1:min(g.Count, maxPlaces)] {
		others = append(others, place.String())
	}
	if g.Count > maxPlaces {
		others = append(others, fmt.Sprintf("and %d more that --json lists", g.Count-maxPlaces))
	}
	out.printf("  %d times; also at %s\n", g.Count, strings.Join(others, ", "))
}
