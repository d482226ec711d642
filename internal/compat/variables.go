// Package compat lets rls replace envoyproxy/ratelimit, called the reference here, in an existing
// deployment. It translates the reference's environment variables into flags of `rls serve`.
//
// Its sub-packages export metrics the way the reference does. The request path imports none of them.
package compat

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// Env is a set of environment variables. A variable that is empty counts as not set.
type Env map[string]string

// Parse reads a list in the form of os.Environ.
func Parse(environ []string) Env {
	env := Env{}
	for _, item := range environ {
		name, value, _ := strings.Cut(item, "=")
		if value != "" {
			env[name] = value
		}
	}
	return env
}

func (e Env) isSet(name string) bool { return e[name] != "" }

// genericVariables are read by the reference, but shells and platforms also set them for other programs.
var genericVariables = []string{"HOST", "PORT", "LOG_LEVEL", "LOG_FORMAT", "GRPC_HOST", "DEBUG_HOST"}

// distinctiveVariables returns the variables of the reference that are set and are not generic, sorted.
func (e Env) distinctiveVariables() []string {
	var names []string
	for _, row := range table {
		for _, name := range row.variables {
			if e.isSet(name) && !slices.Contains(genericVariables, name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// DefaultHost returns the host on which a port listens if nothing gives its address, unless rls is started in
// place of the reference. The image sets the variable: setting each port's own variable there would override
// the GRPC_PORT of an existing deployment.
func (e Env) DefaultHost() string { return cmp.Or(e["RLS_DEFAULT_HOST"], "127.0.0.1") }

// Translation is the result of translating the reference's variables.
type Translation struct {
	// Flags maps the name of a flag to its value.
	Flags map[string]string
	// Used lists the variables that were read.
	Used []string
	// Ignored lists the variables that are set but have no equivalent in rls.
	Ignored []string
}

// Translate turns the variables into flags. If asReference is true, a setting whose variables are not
// set gets the reference's default instead of that of rls.
func (e Env) Translate(asReference bool) (Translation, error) {
	t := translator{env: e, asReference: asReference}
	result := Translation{Flags: map[string]string{}}
	for _, row := range table {
		set := slices.DeleteFunc(slices.Clone(row.variables), func(name string) bool { return !e.isSet(name) })
		if row.convert == nil {
			result.Ignored = append(result.Ignored, set...)
			continue
		}
		if len(set) == 0 && !asReference {
			continue
		}
		value := row.convert(&t, row.variables)
		if value != "" {
			result.Flags[row.flag] = value
		}
		result.Used = append(result.Used, set...)
	}
	slices.Sort(result.Used)
	result.Used = slices.Compact(result.Used)
	return result, errors.Join(t.errs...)
}
