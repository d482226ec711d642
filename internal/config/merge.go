package config

import (
	"slices"

	"rls/internal/descriptors"
)

// mergeNode merges a node into an existing sibling that matches the same entries, or reports why it cannot. The
// caller adds the node's children to the sibling afterwards.
//
// In files, one of the two must have only children. A management server may send a node once for each of its
// rules, so by xDS both may have limits.
func (l *loader) mergeNode(existing, n *descriptors.Node, hasChildren bool) {
	existingHasChildren := len(existing.Children) > 0
	switch {
	case existing.Exempt && hasChildren, n.Exempt && existingHasChildren:
		l.errorAt(n.At, "%s is also at %s, and one of the two is exempt, so nothing below the other would be counted; remove one",
			describeNode(n), existing.At)
	case !n.IsRule() && (hasChildren || l.fromXDS):
		// The node adds only children.
	case !existing.IsRule() && (existingHasChildren || l.fromXDS):
		copyRule(existing, n)
	case l.fromXDS:
		l.combineRules(existing, n)
	default:
		l.errorAt(n.At, "%s is given twice, here and at %s; keep one node, and list several limits on it under rate_limits",
			describeNode(n), existing.At)
	}
	// These two fields also apply to the rules below their node.
	existing.ShareThreshold = existing.ShareThreshold || n.ShareThreshold
	existing.ValueToMetric = existing.ValueToMetric || n.ValueToMetric
}

// copyRule copies the fields that apply to a descriptor which ends at the node.
func copyRule(to, from *descriptors.Node) {
	to.At = from.At
	to.Limits = from.Limits
	to.Settings = from.Settings
	to.Metadata = from.Metadata
	to.Shadow = from.Shadow
	to.Quota = from.Quota
	to.DetailedMetric = from.DetailedMetric
}

// combineRules makes the limits of two rules hold on the existing one.
func (l *loader) combineRules(existing, n *descriptors.Node) {
	switch {
	case n.Limits[0].Unlimited:
		// The existing limits still hold.
	case existing.Limits[0].Unlimited:
		copyRule(existing, n)
	case existing.Shadow != n.Shadow:
		l.warnAt(n.At, CodeIgnoredField, "%s is given twice, once in shadow_mode; only the limit that is enforced is counted", describeNode(n))
		if existing.Shadow {
			copyRule(existing, n)
		}
	case existing.Quota != n.Quota:
		l.errorAt(n.At, "%s is given twice, once with quota_mode; give the two rules different descriptors", describeNode(n))
	default:
		for _, limit := range n.Limits {
			existing.Limits = withLimit(existing.Limits, limit)
		}
		if len(existing.Limits) > maxLimitsPerNode {
			l.abortAt(n.At, "%s is given with more than %d different windows", describeNode(n), maxLimitsPerNode)
		}
	}
}

// withLimit adds a limit to a list. Two limits with the same window would share a counter, so only the lower stays.
func withLimit(limits []descriptors.Limit, limit descriptors.Limit) []descriptors.Limit {
	i := indexOfWindow(limits, limit)
	if i < 0 {
		return append(limits, limit)
	}
	if limit.Count < limits[i].Count {
		limits[i] = limit
	}
	return limits
}

// indexOfWindow returns the index of the limit in a list that has the same window as the given one, or -1. A
// shadow limit has its own counter, so it is compared only with other shadow limits.
func indexOfWindow(limits []descriptors.Limit, limit descriptors.Limit) int {
	return slices.IndexFunc(limits, func(other descriptors.Limit) bool {
		return other.Window() == limit.Window() && other.Shadow == limit.Shadow
	})
}
