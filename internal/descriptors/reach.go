package descriptors

// Template is an entry as a proxy's configuration shows it: its value may differ with each request.
type Template struct {
	Entry
	Varies bool
}

// Reach returns every rule that descriptors of this form can reach.
func (d *Domain) Reach(form []Template) []*Node { return d.Root.reach(form, nil) }

func (n *Node) reach(form []Template, rules []*Node) []*Node {
	if n.Exempt || len(form) == 0 {
		if n.IsRule() {
			rules = append(rules, n)
		}
		return rules
	}
	for _, child := range n.candidates(form[0]) {
		rules = child.reach(form[1:], rules)
	}
	return rules
}

func (n *Node) candidates(t Template) (nodes []*Node) {
	if child, _, _ := n.child(t.Entry); child != nil && (!t.Varies || child.Key != t.Key) {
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

// Example returns a descriptor of this form, with values that take it as far down the tree as it can plainly go.
func (d *Domain) Example(form []Template) []Entry {
	entries, at := make([]Entry, len(form)), d.Root
	for i, t := range form {
		entries[i] = t.Entry
		if nodes := at.candidates(t); len(nodes) > 0 {
			if at = nodes[len(nodes)-1]; t.Varies {
				entries[i].Value = at.Value
			}
		}
	}
	return entries
}
