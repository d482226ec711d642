package descriptors

import (
	"fmt"
	"strings"
)

// ParseEntries parses a descriptor as people type it, with one key=value word for each level.
func ParseEntries(words []string) ([]Entry, error) {
	entries := make([]Entry, len(words))
	for i, word := range words {
		key, value, found := strings.Cut(word, "=")
		if !found || key == "" {
			return nil, fmt.Errorf("%q is not key=value", word)
		}
		entries[i] = Entry{Key: key, Value: value}
	}
	return entries, nil
}

// Explanation describes, for a person, how a descriptor is matched.
type Explanation struct {
	Domain string `json:"domain"`
	Steps  []Step `json:"steps"`
	// Rule is the rule that the descriptor reaches. If it is nil, Why gives the reason, and Nearest may hold the
	// rule that was probably meant.
	Rule    *RuleInfo `json:"rule,omitempty"`
	Why     string    `json:"why,omitempty"`
	Nearest *RuleInfo `json:"nearest,omitempty"`
}

// Step is one entry of a descriptor and the node that it selected, if any.
type Step struct {
	Entry
	// ReadAs is the normalized value. It is empty if normalizing changed nothing.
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

// Info describes a rule. It returns nil if n is nil.
func (n *Node) Info() *RuleInfo {
	if n == nil {
		return nil
	}
	return &RuleInfo{Path: n.Path(), Limit: n.Summary(), At: n.At, Settings: n.Settings}
}

// Explain matches a descriptor and describes each step, and the likely mistake if no rule is reached.
func (t *Tree) Explain(domain string, entries []Entry) Explanation {
	x := Explanation{Domain: domain, Steps: make([]Step, len(entries))}
	for i, e := range entries {
		x.Steps[i].Entry = e
	}
	d := t.Domain(domain)
	if d == nil {
		x.Why = t.unknownDomain(domain).Error()
		return x
	}

	m := d.Match(entries, nil)
	for i, e := range entries {
		keyType := d.KeyType(e.Key)
		if e.Value == NoneValue || e.Value == UnreadableValue {
			continue
		}
		if keyType.Kind == IP && !keyType.normalize(e.Value).addr.IsValid() {
			x.Steps[i].ReadAs = "not an address (all such values share one counter)"
		} else if normalized := keyType.Normalize(e.Value); normalized != e.Value {
			x.Steps[i].ReadAs = normalized
		}
	}
	for i, n := range m.Last.Lineage() {
		x.Steps[i].Node = n.Label()
		x.Steps[i].At = &n.At
	}
	x.Rule = m.Rule.Info()
	if m.Rule == nil {
		why, nearest := d.diagnose(m, entries)
		x.Why = why
		x.Nearest = nearest.Info()
	}
	return x
}
