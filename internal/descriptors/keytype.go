package descriptors

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"
)

// KeyKind names a way to read a key's values.
type KeyKind string

// The kinds of key. A key that has no type is read as it is, like Text.
const (
	Text   KeyKind = "text"
	IP     KeyKind = "ip"
	Wallet KeyKind = "wallet"
	Email  KeyKind = "email"
	Path   KeyKind = "path"
)

// KeyType says how a key's values are read before they are matched and counted, so that all
// spellings of one thing share a counter.
type KeyType struct {
	Kind KeyKind
	// TrustedHops picks an address from a forwarded-for list, counting from the right.
	TrustedHops int
	// IPv6Prefix is how many bits of an IPv6 address name one client.
	IPv6Prefix int
}

// DefaultIP is the type of remote_address.
var DefaultIP = KeyType{Kind: IP, TrustedHops: 1, IPv6Prefix: 64}

// reading is a request's value, as its key's type has read it.
type reading struct {
	// text is what exact values are compared with, and what is counted. It is not set for an address.
	text string
	// clear is what patterns see: the same as text, but for an e-mail address before it is hashed.
	// They never see the raw value, where "/public/../admin" would pass for "/public/*".
	clear    string
	addr     netip.Addr
	longList bool
}

func (t KeyType) read(value string) reading {
	switch t.Kind {
	case IP:
		if addr, longList := pickAddress(value, t.TrustedHops); addr.IsValid() {
			return reading{addr: addr, longList: longList}
		}
	case Wallet:
		value = readWallet(value)
	case Email:
		return reading{text: HashEmail(value), clear: lower(strings.TrimSpace(value))}
	case Path:
		value = readPath(value)
	case Text:
	}
	return reading{text: value, clear: value}
}

func (r *reading) forPatterns() string {
	if r.addr.IsValid() {
		return r.addr.String()
	}
	return r.clear
}

// Read returns a value in the spelling that is matched: the hash of an e-mail address, the one
// address that counts in a forwarded-for list.
func (t KeyType) Read(value string) string {
	r := t.read(value)
	if r.addr.IsValid() {
		return r.addr.String()
	}
	return r.text
}

// AsSent returns a value that reads as the given one. It is for a client's address that an operator
// has typed, where a request would hold a forwarded-for list.
func (t KeyType) AsSent(value string) string {
	if t.Kind == IP && parseAddress(value).IsValid() {
		return value + strings.Repeat(",", t.TrustedHops-1)
	}
	return value
}

func pickAddress(list string, hops int) (addr netip.Addr, longList bool) {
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

// parseRange reads a file's value as a CIDR range, or as a range of one address.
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

func readWallet(value string) string {
	w := strings.TrimSpace(value)
	if len(w) == 42 && strings.EqualFold(w[:2], "0x") && isHex(w[2:]) {
		return strings.ToLower(w)
	}
	return value
}

// HashEmail returns the SHA-256, in hex, of an address that is trimmed and in lower case.
// It takes 64 hex digits as such a hash.
func HashEmail(address string) string {
	address = lower(strings.TrimSpace(address))
	if len(address) == 2*sha256.Size && isHex(address) {
		return address
	}
	sum := sha256.Sum256([]byte(address))
	return hex.EncodeToString(sum[:])
}

func readPath(value string) string {
	if !strings.HasPrefix(value, "/") {
		return value
	}
	if end := strings.IndexAny(value, "?#"); end >= 0 {
		value = value[:end]
	}
	if strings.ContainsAny(value, `;%\`) {
		segments := strings.Split(strings.ReplaceAll(value, `\`, "/"), "/")
		for i, segment := range segments {
			segments[i], _, _ = strings.Cut(segment, ";")
			if plain, err := url.PathUnescape(segments[i]); err == nil {
				segments[i] = plain
			}
		}
		value = strings.Join(segments, "/")
	}
	return path.Clean(lower(value))
}

// lower is strings.ToLower, but keeps bytes that are not UTF-8 apart instead of replacing them all with one rune.
func lower(text string) string {
	if utf8.ValidString(text) {
		return strings.ToLower(text)
	}
	b := []byte(text)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}

func isHex(text string) bool {
	for _, c := range []byte(text) {
		if letter := c | 0x20; (c < '0' || c > '9') && (letter < 'a' || letter > 'f') {
			return false
		}
	}
	return true
}
