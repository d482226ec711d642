// Package descriptors is the compiled tree of limits: a descriptor goes in, its rule and its
// counter's identity come out. It is pure, and knows nothing of files, Redis or clocks.
package descriptors

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
)

// Entry is one level of a descriptor. Either part may be any bytes.
type Entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Position is a place in a limit file. Line is 0 where the source has no lines.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Tree is all the limits in force. It never changes, so any number of goroutines may read it.
type Tree struct {
	Domains []*Domain
	// Rules are the nodes that have a limit or are exempt, in file order.
	Rules []*Node

	byName map[string]*Domain
}

// NewTree takes over domains that are complete, and numbers their rules.
func NewTree(domains []*Domain) *Tree {
	t := &Tree{Domains: domains, byName: make(map[string]*Domain, len(domains))}
	for _, d := range domains {
		t.byName[d.Name] = d
		for n := range d.Root.Below {
			if n.IsRule() {
				n.Index = len(t.Rules)
				t.Rules = append(t.Rules, n)
			}
		}
	}
	return t
}

// Domain returns nil for a name that no file has.
func (t *Tree) Domain(name string) *Domain { return t.byName[name] }

// Domain is the limits for one value of a request's domain.
type Domain struct {
	Name string
	// Root has no key. Its children match a descriptor's first entry.
	Root *Node

	keys map[string]KeyType
}

// NewDomain returns a domain with no rules.
func NewDomain(name string, at Position, settings *Settings) *Domain {
	d := &Domain{Name: name, keys: map[string]KeyType{"remote_address": DefaultIP}}
	d.Root = &Node{Domain: d, At: at, Settings: settings}
	return d
}

// SetKeyType must be called before any node with that key is added.
func (d *Domain) SetKeyType(key string, t KeyType) { d.keys[key] = t }

// KeyType says how a key's values are read.
func (d *Domain) KeyType(key string) KeyType { return d.keys[key] }

// Node matches one entry of a descriptor.
type Node struct {
	Key string
	// Value is as the file spells it. It is empty on a node for any value, and the expression on one with Regex.
	Value string
	Regex *regexp.Regexp
	At    Position

	// Limits all hold for a descriptor that ends here.
	Limits   []Limit
	Settings *Settings
	Metadata *structpb.Struct

	Exempt, Shadow, Quota         bool
	ShareThreshold                bool
	DetailedMetric, ValueToMetric bool

	// Add and NewTree set the rest.
	Domain   *Domain
	Parent   *Node
	Children []*Node
	// Index is a rule's place in Tree.Rules.
	Index int

	kind     valueKind
	order    int // among its siblings
	prefix   int // bits, if kind is byRange
	glob     glob
	branches map[string]*branch
	wildKeys []wildKey
}

// IsRule reports whether reaching the node has any effect.
func (n *Node) IsRule() bool { return len(n.Limits) > 0 || n.Exempt }

// Below yields every node under n, each before its children.
func (n *Node) Below(yield func(*Node) bool) { n.walk(yield) }

func (n *Node) walk(yield func(*Node) bool) bool {
	for _, child := range n.Children {
		if !yield(child) || !child.walk(yield) {
			return false
		}
	}
	return true
}

// Lineage returns the nodes from the top level down to n.
func (n *Node) Lineage() []*Node {
	var nodes []*Node
	for ; n.Parent != nil; n = n.Parent {
		nodes = append(nodes, n)
	}
	slices.Reverse(nodes)
	return nodes
}

// Label is key, key=value or key~regex.
func (n *Node) Label() string {
	switch {
	case n.Regex != nil:
		return n.Key + "~" + n.Value
	case n.Value != "":
		return n.Key + "=" + n.Value
	}
	return n.Key
}

// Path names a node within its domain, as in "route=login,remote_address".
func (n *Node) Path() string {
	if n.Parent == nil {
		return ""
	}
	if n.Parent.Parent == nil {
		return n.Label()
	}
	return n.Parent.Path() + "," + n.Label()
}

// Summary says in a few words what a rule does, as in "5 per minute, 100 per day (shadow)".
func (n *Node) Summary() string {
	if n.Exempt {
		return "exempt"
	}
	parts := make([]string, len(n.Limits))
	for i, l := range n.Limits {
		parts[i] = l.String()
	}
	text := strings.Join(parts, ", ")
	if n.Quota {
		text += " (quota)"
	}
	if n.Shadow {
		text += " (shadow)"
	}
	return text
}
