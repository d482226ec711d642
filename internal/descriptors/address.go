package descriptors

import (
	"net/netip"
	"strings"
)

// pickAddress returns the address that is hops items from the right of a comma-separated list, and whether more
// items precede it. The address is invalid if the list is too short.
func pickAddress(list string, hops int) (addr netip.Addr, extraHops bool) {
	for ; hops > 1; hops-- {
		comma := strings.LastIndexByte(list, ',')
		if comma < 0 {
			return netip.Addr{}, false
		}
		list = list[:comma]
	}
	comma := strings.LastIndexByte(list, ',')
	return parseAddress(list[comma+1:]), comma >= 0
}

// parseAddress accepts an address with or without brackets, a port or a zone. It converts an IPv4-mapped IPv6
// address to IPv4, and returns an invalid address for any other text.
func parseAddress(text string) netip.Addr {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return addr.WithZone("").Unmap()
}

// parseRange parses a value from a limit file as a CIDR range. A single address is a range of one.
func parseRange(text string) (netip.Prefix, bool) {
	if addr := parseAddress(text); addr.IsValid() {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	if err != nil {
		return prefix, false
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), true
}

// ipv4Carrier is a form of IPv6 address that carries a client's IPv4 address. Counted by their IPv6 prefix, all
// the clients behind one translator would share a counter, and one 6to4 client would have 65,536 counters.
type ipv4Carrier struct {
	prefix netip.Prefix
	// offset is the index of the IPv4 address's first byte.
	offset int
	// inverted is set if every bit of the IPv4 address is flipped.
	inverted bool
}

// ipv4Carriers leaves out ISATAP, because any client can choose the bits that it uses. A translator with a
// prefix of its network's own cannot be recognized.
var ipv4Carriers = []ipv4Carrier{
	{prefix: netip.MustParsePrefix("64:ff9b::/96"), offset: 12},              // NAT64, RFC 6052
	{prefix: netip.MustParsePrefix("64:ff9b:1::/48"), offset: 12},            // NAT64 for local use, RFC 8215
	{prefix: netip.MustParsePrefix("::ffff:0:0:0/96"), offset: 12},           // SIIT, RFC 2765
	{prefix: netip.MustParsePrefix("::/96"), offset: 12},                     // IPv4-compatible, RFC 4291
	{prefix: netip.MustParsePrefix("2002::/16"), offset: 2},                  // 6to4, RFC 3056
	{prefix: netip.MustParsePrefix("2001::/32"), offset: 12, inverted: true}, // Teredo, RFC 4380
}

// carrierOf returns the form that an IPv6 address has, or nil.
func carrierOf(addr netip.Addr) *ipv4Carrier {
	for i := range ipv4Carriers {
		if ipv4Carriers[i].prefix.Contains(addr) {
			return &ipv4Carriers[i]
		}
	}
	return nil
}

// carriedIPv4 returns the IPv4 address that an IPv6 address carries, if it carries one.
func carriedIPv4(addr netip.Addr) (netip.Addr, bool) {
	carrier := carrierOf(addr)
	if carrier == nil {
		return netip.Addr{}, false
	}
	bytes := addr.As16()
	if carrier.offset == 12 && !carrier.inverted && bytes[10]|bytes[11] != 0 {
		// The translator has a prefix shorter than /96, whose length the address does not show.
		return netip.Addr{}, false
	}
	ipv4 := [4]byte(bytes[carrier.offset:])
	if carrier.inverted {
		for i := range ipv4 {
			ipv4[i] = ^ipv4[i]
		}
	}
	// No client has an address in 0.0.0.0/8. This check also keeps ::1 as it is.
	return netip.AddrFrom4(ipv4), ipv4[0] != 0
}

// sharedAddressSpace is used by carrier-grade NAT, and inside many cloud networks.
var sharedAddressSpace = netip.MustParsePrefix("100.64.0.0/10")

// isLocal reports whether an address cannot be that of a client on the internet.
func isLocal(addr netip.Addr) bool {
	return addr.IsPrivate() || addr.IsLoopback() || addr.IsLinkLocalUnicast() || sharedAddressSpace.Contains(addr)
}

// parseIPv6Range returns the range that a node's value names, or nil if it names no IPv6 range.
func parseIPv6Range(value string) *netip.Prefix {
	if !strings.Contains(value, ":") {
		return nil
	}
	prefix, err := netip.ParsePrefix(value)
	if err != nil {
		return nil
	}
	return &prefix
}
