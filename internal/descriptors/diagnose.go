package descriptors

import (
	"fmt"
	"maps"
	"slices"

	"rls/internal/suggest"
)

// diagnose explains why a descriptor reached no rule. It tests for the common mistakes in turn, and returns the
// first that fits, with the rule that was probably meant.
func (d *Domain) diagnose(m Match, entries []Entry) (why string, nearest *Node) {
	if len(entries) == 0 {
		return "the descriptor has no entries", nil
	}
	// Trying every order takes factorial time, so it is done only for short descriptors.
	const maxReorderedEntries = 6
	if len(entries) <= maxReorderedEntries {
		if rule := d.Root.ruleInAnyOrder(entries); rule != nil {
			return "a rule has these entries in another order", rule
		}
	}
	if rule := m.Last.shadowedRuleFor(entries); rule != nil {
		return "a more specific node was picked, and there is no going back to the general one that has a rule for this", rule
	}
	if m.Depth == len(entries) {
		if rule := m.Last.FirstRule(); rule != nil {
			return fmt.Sprintf("the descriptor ends too soon: the next entry would be %s", suggest.Quote(rule.Lineage()[m.Depth].Key)), rule
		}
		return "the node that it ends at has no rate_limit", nil
	}

	return m.Last.diagnoseEntry(fmt.Sprintf("entry %d", m.Depth+1), entries[m.Depth:])
}

// diagnoseEntry explains why rest[0] selected no child of n. The message calls that entry entryName.
func (n *Node) diagnoseEntry(entryName string, rest []Entry) (why string, nearest *Node) {
	key := rest[0].Key
	if len(n.Children) == 0 && n.IsRule() {
		return fmt.Sprintf("%s, %s, is one too many: a rule applies only to descriptors of its own depth", entryName, suggest.Quote(key)), n
	}
	if n.branches[key] != nil {
		return n.diagnoseValue(entryName, rest)
	}
	keys := slices.Sorted(maps.Keys(n.branches))
	if meant, ok := suggest.Closest(key, keys); ok {
		corrected := append([]Entry{{Key: meant, Value: rest[0].Value}}, rest[1:]...)
		return fmt.Sprintf("%s has the key %s; did you mean %s?", entryName, suggest.Quote(key), meant), n.nearestRule(corrected)
	}
	for _, child := range n.Children {
		if rule := child.ruleFor(rest); rule != nil {
			return fmt.Sprintf("a level is missing before %s: the rule has %s there", entryName, suggest.Quote(child.Key)), rule
		}
	}
	return fmt.Sprintf("%s has the key %s%s", entryName, suggest.Quote(key), suggest.Hint(key, keys)), n.FirstRule()
}

// diagnoseValue handles the case where n has children for the key of rest[0], but none for its value.
func (n *Node) diagnoseValue(entryName string, rest []Entry) (why string, nearest *Node) {
	var values []string
	for _, child := range n.Children {
		if child.Key == rest[0].Key {
			values = append(values, child.Value)
		}
	}
	meant, ok := suggest.Closest(rest[0].Value, values)
	if !ok {
		meant = values[0]
	}
	corrected := slices.Clone(rest)
	corrected[0].Value = meant
	return fmt.Sprintf("%s has a value that no node for %s matches%s", entryName, suggest.Quote(rest[0].Key), suggest.Hint(rest[0].Value, values)),
		n.nearestRule(corrected)
}

// descend follows entries down from n for as long as they match.
func (n *Node) descend(entries []Entry) (last *Node, matchedAll bool) {
	for _, e := range entries {
		child := n.Child(e)
		if child == nil {
			return n, false
		}
		n = child
	}
	return n, true
}

// ruleFor returns the rule at which entries end when followed from n, or nil.
func (n *Node) ruleFor(entries []Entry) *Node {
	if last, matchedAll := n.descend(entries); matchedAll && last.IsRule() {
		return last
	}
	return nil
}

// nearestRule returns the first rule at or below the last node that entries select, or nil.
func (n *Node) nearestRule(entries []Entry) *Node {
	last, _ := n.descend(entries)
	return last.FirstRule()
}

// ruleInAnyOrder returns a rule that some permutation of entries reaches from n, or nil.
func (n *Node) ruleInAnyOrder(entries []Entry) *Node {
	if len(entries) == 0 {
		return n.ruleFor(nil)
	}
	for i, e := range entries {
		if child := n.Child(e); child != nil {
			if rule := child.ruleInAnyOrder(slices.Concat(entries[:i], entries[i+1:])); rule != nil {
				return rule
			}
		}
	}
	return nil
}

// shadowedRuleFor takes the entries that led to n. It returns the rule that they would have reached if one of them
// had selected the node for any value instead of a more specific one, or nil.
func (n *Node) shadowedRuleFor(entries []Entry) *Node {
	for depth, selected := range slices.Backward(n.Lineage()) {
		if general := selected.AnyValueSibling(); general != nil {
			if rule := general.ruleFor(entries[depth+1:]); rule != nil {
				return rule
			}
		}
	}
	return nil
}
