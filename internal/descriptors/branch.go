package descriptors

import (
	"strings"

	"github.com/gaissmai/bart"
)

// valueKind is how a node matches a value, in the order in which the kinds are tried.
type valueKind uint8

const (
	byText valueKind = iota
	byRange
	byPattern
	byRegex
	byKey
)

// branch is the children of one node that share a key.
type branch struct {
	keyType  KeyType
	texts    map[string]*Node
	ranges   *bart.Table[*Node]
	spelled  map[string]*Node // patterns and expressions by Label, to find one given twice
	patterns globIndex
	regexes  []*Node
	anyValue *Node
}

// Add makes child the last of n's children. If a sibling already matches the same values, it
// returns that sibling and adds nothing.
func (n *Node) Add(child *Node) (twin *Node) {
	if n.branches == nil {
		n.branches = map[string]*branch{}
	}
	b := n.branches[child.Key]
	if b == nil {
		b = &branch{keyType: n.Domain.KeyType(child.Key)}
		n.branches[child.Key] = b
	}
	child.Domain, child.Parent, child.order = n.Domain, n, len(n.Children)
	if twin := b.add(child); twin != nil {
		return twin
	}
	n.Children = append(n.Children, child)
	if strings.Contains(child.Key, "*") && child.Regex == nil {
		n.wildKeys = append(n.wildKeys, wildKey{child, strings.Split(child.Joined(), "*")})
	}
	return nil
}

// wildKey is a node with a star in its key. As in envoyproxy/ratelimit, whose patterns run on
// key_value, that is a wildcard too. Envoy Gateway writes such keys.
type wildKey struct {
	node *Node
	glob glob
}

// Joined is key_value, or the key alone: the node's name in envoyproxy/ratelimit.
func (n *Node) Joined() string {
	if n.Value == "" {
		return n.Key
	}
	return n.Key + "_" + n.Value
}

func (b *branch) add(n *Node) (twin *Node) {
	switch {
	case n.Regex != nil:
		n.kind = byRegex
		if twin = claim(&b.spelled, n.Label(), n); twin == nil {
			b.regexes = append(b.regexes, n)
		}
	case n.Value == "":
		n.kind = byKey
		if twin = b.anyValue; twin == nil {
			b.anyValue = n
		}
	case strings.Contains(n.Value, "*"):
		n.kind, n.glob = byPattern, strings.Split(n.Value, "*")
		if twin = claim(&b.spelled, n.Label(), n); twin == nil {
			b.patterns.add(n)
			if b.keyType.Kind == "" { // a value that spells out the pattern is an exact match
				claim(&b.texts, n.Value, n)
			}
		}
	case b.keyType.Kind == IP:
		return b.addAddress(n)
	default:
		twin = claim(&b.texts, b.keyType.read(n.Value).text, n)
	}
	return twin
}

func (b *branch) addAddress(n *Node) (twin *Node) {
	prefix, ok := parseRange(n.Value)
	if !ok {
		return claim(&b.texts, n.Value, n)
	}
	if b.ranges == nil {
		b.ranges = new(bart.Table[*Node])
	}
	n.kind, n.prefix = byRange, prefix.Bits()
	if twin, _ = b.ranges.Get(prefix); twin == nil {
		b.ranges.Insert(prefix, n)
	}
	return twin
}

func claim(nodes *map[string]*Node, text string, n *Node) (twin *Node) {
	if *nodes == nil {
		*nodes = map[string]*Node{}
	}
	if twin = (*nodes)[text]; twin == nil {
		(*nodes)[text] = n
	}
	return twin
}

// CoversMany reports whether a node that was added matches some values but not all: it has a
// pattern, an expression or a range.
func (n *Node) CoversMany() bool {
	return n.kind == byPattern || n.kind == byRegex || strings.Contains(n.Key, "*") ||
		n.kind == byRange && strings.Contains(n.Value, "/")
}

// IsAddress reports whether a node that was added has an address or a range as its value.
func (n *Node) IsAddress() bool { return n.kind == byRange }

var noBranch branch

// child picks the child that matches an entry: an exact value, the longest range, the first
// pattern, the first expression, and last the key alone.
func (n *Node) child(e Entry) (*Node, KeyType, reading) {
	b := n.branches[e.Key]
	var keyType KeyType
	if b != nil {
		keyType = b.keyType
	} else {
		b, keyType = &noBranch, n.Domain.KeyType(e.Key)
	}
	r := keyType.read(e.Value)

	var found *Node
	if !r.addr.IsValid() {
		found = b.texts[r.text]
	} else if b.ranges != nil {
		found, _ = b.ranges.Lookup(r.addr)
	}
	if found == nil && (b.spelled != nil || n.wildKeys != nil) {
		found = n.childByPattern(b, e.Key, r.forPatterns())
	}
	if found == nil {
		found = b.anyValue
	}
	return found, keyType, r
}

func (n *Node) childByPattern(b *branch, key, text string) *Node {
	found := b.patterns.first(text)
	if n.wildKeys != nil {
		whole := key + "_" + text
		for _, w := range n.wildKeys {
			if w.glob.matches(whole) {
				return earlier(found, w.node)
			}
		}
	}
	if found != nil {
		return found
	}
	for _, child := range b.regexes {
		if child.Regex.MatchString(text) {
			return child
		}
	}
	return nil
}
