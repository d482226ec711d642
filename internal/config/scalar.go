package config

import (
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/suggest"
)

// text returns a scalar exactly as written, so 007 stays "007". It returns "" if the field is absent.
func (d *decoder) text(f field) string {
	if !f.present() {
		return ""
	}
	text := f.value.Value
	if f.value.Kind != yaml.ScalarNode {
		d.errorf(f.value, "%s must be text, not %s; put it in quotes", f.name, describeYAML(f.value))
	} else if f.value.Tag == "!!binary" {
		if err := f.value.Decode(&text); err != nil {
			d.errorf(f.value, "%s is not valid base64", f.name)
		}
	}
	return text
}

// boolean returns false if the field is absent or invalid.
func (d *decoder) boolean(f field) bool {
	if !f.present() {
		return false
	}
	value, ok := parseBool(f.value.Value)
	if !ok {
		d.errorf(f.value, "%s must be true or false, not %s", f.name, describeYAML(f.value))
	}
	return value
}

// parseBool also accepts yes, no, on and off, because the YAML 1.1 parser of envoyproxy/ratelimit does.
func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true, true
	case "false", "no", "n", "off":
		return false, true
	}
	return false, false
}

var (
	octal      = regexp.MustCompile(`^0[0-7]+$`)
	rateAsText = regexp.MustCompile(`^\d+ *(/|per\b)`)
)

// number returns a whole number from least to most. It returns fallback if the field is absent or invalid.
func (d *decoder) number(f field, least, most, fallback uint64) uint64 {
	if !f.present() {
		return fallback
	}
	text := strings.TrimPrefix(strings.TrimSpace(f.value.Value), "+")
	n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 0, 64)
	switch {
	case err != nil || n < least || n > most:
		hint := ""
		if f.name == "requests_per_unit" {
			hint = countHint(text)
		}
		d.errorf(f.value, "%s must be a whole number from %d to %d, not %s%s", f.name, least, most, describeYAML(f.value), hint)
		return fallback
	case n >= 8 && octal.MatchString(text):
		d.warnf(f.value, CodeOctalNumber, "YAML reads %s as the octal number %d; remove the leading zero", text, n)
	}
	return n
}

// countHint guesses what an invalid requests_per_unit was meant to say, and returns advice to end the error with.
func countHint(text string) string {
	switch {
	case rateAsText.MatchString(text):
		return "; write it as rate: " + text
	case strings.HasPrefix(text, "-"):
		return "; for no limit, write unlimited: true"
	case strings.HasPrefix(text, "0.") || strings.HasPrefix(text, "."):
		return "; for less than one per unit, lengthen the window with unit_multiplier"
	}
	return "; write digits only"
}

// choose returns the choice that a field names, ignoring case. It returns fallback if the field is absent or
// invalid.
func choose[T ~string](d *decoder, f field, fallback T, choices ...T) T {
	if !f.present() {
		return fallback
	}
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(f.value.Value), string(choice)) {
			return choice
		}
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	d.errorf(f.value, "%s cannot be %s%s", f.name, describeYAML(f.value), suggest.Hint(f.value.Value, names))
	return fallback
}
