package descriptors

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"rls/internal/suggest"
)

// ParseEntries reads a descriptor as people type it: key=value for each level.
func ParseEntries(words []string) ([]Entry, error) {
	entries := make([]Entry, len(words))
	for i, word := range words {
		key, value, found := strings.Cut(word, "=")
		if !found || key == "" {
			return nil, fmt.Errorf("%q is not key=value", word)
		}
		entries[i] = Entry{key, value}
	}
	return entries, nil
}

// Explanation says, for people, what becomes of a descriptor.
type Explanation struct {
	Domain string `json:"domain"`
	Steps  []Step `json:"steps"`
	// Rule is the rule that the descriptor reaches. If there is none, Why says so and Nearest may
	// be the rule that was meant.
	Rule    *RuleInfo `json:"rule,omitempty"`
	Why     string    `json:"why,omitempty"`
	Nearest *RuleInfo `json:"nearest,omitempty"`
}

// Step is one entry, and the node that it picked, if any.
type Step struct {
	Entry
	// ReadAs is the value as its key's type reads it, where that differs.
	ReadAs string    `json:"read_as,omitempty"`
	Node   string    `json:"node,omitempty"`
	At     *Position `json:"at,omitempty"`
}

// RuleInfo describes a rule.
type RuleInfo struct {
	Path     string    `json:"path"`
	Limit    string    `json:"limit"`
	At       Position  `json:"at"`
	Settings *Settings `json:"settings"`
}

// Info describes a rule, and is nil for nil.
func (n *Node) Info() *RuleInfo {
	if n == nil {
		return nil
	}
	return &RuleInfo{Path: n.Path(), Limit: n.Summary(), At: n.At, Settings: n.Settings}
}

// Explain matches a descriptor and says how that went.
func (t *Tree) Explain(domain string, entries []Entry) Explanation {
	x := Explanation{Domain: domain, Steps: make([]Step, len(entries))}
	for i, e := range entries {
		x.Steps[i].Entry = e
	}
	d := t.Domain(domain)
	if d == nil {
		x.Why = fmt.Sprintf("no file has the domain %s%s", suggest.Quote(domain), suggest.Hint(domain, slices.Sorted(maps.Keys(t.byName))))
		return x
	}

	m := d.Match(entries, nil)
	for i, e := range entries {
		keyType := d.KeyType(e.Key)
		if keyType.Kind == IP && !keyType.read(e.Value).addr.IsValid() {
			x.Steps[i].ReadAs = "not an address (all such values share one counter)"
		} else if read := keyType.Read(e.Value); read != e.Value {
			x.Steps[i].ReadAs = read
		}
	}
	for i, n := range m.Last.Lineage() {
		x.Steps[i].Node, x.Steps[i].At = n.Label(), &n.At
	}
	if x.Rule = m.Rule.Info(); m.Rule == nil {
		why, nearest := d.diagnose(m, entries)
		x.Why, x.Nearest = why, nearest.Info()
	}
	return x
}

// diagnose tries the usual mistakes in turn, and returns the first that would explain a miss.
func (d *Domain) diagnose(m Match, entries []Entry) (why string, nearest *Node) {
	if len(entries) == 0 {
		return "the descriptor has no entries", nil
	}
	const mostReordered = 6
	if len(entries) <= mostReordered {
		if rule := d.Root.ruleInAnyOrder(entries); rule != nil {
			return "a rule has these entries in another order", rule
		}
	}
	if rule := m.Last.hiddenRule(entries); rule != nil {
		return "a more specific node was picked, and there is no going back to the general one that has a rule for this", rule
	}
	if m.Depth == len(entries) {
		if rule := m.Last.firstRule(); rule != nil {
			return fmt.Sprintf("the descriptor ends too soon: the next entry would be %s", suggest.Quote(rule.Lineage()[m.Depth].Key)), rule
		}
		return "the node that it ends at has no rate_limit", nil
	}

	at, rest := m.Last, entries[m.Depth:]
	lost := fmt.Sprintf("entry %d", m.Depth+1)
	key := rest[0].Key
	if len(at.Children) == 0 && at.IsRule() {
		return fmt.Sprintf("%s, %s, is one too many: a rule applies only to descriptors of its own depth", lost, suggest.Quote(key)), at
	}
	if at.branches[key] != nil {
		return at.diagnoseValue(lost, rest)
	}
	keys := slices.Sorted(maps.Keys(at.branches))
	if meant, ok := suggest.Closest(key, keys); ok {
		mended := append([]Entry{{meant, rest[0].Value}}, rest[1:]...)
		return fmt.Sprintf("%s has the key %s; did you mean %s?", lost, suggest.Quote(key), meant), at.nearestRule(mended)
	}
	for _, child := range at.Children {
		if rule := child.ruleFor(rest); rule != nil {
			return fmt.Sprintf("a level is missing before %s: the rule has %s there", lost, suggest.Quote(child.Key)), rule
		}
	}
	return fmt.Sprintf("%s has the key %s%s", lost, suggest.Quote(key), suggest.Hint(key, keys)), at.firstRule()
}

func (n *Node) diagnoseValue(lost string, rest []Entry) (why string, nearest *Node) {
	var values []string
	for _, child := range n.Children {
		if child.Key == rest[0].Key {
			values = append(values, child.Value)
		}
	}
	mended := slices.Clone(rest)
	if mended[0].Value, _ = suggest.Closest(rest[0].Value, values); mended[0].Value == "" {
		mended[0].Value = values[0]
	}
	return fmt.Sprintf("%s has a value that no node for %s matches%s", lost, suggest.Quote(rest[0].Key), suggest.Hint(rest[0].Value, values)),
		n.nearestRule(mended)
}

// descend follows entries down from n, as far as they go.
func (n *Node) descend(entries []Entry) (last *Node, whole bool) {
	for _, e := range entries {
		child, _, _ := n.child(e)
		if child == nil {
			return n, false
		}
		n = child
	}
	return n, true
}

func (n *Node) ruleFor(entries []Entry) *Node {
	if last, whole := n.descend(entries); whole && last.IsRule() {
		return last
	}
	return nil
}

func (n *Node) nearestRule(entries []Entry) *Node {
	last, _ := n.descend(entries)
	return last.firstRule()
}

func (n *Node) firstRule() *Node {
	if n.IsRule() {
		return n
	}
	for below := range n.Below {
		if below.IsRule() {
			return below
		}
	}
	return nil
}

func (n *Node) ruleInAnyOrder(entries []Entry) *Node {
	if len(entries) == 0 {
		return n.ruleFor(nil)
	}
	for i, e := range entries {
		if child, _, _ := n.child(e); child != nil {
			if rule := child.ruleInAnyOrder(slices.Concat(entries[:i], entries[i+1:])); rule != nil {
				return rule
			}
		}
	}
	return nil
}

// hiddenRule returns the rule that entries, which led to n, would have reached through a node for any value.
func (n *Node) hiddenRule(entries []Entry) *Node {
	for depth, picked := range slices.Backward(n.Lineage()) {
		if general := picked.general(); general != nil {
			if rule := general.ruleFor(entries[depth+1:]); rule != nil {
				return rule
			}
		}
	}
	return nil
}

// general returns n's sibling for any value of its key, unless that is n.
func (n *Node) general() *Node {
	if sibling := n.Parent.branches[n.Key].anyValue; sibling != n {
		return sibling
	}
	return nil
}
