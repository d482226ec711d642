package descriptors

import (
	"cmp"
	"slices"
)

// Attributes supplies the values of the keys that are from records.
type Attributes interface {
	// Attribute returns an attribute of the client that an entry names, or "" if it has none.
	Attribute(client Entry, name string) string
}

// attributeAbove returns the attribute of the nearest entry that has one. attributes may be nil.
func attributeAbove(attributes Attributes, above []Entry, name string) Value {
	if attributes == nil {
		return Value{}
	}
	for _, e := range slices.Backward(above) {
		if text := attributes.Attribute(e, name); text != "" {
			return TextValue(text)
		}
	}
	return Value{}
}

// HasAttributes reports whether any key of the domain is from a record.
func (d *Domain) HasAttributes() bool { return d.hasAttributes }

// Complete fills in the keys that are from records in a hand-written descriptor, and leaves the results in x. There
// are several if a rule stands both before and after such a key, and none if the descriptor reaches no rule.
func (d *Domain) Complete(entries []Entry, x *Derivation) { x.complete(d.Root, entries) }

// complete goes on from a node that the entries on the walk's stack have selected.
func (x *Derivation) complete(n *Node, rest []Entry) {
	w := &x.walk
	descend := func(child *Node, e Entry, rest []Entry) {
		w.entries = append(w.entries, e)
		x.complete(child, rest)
		w.entries = w.entries[:len(w.entries)-1]
	}
	hasEnded := len(rest) == 0 || len(rest) == 1 && rest[0].Key == AbsentAddressKey
	if n.Exempt || hasEnded && n.IsRule() {
		start := len(x.entries)
		x.entries = append(append(x.entries, w.entries...), rest...)
		x.Descriptors = append(x.Descriptors, Derived{Entries: slices.Clip(x.entries[start:]), Rule: n})
	}
	if !hasEnded {
		if child := n.Child(rest[0]); child != nil {
			descend(child, rest[0], rest[1:])
			return
		}
	}
	for _, key := range n.attributeKeys {
		if e, child := n.childByAttribute(key, x.Attributes, w.entries); child != nil {
			descend(child, e, rest)
		}
	}
}

// childByAttribute returns the child that an attribute of the entries above selects, or nil.
func (n *Node) childByAttribute(key *Key, attributes Attributes, above []Entry) (Entry, *Node) {
	value := attributeAbove(attributes, above, key.Name)
	if value.State == Absent && key.Optional {
		return Entry{}, nil
	}
	e := Entry{Key: key.Name, Value: cmp.Or(value.Text, key.Default, NoneValue)}
	child := n.Child(e)
	if child != nil && child.admitsAll() && value.State == Absent && key.Default == "" && child.Value != NoneValue {
		return e, nil // An absent value earns no exemption.
	}
	return e, child
}

// maxClientRules bounds the rules that are listed for one client.
const maxClientRules = 200

// RulesOf returns the descriptors of the rules that one entry fully determines: those that have its key, and whose
// other keys are from records or have a fixed value.
func (d *Domain) RulesOf(client Entry, attributes Attributes) (found []Derived) {
	var visit func(n *Node, path []Entry, hasClient bool)
	visit = func(n *Node, path []Entry, hasClient bool) {
		if len(found) >= maxClientRules {
			return
		}
		if hasClient && n.IsRule() {
			found = append(found, Derived{Entries: slices.Clone(path), Rule: n})
		}
		if child := n.Child(client); child != nil {
			visit(child, append(path, client), true)
		}
		for _, key := range n.attributeKeys {
			if e, child := n.childByAttribute(key, attributes, path); child != nil {
				visit(child, append(path, e), hasClient)
			}
		}
		for _, child := range n.Children {
			isFixed := child.kind == byText && !child.key.IsAttribute() && child.Key != client.Key
			if isFixed && (hasClient || len(child.Children) > 0) {
				visit(child, append(path, Entry{Key: child.Key, Value: child.Value}), hasClient)
			}
		}
	}
	visit(d.Root, nil, false)
	return found
}
