package descriptors

// Match is the result of following a descriptor down the tree. Matching never backtracks: once an
// entry has selected a node, the siblings of that node are not tried.
type Match struct {
	// Last is the last node that an entry selected, or the domain's root if none did.
	Last *Node
	// Depth is the number of entries that selected a node.
	Depth int
	// Rule is the rule that applies, or nil. It equals Last if that node is exempt, or if it has a
	// limit and the descriptor ends there.
	Rule *Node
	// Identity distinguishes the descriptor's counter from all others. It is complete only if Rule
	// has a limit.
	Identity []byte
	// LocalAddress is set if a client address was not a public one, and ExtraHops if a forwarded-for list
	// was longer than the trusted hops. Both suggest that Envoy is behind a proxy it does not trust.
	LocalAddress, ExtraHops bool
}

// Match follows a descriptor down the tree. It builds Identity in buffer to avoid an allocation.
func (d *Domain) Match(entries []Entry, buffer []byte) Match {
	m := Match{Last: d.Root, Identity: appendText(buffer[:0], d.Name)}
	for i, e := range entries {
		if e.Key == AbsentAddressKey && i == len(entries)-1 && m.Last.IsRule() {
			m.Identity = d.appendUnmatchedEntry(m.Identity, e, nil)
			break
		}
		n, key, value := m.Last.matchEntry(e)
		if n == nil {
			return m
		}
		m.Last = n
		m.Depth++
		m.LocalAddress = m.LocalAddress || value.addr.IsValid() && isLocal(value.addr)
		m.ExtraHops = m.ExtraHops || value.extraHops
		if n.Exempt {
			break
		}
		m.Identity = appendEntry(m.Identity, e.Key, key, &value, n)
	}
	if m.Last.IsRule() {
		m.Rule = m.Last
	}
	return m
}

// emptyBranch stands in for a key that no child has. A wildcard key may still match it.
var emptyBranch branch

// matchEntry returns the child that an entry selects, or nil. It tries the exact value, the longest
// range, the first pattern, the first regex, the node for any value, and finally the key's default. It also
// returns the key and the normalized value, so that Match does not look them up again.
func (n *Node) matchEntry(e Entry) (*Node, *Key, normalizedValue) {
	b := n.branches[e.Key]
	var key *Key
	if b != nil {
		key = b.key
	} else {
		b = &emptyBranch
		key = n.Domain.Key(e.Key)
	}
	value := key.Type.normalize(e.Value)

	var found *Node
	if !value.addr.IsValid() {
		found = b.exact[value.text]
	} else if b.ranges != nil {
		found = b.matchRange(&value)
	}
	if found == nil && (b.byLabel != nil || n.wildcardKeys != nil) {
		found = n.matchPatterns(b, e.Key, value.patternInput())
		if found == nil && value.carrier.IsValid() {
			found = n.matchPatterns(b, e.Key, value.carrier.String())
		}
	}
	if found == nil {
		found = b.anyValue
	}
	if found == nil && key.Default != "" && e.Value != key.Default {
		return n.matchEntry(Entry{Key: e.Key, Value: key.Default})
	}
	return found, key, value
}

// matchRange returns the child with the longest range that holds an address, or nil.
func (b *branch) matchRange(value *normalizedValue) *Node {
	found, _ := b.ranges.Lookup(value.addr)
	if !value.carrier.IsValid() {
		return found
	}
	// A range that singles out the IPv6 form, such as 2002::/16, wins over the IPv4 address. A wider one, such
	// as ::/0, applies only if no IPv4 range does.
	byCarrier, _ := b.ranges.Lookup(value.carrier)
	if found == nil || byCarrier != nil && byCarrier.prefixBits >= carrierOf(value.carrier).prefix.Bits() {
		return byCarrier
	}
	return found
}

// HasChildFor reports whether an entry selects a child by its own value, and not only by its key's default.
func (n *Node) HasChildFor(e Entry) bool {
	child, key, matched := n.matchEntry(e)
	return child != nil && matched == key.Type.normalize(e.Value)
}

// Child returns the child that an entry selects, or nil.
func (n *Node) Child(e Entry) *Node {
	child, _, _ := n.matchEntry(e)
	return child
}

// matchPatterns returns the first child in file order whose pattern or wildcard key matches. If
// there is none, it returns the first child whose regex matches, or nil.
func (n *Node) matchPatterns(b *branch, key, text string) *Node {
	found := b.patterns.firstMatch(text)
	if n.wildcardKeys != nil {
		joined := key + "_" + text
		for _, wildcard := range n.wildcardKeys {
			if wildcard.glob.matches(joined) {
				return firstInFile(found, wildcard.node)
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
