package config

import (
	"slices"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// limitName identifies the limits that have one name within a domain.
type limitName struct {
	domain *descriptors.Domain
	name   string
}

// replacement is one item of a replaces field.
type replacement struct {
	limitName
	at descriptors.Position
	// enforced is false on a shadow limit, whose replaces field switches nothing off.
	enforced bool
}

// replaces returns the names that the replaces field of one of n's limits lists.
func (l *loader) replaces(f field, n *descriptors.Node, limit *descriptors.Limit) (names []string) {
	for _, item := range l.list(f) {
		fs, ok := l.strictMapping(item, replacesFields)
		name := l.text(fs.get("name"))
		if !ok {
			continue
		}
		switch name {
		case "":
			l.errorf(item, "an item of replaces needs the name of the limit that it replaces")
		case limit.Name:
			l.errorf(item, "a limit cannot replace its own name; name the other limit")
		default:
			names = append(names, name)
			l.replacements = append(l.replacements, replacement{limitName: limitName{n.Domain, name}, at: l.position(item), enforced: !n.Shadow && !limit.Shadow})
		}
	}
	return names
}

// replacesAny reports whether one of the limits switches another off.
func replacesAny(limits []descriptors.Limit) bool {
	return slices.ContainsFunc(limits, func(limit descriptors.Limit) bool { return len(limit.Replaces) > 0 })
}

// checkReplacedSiblings rejects a limit that another limit of the same node replaces, since it would never apply.
func (l *loader) checkReplacedSiblings(n *descriptors.Node) {
	for _, limit := range n.Limits {
		for _, other := range n.Limits {
			if !other.Shadow && slices.Contains(other.Replaces, limit.Name) {
				l.errorAt(n.At, "the limit %s never applies, because another limit of the same node replaces it; remove one", suggest.Quote(limit.Name))
			}
		}
	}
}

// warnOfUnusedReplacements needs the whole tree, because a name may belong to a limit in any file of its domain.
func (l *loader) warnOfUnusedReplacements() {
	if len(l.replacements) == 0 {
		return
	}
	defined := map[limitName]bool{}
	for _, domain := range l.domains {
		for n := range domain.Root.Below {
			for _, limit := range n.Limits {
				defined[limitName{domain, limit.Name}] = true
			}
		}
	}
	for _, r := range l.replacements {
		if !defined[r.limitName] {
			l.warnAt(r.at, CodeUnusedReplaces, "no limit of this domain has the name %s, so this replaces nothing", suggest.Quote(r.name))
		}
	}
}

// replacedLimits returns the limits that some call can switch off, each with one position that replaces it.
func (l *loader) replacedLimits() map[limitName]descriptors.Position {
	replaced := map[limitName]descriptors.Position{}
	for _, r := range l.replacements {
		if r.enforced {
			replaced[r.limitName] = r.at
		}
	}
	return replaced
}
