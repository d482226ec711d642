package descriptors

// ShadowedRule is a rule at or below the node for any value of a key, which the values of a
// more specific sibling never reach. That happens when the sibling has no such rule of its own,
// because matching does not backtrack. It has nothing to do with shadow_mode.
type ShadowedRule struct {
	// ShadowedBy is the node that shadows the rule.
	ShadowedBy *Node
	// Rule is the rule that is shadowed.
	Rule *Node
}

// maxShadowComparisons bounds the search for shadowed rules. Without it, many specific nodes beside
// a general node with many children would cost the product of the two numbers.
const maxShadowComparisons = 5_000_000

// ShadowedRules returns, for each specific node, the first rule that it shadows. A node with no limit and
// no children is the usual way to let a value through, so it is not reported. In a very large tree
// the result may be incomplete.
func (t *Tree) ShadowedRules() []ShadowedRule {
	var shadowed []ShadowedRule
	search := shadowSearch{comparisonsLeft: maxShadowComparisons}
	for _, d := range t.Domains {
		for n := range d.Root.Below {
			general := n.AnyValueSibling()
			letsValueThrough := len(n.Children) == 0 && len(n.Limits) == 0
			if general == nil || letsValueThrough {
				continue
			}
			if rule := search.firstShadowed(n, general); rule != nil {
				shadowed = append(shadowed, ShadowedRule{ShadowedBy: n, Rule: rule})
			}
		}
	}
	return shadowed
}

type shadowSearch struct{ comparisonsLeft int }

// firstShadowed returns the first rule at or below general that has no equivalent at or below
// specific. specific is nil where the specific side of the tree has no node at all.
func (s *shadowSearch) firstShadowed(specific, general *Node) *Node {
	switch {
	case specific == nil:
		return general.FirstRule()
	case specific.Exempt:
		return nil
	case len(general.Limits) > 0 && len(specific.Limits) == 0 && len(specific.Children) > 0:
		return general
	}
	for _, child := range general.Children {
		s.comparisonsLeft--
		if s.comparisonsLeft < 0 {
			break
		}
		if rule := s.firstShadowed(specific.equivalentChild(child), child); rule != nil {
			return rule
		}
	}
	return nil
}

// equivalentChild returns the child of n that matches the entries which other matches, or nil.
func (n *Node) equivalentChild(other *Node) *Node {
	b := n.branches[other.Key]
	if b == nil {
		return nil
	}
	if samePattern := b.byLabel[other.Label()]; samePattern != nil {
		return samePattern
	}
	if prefix, ok := parseRange(other.Value); ok && other.kind == byRange {
		if b.ranges != nil {
			if covering, found := b.ranges.LookupPrefix(prefix); found {
				return covering
			}
		}
		return b.anyValue
	}
	return n.Child(Entry{Key: other.Key, Value: other.Value})
}
