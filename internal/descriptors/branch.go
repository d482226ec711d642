package descriptors

import (
	"cmp"
	"strings"

	"github.com/gaissmai/bart"
)

// valueKind says how a node matches a value. The kinds are listed in the order in which they are
// tried. Their numbers are part of counter identities, so they must not change.
type valueKind uint8

const (
	byText valueKind = iota
	byRange
	byPattern
	byRegex
	byKey
)

// branch indexes the children of one node that have the same key, with one index for each valueKind.
type branch struct {
	key      *Key
	size     int       // the number of children
	exact    nodeIndex // by normalized value
	ranges   *bart.Table[*Node]
	patterns globIndex
	regexes  []*Node // in file order
	anyValue *Node
	// byLabel holds the nodes of patterns and regexes under their Label, to detect duplicates.
	// It is nil if the branch has neither.
	byLabel nodeIndex
	// routing is nil if no request can reach any of the children.
	routing *branchRouting
}

// named returns the child that has exactly this value, or nil.
func (b *branch) named(value string) *Node { return b.exact[b.key.Type.normalize(value).text] }

// nodeIndex is a map of nodes that is allocated on first use.
type nodeIndex map[string]*Node

// addIfAbsent stores n under name. If the name is taken, it returns the existing node instead.
func (x *nodeIndex) addIfAbsent(name string, n *Node) (existing *Node) {
	if existing := (*x)[name]; existing != nil {
		return existing
	}
	if *x == nil {
		*x = nodeIndex{}
	}
	(*x)[name] = n
	return nil
}

// wildcardKey is a node with a star in its key. envoyproxy/ratelimit matches patterns against the
// text "key_value", so a star in the key is a wildcard too. Envoy Gateway generates such keys.
type wildcardKey struct {
	node *Node
	glob glob
}

// Add appends child to n's children. If a sibling already matches the same values, Add returns
// that sibling and adds nothing.
func (n *Node) Add(child *Node) (duplicate *Node) {
	if n.branches == nil {
		n.branches = map[string]*branch{}
	}
	b := n.branches[child.Key]
	if b == nil {
		b = &branch{key: n.Domain.Key(child.Key)}
		n.branches[child.Key] = b
		if b.key.IsAttribute() {
			n.attributeKeys = append(n.attributeKeys, b.key)
			n.Domain.hasAttributes = true
		}
	}
	child.Domain = n.Domain
	child.Parent = n
	child.key = b.key
	child.enclosingRange = cmp.Or(parseIPv6Range(n.Value), n.enclosingRange)
	child.order = len(n.Children)
	if duplicate := b.add(child); duplicate != nil {
		return duplicate
	}
	b.size++
	if child.Value == UnreadableValue {
		n.Domain.countsUnreadable[child.Key] = true
	}
	n.Children = append(n.Children, child)
	if strings.Contains(child.Key, "*") && child.Regex == nil {
		n.wildcardKeys = append(n.wildcardKeys, wildcardKey{node: child, glob: parseGlob(child.ReferenceName())})
	}
	return nil
}

// add sets the kind of n and puts it in the index for that kind, unless it duplicates a sibling.
func (b *branch) add(n *Node) (duplicate *Node) {
	switch {
	case n.Regex != nil:
		return b.addRegex(n)
	case n.Value == "":
		return b.addAnyValue(n)
	case strings.Contains(n.Value, "*"):
		return b.addPattern(n)
	case b.key.Type.Kind == IP:
		return b.addAddress(n)
	default:
		return b.exact.addIfAbsent(b.key.Type.normalize(n.Value).text, n)
	}
}

func (b *branch) addRegex(n *Node) (duplicate *Node) {
	n.kind = byRegex
	if duplicate := b.byLabel.addIfAbsent(n.Label(), n); duplicate != nil {
		return duplicate
	}
	b.regexes = append(b.regexes, n)
	return nil
}

func (b *branch) addAnyValue(n *Node) (duplicate *Node) {
	n.kind = byKey
	if b.anyValue != nil {
		return b.anyValue
	}
	b.anyValue = n
	return nil
}

func (b *branch) addPattern(n *Node) (duplicate *Node) {
	n.kind = byPattern
	n.glob = parseGlob(n.Value)
	if duplicate := b.byLabel.addIfAbsent(n.Label(), n); duplicate != nil {
		return duplicate
	}
	b.patterns.add(n)
	if b.key.Type.Kind == "" {
		// For a key without a type, a value that equals the pattern's own text is an exact match.
		b.exact.addIfAbsent(n.Value, n)
	}
	return nil
}

// addAddress adds a node whose key has the type ip. A value that is neither an address nor a range
// is matched as plain text.
func (b *branch) addAddress(n *Node) (duplicate *Node) {
	prefix, ok := parseRange(n.Value)
	if !ok {
		return b.exact.addIfAbsent(n.Value, n)
	}
	if b.ranges == nil {
		b.ranges = new(bart.Table[*Node])
	}
	n.kind = byRange
	n.prefixBits = prefix.Bits()
	n.isIPv6Range = prefix.Addr().Is6()
	if duplicate, found := b.ranges.Get(prefix); found {
		return duplicate
	}
	b.ranges.Insert(prefix, n)
	return nil
}
