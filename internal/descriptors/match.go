package descriptors

import (
	"encoding/binary"
	"net/netip"
)

// Match is how far a descriptor got. There is no backtracking: once an entry has picked a node,
// that node's siblings are forgotten.
type Match struct {
	// Last is the last node that an entry picked, or the domain's root.
	Last *Node
	// Depth is how many entries picked a node.
	Depth int
	// Rule is Last, if it has a limit and the descriptor ends there, or if it is exempt. Otherwise it is nil.
	Rule *Node
	// Identity tells the descriptor's counter from all others. It is whole only if Rule has a limit.
	Identity []byte
	// PrivateAddress and LongList are signs that Envoy is behind a proxy which it does not trust.
	PrivateAddress, LongList bool
}

// Match follows a descriptor down the tree. It builds Identity in buffer.
func (d *Domain) Match(entries []Entry, buffer []byte) Match {
	m := Match{Last: d.Root, Identity: appendText(buffer[:0], d.Name)}
	for _, e := range entries {
		n, keyType, r := m.Last.child(e)
		if n == nil {
			return m
		}
		m.Last, m.Depth = n, m.Depth+1
		m.PrivateAddress = m.PrivateAddress || r.addr.IsPrivate()
		m.LongList = m.LongList || r.longList
		if n.Exempt {
			break
		}
		m.Identity = appendEntry(m.Identity, e.Key, keyType, &r, n)
	}
	if m.Last.IsRule() {
		m.Rule = m.Last
	}
	return m
}

// Identity is the identity of a descriptor that brings its own limit, and so needs no rule.
func (d *Domain) Identity(entries []Entry, buffer []byte) []byte {
	id := appendText(buffer[:0], d.Name)
	for _, e := range entries {
		keyType := d.KeyType(e.Key)
		r := keyType.read(e.Value)
		id = appendEntry(id, e.Key, keyType, &r, &Node{kind: byKey})
	}
	return id
}

// In an identity, one of these follows each key. Identities are hashed into the names of stored
// counters, so a change to their form loses every count.
const (
	ownValue byte = iota
	sharedValue
	addressRange
	unreadableAddress
	underPattern
)

func appendEntry(id []byte, key string, keyType KeyType, r *reading, n *Node) []byte {
	if n.ShareThreshold && n.kind != byRange {
		return appendText(append(appendText(id, key), sharedValue, byte(n.kind)), n.Value)
	}
	id = appendText(id, key)
	if keyType.Kind != IP || n.kind == byText {
		return appendText(append(id, ownValue), r.text)
	}
	if n.kind == byPattern || n.kind == byRegex { // a pattern may split one client's range between two rules
		id = appendText(append(id, underPattern, byte(n.kind)), n.Value)
	}
	if !r.addr.IsValid() {
		return append(id, unreadableAddress)
	}

	bits := r.addr.BitLen()
	if n.ShareThreshold {
		bits = n.prefix
	} else if r.addr.Is6() {
		bits = max(keyType.IPv6Prefix, n.prefix)
	}
	client := netip.PrefixFrom(r.addr, bits).Masked().Addr().As16()
	return append(append(id, addressRange, byte(r.addr.BitLen()), byte(bits)), client[:]...)
}

func appendText(id []byte, text string) []byte {
	return append(binary.AppendUvarint(id, uint64(len(text))), text...)
}
