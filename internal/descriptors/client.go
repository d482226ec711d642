package descriptors

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"

	"rls/internal/suggest"
)

// maxClientLength is the longest value that names a client as it is. A longer one is named by its hash.
const maxClientLength = 256

// ReadClient returns what identifies the client of a descriptor's value: its address if the type is ip, and
// otherwise the text under which its record is kept. carrier is valid if an IPv6 address carried the IPv4 one.
func (t KeyType) ReadClient(value string) (text string, addr, carrier netip.Addr) {
	v := t.normalize(value)
	isPrintable := len(v.text) <= maxClientLength && utf8.ValidString(v.text) && !strings.ContainsFunc(v.text, unicode.IsControl)
	// A decoded path such as /a?b would name another client when it is imported again.
	isStable := t.Kind != Path || normalizePath(v.text) == v.text
	if !isPrintable || !isStable {
		return taggedHash(v.text), v.addr, v.carrier
	}
	return v.text, v.addr, v.carrier
}

// clientAt names the client at an address. That is the address for IPv4, and the range that is counted as one for IPv6.
func (t KeyType) clientAt(addr netip.Addr) string {
	if addr.Is4() {
		return addr.String()
	}
	return formatRange(netip.PrefixFrom(addr, t.IPv6Prefix).Masked())
}

// formatRange writes a range of one as its address. An IPv6 address alone would be read as its whole prefix, so
// that keeps its length.
func formatRange(prefix netip.Prefix) string {
	if prefix.IsSingleIP() && prefix.Addr().Is4() {
		return prefix.Addr().String()
	}
	return prefix.String()
}

// ParseClient returns the text under which the record of a client is kept, from a value that an operator typed.
// The result is its own ParseClient.
func (t KeyType) ParseClient(value string) (string, error) {
	switch {
	case value == "":
		return "", errors.New("the value is empty")
	case value == NoneValue || value == UnreadableValue:
		return "", fmt.Errorf("%s stands for many clients, so it cannot have a record", value)
	case t.Kind == IP && strings.Contains(value, "/"):
		if prefix, ok := parseRange(value); ok {
			return formatRange(prefix), checkRangeLength(value, prefix)
		}
	case t.Kind == IP:
		if addr := parseAddress(value); addr.IsValid() {
			return t.clientAt(normalizeAddress(addr, false).addr), nil
		}
	default:
		text, _, _ := t.ReadClient(value)
		return text, nil
	}
	return "", fmt.Errorf("%s is not an IP address or a CIDR range", suggest.Quote(value))
}

// checkRangeLength refuses a very wide range that is not written by its first address. It has probably lost a digit,
// as in 203.0.113.7/2.
func checkRangeLength(written string, prefix netip.Prefix) error {
	wideBelow := 16
	if prefix.Addr().Is6() {
		wideBelow = 32
	}
	addr, _, _ := strings.Cut(written, "/")
	if prefix.Bits() < wideBelow && parseAddress(addr).Unmap() != prefix.Addr() {
		return fmt.Errorf("%s is a very wide range; check its length, and if that is right, write %s", suggest.Quote(written), prefix)
	}
	return nil
}

// ClientEntry returns an entry that a request of the client could have, from the text of its record. ok is false
// for a range that holds several clients.
func (k *Key) ClientEntry(name, client string) (e Entry, ok bool) {
	if prefix, err := netip.ParsePrefix(client); err == nil && k.Type.Kind == IP {
		isOneClient := prefix.Addr().Is6() && prefix.Bits() >= k.Type.IPv6Prefix
		return Entry{Key: name, Value: k.Type.AsSent(prefix.Addr().String())}, isOneClient
	}
	return Entry{Key: name, Value: k.Type.AsSent(client)}, true
}
