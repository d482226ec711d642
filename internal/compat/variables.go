// Package compat reads the environment variables of envoyproxy/ratelimit as flags of `rls serve`.
package compat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Env is a set of environment variables. One that is empty counts as not set.
type Env map[string]string

// Parse reads a list in the form of os.Environ.
func Parse(environ []string) Env {
	env := Env{}
	for _, item := range environ {
		if name, value, _ := strings.Cut(item, "="); value != "" {
			env[name] = value
		}
	}
	return env
}

// Shells and platforms set these for programs of all kinds.
var commonNames = []string{"HOST", "PORT", "LOG_LEVEL", "LOG_FORMAT", "GRPC_HOST", "DEBUG_HOST"}

// Present reports whether a variable is set that only a deployment of envoyproxy/ratelimit would set.
func (e Env) Present() bool {
	for _, row := range table {
		for _, name := range row.names {
			if e[name] != "" && !slices.Contains(commonNames, name) {
				return true
			}
		}
	}
	return false
}

// Settings is what the variables come to.
type Settings struct {
	// Flags holds values by the flag's name.
	Flags map[string]string
	// Used lists the variables that gave them, and Ignored those that are set but have nothing to tune here.
	Used, Ignored []string
}

// Translate maps the variables onto flags. With asReference, what they leave unsaid has the default
// of envoyproxy/ratelimit, not that of rls.
func (e Env) Translate(asReference bool) (Settings, error) {
	r := reading{env: e, asReference: asReference}
	s := Settings{Flags: map[string]string{}}
	for _, row := range table {
		set := slices.DeleteFunc(slices.Clone(row.names), func(name string) bool { return e[name] == "" })
		switch {
		case row.read == nil:
			s.Ignored = append(s.Ignored, set...)
		case len(set) > 0 || asReference:
			if value := row.read(&r, row.names); value != "" {
				s.Flags[row.flag] = value
			}
			s.Used = append(s.Used, set...)
		}
	}
	slices.Sort(s.Used)
	s.Used = slices.Compact(s.Used)
	return s, errors.Join(r.errs...)
}

type reading struct {
	env         Env
	asReference bool
	errs        []error
}

func (r *reading) refuse(format string, args ...any) {
	r.errs = append(r.errs, fmt.Errorf(format, args...))
}

func (r *reading) text(name, otherwise string) string { return cmp.Or(r.env[name], otherwise) }

// either picks between the default of envoyproxy/ratelimit and that of rls.
func (r *reading) either(theirs, ours string) string {
	if r.asReference {
		return theirs
	}
	return ours
}

func (r *reading) flag(name string, otherwise bool) bool {
	value, err := strconv.ParseBool(r.text(name, strconv.FormatBool(otherwise)))
	if err != nil {
		r.refuse("%s must be true or false, not %q", name, r.env[name])
	}
	return value
}

// choice returns the variable in lower case. The first choice is its default.
func (r *reading) choice(name string, choices ...string) string {
	value := strings.ToLower(r.text(name, choices[0]))
	if !slices.Contains(choices, value) {
		r.refuse("%s must be one of %s, not %q", name, strings.Join(choices, ", "), r.env[name])
	}
	return value
}

// pairs reads k<separator>v,k<separator>v, and drops an item that has no separator.
func (r *reading) pairs(name, separator string) map[string]string {
	pairs := map[string]string{}
	for item := range strings.SplitSeq(r.env[name], ",") {
		if key, value, found := strings.Cut(item, separator); found {
			pairs[strings.TrimSpace(key)] = value
		}
	}
	return pairs
}

// Markdown is the table as a page of the manual shows it.
func Markdown() string {
	var b strings.Builder
	b.WriteString("| Variables | Flag | Notes |\n| --- | --- | --- |\n")
	for _, row := range table {
		flag := "none"
		if row.flag != "" {
			flag = "`--" + row.flag + "`"
		}
		fmt.Fprintf(&b, "| `%s` | %s | %s |\n", strings.Join(row.names, "`, `"), flag, row.note)
	}
	return b.String()
}
