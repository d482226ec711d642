package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// translator parses variables for the converters. It collects errors instead of returning them, so that
// the operator sees all of them at once.
type translator struct {
	env         Env
	asReference bool
	errs        []error
}

func (t *translator) addErrorf(format string, args ...any) {
	t.errs = append(t.errs, fmt.Errorf(format, args...))
}

// stringOr returns a variable, or fallback if it is not set.
func (t *translator) stringOr(name, fallback string) string { return cmp.Or(t.env[name], fallback) }

// pickDefault chooses between the reference's default and that of rls.
func (t *translator) pickDefault(reference, rls string) string {
	if t.asReference {
		return reference
	}
	return rls
}

// parseBool returns a boolean variable, or fallback if it is not set.
func (t *translator) parseBool(name string, fallback bool) bool {
	if !t.env.isSet(name) {
		return fallback
	}
	value, err := strconv.ParseBool(t.env[name])
	if err != nil {
		t.addErrorf("%s must be true or false, not %q", name, t.env[name])
	}
	return value
}

// parseChoice returns a variable in lower case. It must be one of choices, and the first is the default.
func (t *translator) parseChoice(name string, choices ...string) string {
	value := strings.ToLower(t.stringOr(name, choices[0]))
	if !slices.Contains(choices, value) {
		t.addErrorf("%s must be one of %s, not %q", name, strings.Join(choices, ", "), t.env[name])
	}
	return value
}

// parsePairs reads a comma-separated list of keys and values. It drops an item that lacks the separator.
func (t *translator) parsePairs(name, separator string) map[string]string {
	pairs := map[string]string{}
	for item := range strings.SplitSeq(t.env[name], ",") {
		key, value, found := strings.Cut(item, separator)
		if found {
			pairs[strings.TrimSpace(key)] = value
		}
	}
	return pairs
}
