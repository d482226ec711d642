package descriptors

// Gap is a rule that holds for every value of a key but those of one more specific node, because
// that node has no such rule below it and a match never goes back.
type Gap struct {
	Specific, Lacks *Node
}

// Gaps returns the first gap of each specific node. A node with neither a limit nor children is
// the usual way to let a value through, and is no gap.
func (t *Tree) Gaps() []Gap {
	var gaps []Gap
	search := gapSearch{budget: 5_000_000}
	for _, d := range t.Domains {
		for n := range d.Root.Below {
			general := n.general()
			if general == nil || len(n.Children) == 0 && len(n.Limits) == 0 {
				continue
			}
			if rule := search.lacks(n, general); rule != nil {
				gaps = append(gaps, Gap{n, rule})
			}
		}
	}
	return gaps
}

// gapSearch gives up when its budget of comparisons is spent: many specific nodes beside a wide
// general one would otherwise take the product of the two.
type gapSearch struct{ budget int }

func (s *gapSearch) lacks(specific, general *Node) *Node {
	switch {
	case specific == nil:
		return general.firstRule()
	case specific.Exempt:
		return nil
	case len(general.Limits) > 0 && len(specific.Limits) == 0 && len(specific.Children) > 0:
		return general
	}
	for _, child := range general.Children {
		if s.budget--; s.budget < 0 {
			break
		}
		if rule := s.lacks(specific.counterpart(child), child); rule != nil {
			return rule
		}
	}
	return nil
}

// counterpart returns the child of n that gets the entries which other gets.
func (n *Node) counterpart(other *Node) *Node {
	b := n.branches[other.Key]
	if b == nil {
		return nil
	}
	if twin := b.spelled[other.Label()]; twin != nil {
		return twin
	}
	value := other.Value
	if prefix, ok := parseRange(value); ok && other.kind == byRange {
		if b.ranges != nil {
			if covering, found := b.ranges.LookupPrefix(prefix); found {
				return covering
			}
		}
		return b.anyValue
	}
	child, _, _ := n.child(Entry{other.Key, value})
	return child
}
