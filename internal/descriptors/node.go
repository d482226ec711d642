package descriptors

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
)

// Node matches one entry of a descriptor.
type Node struct {
	Key string
	// Value is the value as written in the file. It is empty if the node matches any value, and holds the
	// expression if Regex is set.
	Value string
	Regex *regexp.Regexp
	At    Position

	// Limits all apply to a descriptor that ends at this node.
	Limits   []Limit
	Settings *Settings
	Metadata *structpb.Struct
	// Requests are the routes that are written on this node.
	Requests []*Route
	Penalty  *Penalty

	Exempt, Shadow, Quota         bool
	ShareThreshold                bool
	DetailedMetric, ValueToMetric bool

	// The remaining fields are set by Add and NewTree.
	Domain   *Domain
	Parent   *Node
	Children []*Node
	// Index is a rule's index in Tree.Rules.
	Index int

	path          string // set on rules, since each denial needs it
	key           *Key
	routing       *routing // nil if no request can reach the node
	kind          valueKind
	order         int                // the node's index in Parent.Children
	prefixBits    int                // the length of the range's prefix, if kind is byRange
	isIPv6Range   bool               // whether that range is one of IPv6 addresses
	glob          glob               // the parsed pattern, if kind is byPattern
	branches      map[string]*branch // the children, by key
	attributeKeys []*Key             // the children's keys that are from records
	wildcardKeys  []wildcardKey      // the children with a star in their key, in file order
	// enclosingRange is the IPv6 range in the value of the nearest ancestor that has one, whatever the type of its
	// key. Envoy Gateway puts the node for each address below such a masked_remote_address.
	enclosingRange *netip.Prefix
}

// IsRule reports whether the node has a limit or is exempt, so that reaching it has an effect.
func (n *Node) IsRule() bool { return len(n.Limits) > 0 || n.Exempt }

// CoversMany reports whether the node matches several values but not all, because it has a pattern,
// a regex or a CIDR range. The result is valid only after the node has been added to a parent.
func (n *Node) CoversMany() bool {
	return n.kind == byPattern || n.kind == byRegex || strings.Contains(n.Key, "*") ||
		n.kind == byRange && strings.Contains(n.Value, "/")
}

// IsAddress reports whether the node's value is an address or a range. The result is valid only
// after the node has been added to a parent.
func (n *Node) IsAddress() bool { return n.kind == byRange }

// HiddenBy returns an earlier sibling whose pattern matches every value that n's pattern does, or nil.
func (n *Node) HiddenBy() *Node {
	if n.kind != byPattern {
		return nil
	}
	// A pattern's literal parts have no stars, so it can match n's stars only with stars of its own.
	first := n.Parent.branches[n.Key].patterns.firstMatch(n.Value)
	if first == nil || first.Value == n.Value {
		return nil
	}
	return first
}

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

// FirstRule returns n if it is a rule, or else the first rule below it, or nil.
func (n *Node) FirstRule() *Node {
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

// AnyValueSibling returns the sibling that matches any value of n's key, or nil if there is none.
func (n *Node) AnyValueSibling() *Node {
	if sibling := n.Parent.branches[n.Key].anyValue; sibling != n {
		return sibling
	}
	return nil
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

// Label returns "key", "key=value" or "key~regex".
func (n *Node) Label() string {
	switch {
	case n.Regex != nil:
		return n.Key + "~" + n.Value
	case n.Value != "":
		return n.Key + "=" + n.shownValue()
	}
	return n.Key
}

// shownValue keeps a secret or a phone number in a file out of logs and metrics. It shows too little of the hash
// for anyone to use that in a descriptor.
func (n *Node) shownValue() string {
	const shownLength = len(hashTag) + 12
	isHashed := n.key != nil && n.kind == byText && (n.key.Type.Kind == Secret || n.key.Type.Kind == Phone)
	if !isHashed || n.Value == NoneValue || n.Value == UnreadableValue {
		return n.Value
	}
	return n.key.Type.Normalize(n.Value)[:shownLength]
}

// ReferenceName returns "key_value", or the key alone. This is the node's name in envoyproxy/ratelimit.
func (n *Node) ReferenceName() string {
	if n.Value == "" {
		return n.Key
	}
	return n.Key + "_" + n.shownValue()
}

// Path names a node within its domain, as in "route=login,remote_address".
func (n *Node) Path() string {
	if n.path != "" {
		return n.path
	}
	if n.Parent == nil {
		return ""
	}
	if n.Parent.Parent == nil {
		return n.Label()
	}
	return n.Parent.Path() + "," + n.Label()
}

// Summary says in a few words what a rule does, as in "5 per minute, 100 per day (shadow)".
func (n *Node) Summary() string { return n.SummaryWith(n.Limits) }

// SummaryWith is like Summary, with other limits in place of the rule's own.
func (n *Node) SummaryWith(limits []Limit) string {
	if n.Exempt {
		return "exempt"
	}
	parts := make([]string, len(limits))
	for i, l := range limits {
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
