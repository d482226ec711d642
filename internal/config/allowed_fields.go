package config

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/suggest"
)

// allowedFields lists the fields that one kind of mapping may have. schema/limits.schema.json gives
// editors the same lists, and a test keeps the two in step.
type allowedFields struct {
	// what names the mapping in an error message.
	what string
	// where completes "it belongs ..." in the message about a misplaced field.
	where string
	names []string
	// unrepeatable are the names whose repetition is an error, because ignoring the first one would drop a limit.
	unrepeatable []string
}

func (a *allowedFields) has(name string) bool { return slices.Contains(a.names, name) }

var (
	// inheritedNames are the fields of descriptors.Settings, which a node passes on to its children.
	inheritedNames = []string{
		"algorithm", "timezone", "response_headers", "retry_after", "deny_response", "release_on", "on_store_error", "cost",
	}

	fileFields = &allowedFields{
		what:         "a limit file",
		where:        "at the top of the file",
		names:        append([]string{"domain", "descriptors", "keys"}, inheritedNames...),
		unrepeatable: []string{"domain", "descriptors", "keys"},
	}
	nodeFields = &allowedFields{
		what:  "an item of descriptors",
		where: "on a node, beside key",
		names: append([]string{
			"key", "value", "value_regex", "requests", "descriptors", "rate_limit", "rate_limits", "exempt", "guards", "penalty",
			"shadow_mode", "quota_mode", "share_threshold", "metadata", "detailed_metric", "value_to_metric",
		}, inheritedNames...),
		unrepeatable: []string{"key", "value", "value_regex", "requests", "descriptors", "rate_limit", "rate_limits", "guards", "penalty"},
	}
	limitFields = &allowedFields{
		what:         "a limit",
		where:        "inside rate_limit",
		names:        []string{"rate", "unit", "unit_multiplier", "requests_per_unit", "burst", "algorithm", "shadow", "unlimited", "name", "replaces"},
		unrepeatable: []string{"rate", "unit", "unit_multiplier", "requests_per_unit"},
	}
	replacesFields = &allowedFields{
		what:  "an item of replaces",
		where: "in an item of replaces",
		names: []string{"name"},
	}
	routeFields = &allowedFields{
		what:         "an item of requests",
		where:        "in an item of requests, beside match",
		names:        []string{"match", "if", "release"},
		unrepeatable: []string{"match", "if"},
	}
	keyFields = &allowedFields{
		what:  "a key",
		where: "on a key, under keys",
		names: []string{"type", "trusted_hops", "ipv6_prefix", "from", "default", "optional", "counted"},
	}
	guardsFields = &allowedFields{
		what:  "guards",
		where: "inside guards",
		names: []string{"budget", "min_clients"},
	}
	penaltyFields = &allowedFields{
		what:  "penalty",
		where: "inside penalty",
		names: []string{"after", "ban", "key"},
	}
	denyResponseFields = &allowedFields{
		what:  "deny_response",
		where: "inside deny_response",
		names: []string{"headers", "body"},
	}

	// limitFileMappings are all the kinds of mapping in a limit file. A misplaced field is said to
	// belong in the first one that allows it.
	limitFileMappings = []*allowedFields{nodeFields, limitFields, fileFields, keyFields, routeFields, guardsFields, penaltyFields, denyResponseFields, replacesFields}

	// envoyproxy/ratelimit ignores a field of its own that is in the wrong one of upstreamMappings. For
	// ignorableNames that is a warning here, so that such files still load. For its other fields it is an
	// error, because ignoring them would drop or loosen a limit.
	ignorableNames = []string{
		"domain", "key", "value", "unlimited", "name", "replaces",
		"shadow_mode", "quota_mode", "metadata", "detailed_metric", "value_to_metric",
	}
	upstreamMappings = []*allowedFields{fileFields, nodeFields, limitFields, replacesFields}
)

// strictMapping returns the fields of a mapping and reports each one that is not allowed, because a
// typo must never silently switch a limit off.
func (d *decoder) strictMapping(n *yaml.Node, allowed *allowedFields) (fields, bool) {
	fs, ok := d.collectFields(n, allowed.what, allowed.unrepeatable)
	isTopLevel := allowed == fileFields || allowed == suiteFields
	for _, f := range fs {
		// Top-level fields that start with x- give users somewhere to define YAML anchors.
		isExtension := isTopLevel && strings.HasPrefix(f.name, "x-")
		if !isExtension && !allowed.has(f.name) {
			d.reportUnexpectedField(f, allowed)
		}
	}
	return fs, ok
}

// reportUnexpectedField says where a misplaced field belongs, or what an unknown one may have meant.
func (d *decoder) reportUnexpectedField(f field, allowed *allowedFields) {
	home := slices.IndexFunc(limitFileMappings, func(other *allowedFields) bool { return other.has(f.name) })
	switch {
	case home < 0 || !slices.Contains(limitFileMappings, allowed):
		hint := suggest.Hint(f.name, allowed.names)
		if strings.Contains(f.name, ":") {
			hint = "; put a space after the colon"
		} else if strings.ContainsAny(f.name, specialSpaces) {
			hint = "; " + specialSpaceHint
		}
		d.errorf(f.key, "unknown field %s%s", suggest.Quote(f.name), hint)
	case slices.Contains(ignorableNames, f.name) && slices.Contains(upstreamMappings, allowed):
		d.warnf(f.key, CodeIgnoredField, "%s is ignored here; it belongs %s", f.name, limitFileMappings[home].where)
	default:
		d.errorf(f.key, "%s cannot stand here; it belongs %s", f.name, limitFileMappings[home].where)
	}
}

// hasUnknownField reports whether fs has a field that is neither allowed nor one of ignorableNames.
func hasUnknownField(fs fields, allowed *allowedFields) bool {
	return slices.ContainsFunc(fs, func(f field) bool {
		return !allowed.has(f.name) && !slices.Contains(ignorableNames, f.name)
	})
}
