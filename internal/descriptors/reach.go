package descriptors

// Template is an entry as a proxy's configuration describes it. If Varies is set, the value differs from request
// to request.
type Template struct {
	Entry
	Varies bool
}

// Reach returns every rule that a descriptor built from these templates can reach.
func (d *Domain) Reach(templates []Template) []*Node { return d.Root.appendReachable(nil, templates) }

func (n *Node) appendReachable(rules []*Node, templates []Template) []*Node {
	if n.Exempt || len(templates) == 0 {
		if n.IsRule() {
			rules = append(rules, n)
		}
	} else {
		for _, child := range n.candidates(templates[0]) {
			rules = child.appendReachable(rules, templates[1:])
		}
	}
	// rls itself fills in the keys that are from records.
	for _, key := range n.attributeKeys {
		for _, child := range n.candidates(Template{Entry: Entry{Key: key.Name}, Varies: true}) {
			rules = child.appendReachable(rules, templates)
		}
	}
	return rules
}

// candidates returns the children that an entry built from t can select.
func (n *Node) candidates(t Template) (nodes []*Node) {
	// If the value varies, the loop below adds every child with the same key. Only a child with a
	// wildcard key has to be added here.
	if child := n.Child(t.Entry); child != nil && (!t.Varies || child.Key != t.Key) {
		nodes = append(nodes, child)
	}
	if t.Varies {
		for _, child := range n.Children {
			if child.Key == t.Key {
				nodes = append(nodes, child)
			}
		}
	}
	return nodes
}

// Example returns a descriptor built from these templates, with the varying values chosen so that it
// goes deep into the tree. It takes the last candidate at each level and does not search further.
func (d *Domain) Example(templates []Template) []Entry {
	entries := make([]Entry, len(templates))
	node := d.Root
	for i, t := range templates {
		entries[i] = t.Entry
		candidates := node.candidates(t)
		if len(candidates) == 0 {
			continue
		}
		node = candidates[len(candidates)-1]
		if t.Varies {
			entries[i].Value = node.Value
		}
	}
	return entries
}
