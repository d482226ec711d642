package config

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/suggest"
)

// shape is the fields that a kind of mapping may have. limits.schema.json says the same for editors.
type shape struct {
	what   string
	place  string
	fields []string
}

var (
	inherited = []string{"algorithm", "response_headers", "deny_response", "release_on", "on_store_error", "cost"}

	fileShape = shape{"a limit file", "at the top of the file", append([]string{"domain", "descriptors", "keys"}, inherited...)}
	nodeShape = shape{"an item of descriptors", "on a node, beside key", append([]string{
		"key", "value", "value_regex", "descriptors", "rate_limit", "rate_limits", "exempt", "guards",
		"shadow_mode", "quota_mode", "share_threshold", "metadata", "detailed_metric", "value_to_metric",
	}, inherited...)}
	limitShape    = shape{"a limit", "inside rate_limit", []string{"unit", "unit_multiplier", "requests_per_unit", "burst", "unlimited", "name", "replaces"}}
	replacesShape = shape{"an item of replaces", "in an item of replaces", []string{"name"}}
	keyShape      = shape{"a key's type", "in a key's type, under keys", []string{"type", "trusted_hops", "ipv6_prefix"}}
	guardsShape   = shape{"guards", "inside guards", []string{"budget", "min_clients"}}
	denyShape     = shape{"deny_response", "inside deny_response", []string{"headers", "body"}}

	limitFileShapes = []*shape{&nodeShape, &limitShape, &fileShape, &keyShape, &guardsShape, &denyShape, &replacesShape}

	// envoyproxy/ratelimit ignores these in the wrong place, so a file that has them there must still load.
	toleratedFields = []string{
		"domain", "descriptors", "key", "value", "rate_limit", "unit", "requests_per_unit", "unlimited", "name", "replaces",
		"shadow_mode", "quota_mode", "metadata", "detailed_metric", "value_to_metric", "share_threshold",
	}
	toleratingShapes = []*shape{&fileShape, &nodeShape, &limitShape, &replacesShape}
)

// object returns the fields of a mapping, and reports those that its shape does not have: a typo
// must never switch a limit off.
func (r *reader) object(n *yaml.Node, s *shape) (fields, bool) {
	fs, ok := r.mapping(n, s.what)
	atTop := s == &fileShape || s == &suiteShape // where x- fields hold anchors
	for _, f := range fs {
		if known := slices.Contains(s.fields, f.name) || atTop && strings.HasPrefix(f.name, "x-"); !known {
			r.strayField(f, s)
		}
	}
	return fs, ok
}

func (r *reader) strayField(f field, s *shape) {
	home := slices.IndexFunc(limitFileShapes, func(other *shape) bool { return slices.Contains(other.fields, f.name) })
	switch {
	case home < 0 || !slices.Contains(limitFileShapes, s):
		hint := suggest.Hint(f.name, s.fields)
		if strings.Contains(f.name, ":") {
			hint = "; put a space after the colon"
		} else if strings.ContainsAny(f.name, oddSpaces) {
			hint = "; " + oddSpaceMend
		}
		r.errorf(f.key, "unknown field %s%s", suggest.Quote(f.name), hint)
	case slices.Contains(toleratedFields, f.name) && slices.Contains(toleratingShapes, s):
		r.warnf(f.key, "%s is ignored here; it belongs %s", f.name, limitFileShapes[home].place)
	default:
		r.errorf(f.key, "%s cannot stand here; it belongs %s", f.name, limitFileShapes[home].place)
	}
}
