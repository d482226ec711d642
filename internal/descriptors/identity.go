package descriptors

import (
	"encoding/binary"
	"net/netip"
)

// An identity is the domain's name followed by each entry's key, one of these tags, and the data
// that the tag describes. Identities are hashed into the names of stored counters, so any change to
// the encoding resets every count.
const (
	// tagOwnValue is followed by the normalized value.
	tagOwnValue byte = iota
	// tagSharedValue is followed by the node's kind and value, so all values that match share a counter.
	tagSharedValue
	// tagAddressRange is followed by the address's length in bits, the prefix length and the masked address.
	tagAddressRange
	// tagInvalidAddress has no data, so all values that are not addresses share a counter.
	tagInvalidAddress
	// tagAddressPattern is followed by the node's kind and value, and then by one of the two tags above.
	tagAddressPattern
	// tagUncounted has no data, so the key's value makes no difference to the counter.
	tagUncounted
	// tagShadow ends the identity of a shadow limit, after an empty key.
	tagShadow
	// tagPenalty follows the domain and an empty key in the identity of a count of denials.
	tagPenalty
)

// Identity returns the counter identity of a descriptor that carries its own limit and so needs no
// rule. last is the last node that the descriptor selected. It builds the result in buffer.
func (d *Domain) Identity(entries []Entry, last *Node, buffer []byte) []byte {
	id := appendText(buffer[:0], d.Name)
	for _, e := range entries {
		id = d.appendUnmatchedEntry(id, e, last.enclosingRange)
	}
	return id
}

// ShadowIdentity returns the identity of a rule's shadow limits. It may write past the length of id, as append does.
func ShadowIdentity(id []byte) []byte { return append(appendText(id, ""), tagShadow) }

// appendUnmatchedEntry appends the part of an identity for an entry, as if it had selected a node for any value.
func (d *Domain) appendUnmatchedEntry(id []byte, e Entry, enclosingRange *netip.Prefix) []byte {
	key := d.Key(e.Key)
	value := key.Type.normalize(e.Value)
	return appendEntry(id, e.Key, key, &value, &Node{kind: byKey, enclosingRange: enclosingRange})
}

// appendEntry appends the part of an identity for one entry, which selected the node n.
func appendEntry(id []byte, keyName string, key *Key, value *normalizedValue, n *Node) []byte {
	id = appendText(id, keyName)
	if key.Uncounted {
		return append(id, tagUncounted)
	}
	if n.ShareThreshold && n.kind != byRange {
		id = append(id, tagSharedValue, byte(n.kind))
		return appendText(id, n.Value)
	}
	if key.Type.Kind != IP || n.kind == byText {
		id = append(id, tagOwnValue)
		return appendText(id, value.text)
	}
	if n.kind == byPattern || n.kind == byRegex {
		// A pattern can split one client's address range between two rules. Including the pattern
		// keeps the counters of those rules apart.
		id = append(id, tagAddressPattern, byte(n.kind))
		id = appendText(id, n.Value)
	}
	if !value.addr.IsValid() {
		return append(id, tagInvalidAddress)
	}

	client := clientRange(value, key.Type, n)
	first := client.Masked().Addr().As16()
	id = append(id, tagAddressRange, byte(client.Addr().BitLen()), byte(client.Bits()))
	return append(id, first[:]...)
}

// clientRange returns the range of addresses that share a counter with an address that selected the node n.
func clientRange(value *normalizedValue, keyType KeyType, n *Node) netip.Prefix {
	addr := value.addr
	switch {
	case n.ShareThreshold && n.isIPv6Range && value.carrier.IsValid():
		return netip.PrefixFrom(value.carrier, n.prefixBits)
	case n.ShareThreshold:
		return netip.PrefixFrom(addr, n.prefixBits)
	case addr.Is4():
		return netip.PrefixFrom(addr, addr.BitLen())
	case n.enclosingRange != nil && n.enclosingRange.Bits() >= keyType.IPv6Prefix && n.enclosingRange.Contains(addr):
		// The whole range above the node would be one client, so the node can only be meant to tell its addresses apart.
		return netip.PrefixFrom(addr, addr.BitLen())
	default:
		return netip.PrefixFrom(addr, max(keyType.IPv6Prefix, n.prefixBits))
	}
}

// appendText writes the length before the text, so that different entries never encode alike.
func appendText(id []byte, text string) []byte {
	id = binary.AppendUvarint(id, uint64(len(text)))
	return append(id, text...)
}
