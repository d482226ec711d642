package descriptors

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"
)

// KeyKind names a way to normalize the values of a key.
type KeyKind string

// The kinds of key. The values of a Text key, or of a key without a type, are used unchanged.
const (
	Text   KeyKind = "text"
	IP     KeyKind = "ip"
	Wallet KeyKind = "wallet"
	Email  KeyKind = "email"
	Path   KeyKind = "path"
	Phone  KeyKind = "phone"
	Secret KeyKind = "secret"
)

// KeyType says how a key's values are normalized before they are matched and counted, so that all ways to write
// the same value share one counter.
type KeyType struct {
	Kind KeyKind
	// TrustedHops is the position of the client's address in a forwarded-for list, counted from the right and
	// starting at 1.
	TrustedHops int
	// IPv6Prefix is the number of leading bits of an IPv6 address that identify one client.
	IPv6Prefix int
}

// DefaultIP is the type that the key remote_address has unless a file declares another.
var DefaultIP = KeyType{Kind: IP, TrustedHops: 1, IPv6Prefix: 64}

// normalizedValue is a value from a request after its key's type has been applied.
type normalizedValue struct {
	// text is compared with exact values and goes into the counter identity. It is empty if addr is valid.
	text string
	// unhashed equals text, except that an e-mail address, a phone number or a secret is not hashed.
	unhashed string
	// addr is valid if the key has the type ip and the value holds an address.
	addr netip.Addr
	// carrier is valid if the value is an IPv6 address that carries an IPv4 address. addr is then that IPv4 address.
	carrier netip.Addr
	// extraHops is set if a forwarded-for list has further items to the left of addr.
	extraHops bool
}

func (t KeyType) normalize(value string) normalizedValue {
	switch t.Kind {
	case IP:
		if addr, extraHops := pickAddress(value, t.TrustedHops); addr.IsValid() {
			return normalizeAddress(addr, extraHops)
		}
	case Wallet:
		value = normalizeWallet(value)
	case Email:
		return normalizedValue{text: HashEmail(value), unhashed: lowerCase(strings.TrimSpace(value))}
	case Path:
		value = normalizePath(value)
	case Phone:
		return normalizeHashed(value, phoneDigits)
	case Secret:
		return normalizeHashed(value, func(secret string) string { return secret })
	case Text:
	}
	return normalizedValue{text: value, unhashed: value}
}

func normalizeAddress(addr netip.Addr, extraHops bool) normalizedValue {
	if addr.Is6() {
		if ipv4, carried := carriedIPv4(addr); carried {
			return normalizedValue{addr: ipv4, carrier: addr, extraHops: extraHops}
		}
	}
	return normalizedValue{addr: addr, extraHops: extraHops}
}

// patternInput returns the text that patterns and regexes are matched against. They never see the raw value,
// because "/public/../admin" would then match "/public/*".
func (v *normalizedValue) patternInput() string {
	if v.addr.IsValid() {
		return v.addr.String()
	}
	return v.unhashed
}

// Normalize returns the normalized form of a value, such as the hash of an e-mail address or the one address that
// counts in a forwarded-for list.
func (t KeyType) Normalize(value string) string {
	v := t.normalize(value)
	if v.addr.IsValid() {
		return v.addr.String()
	}
	return v.text
}

// AsSent converts a value that an operator typed into the form that a request would carry. A client's address is
// padded into a forwarded-for list, so that TrustedHops selects it. Other values are unchanged.
func (t KeyType) AsSent(value string) string {
	if t.Kind == IP && t.TrustedHops > 1 && parseAddress(value).IsValid() {
		return value + strings.Repeat(",", t.TrustedHops-1)
	}
	return value
}

// normalizeWallet trims a wallet address of the form 0x and 40 hex digits, and converts it to lower case. Other
// values are unchanged, because case may be significant in them.
func normalizeWallet(value string) string {
	w := strings.TrimSpace(value)
	if len(w) == 42 && strings.EqualFold(w[:2], "0x") && isHex(w[2:]) {
		return strings.ToLower(w)
	}
	return value
}

// HashEmail trims an address, converts it to lower case and returns its SHA-256 in hex. An input of 64 hex digits
// is taken to be a hash already, and is not hashed again.
func HashEmail(address string) string {
	address = lowerCase(strings.TrimSpace(address))
	if len(address) == 2*sha256.Size && isHex(address) {
		return address
	}
	sum := sha256.Sum256([]byte(address))
	return hex.EncodeToString(sum[:])
}

// hashTag starts the hash of a phone number or a secret. Many secrets are 64 hex digits themselves, so their
// hashes cannot be told by their length, as those of e-mail addresses are.
const hashTag = "sha256:"

// normalizeHashed cleans a value and hashes it. A value that is such a hash already is not hashed again.
func normalizeHashed(value string, clean func(string) string) normalizedValue {
	if isTaggedHash(value) {
		value = strings.ToLower(value)
		return normalizedValue{text: value, unhashed: value}
	}
	value = clean(value)
	return normalizedValue{text: taggedHash(value), unhashed: value}
}

func taggedHash(value string) string {
	sum := sha256.Sum256([]byte(value))
	return hashTag + hex.EncodeToString(sum[:])
}

func isTaggedHash(value string) bool {
	digits, isTagged := strings.CutPrefix(value, hashTag)
	return isTagged && len(digits) == 2*sha256.Size && isHex(digits)
}

// phoneDigits returns the digits of a phone number. A value with no digits, such as "unreadable", is unchanged.
func phoneDigits(value string) string {
	digits := strings.Map(func(c rune) rune {
		if c < '0' || c > '9' {
			return -1
		}
		return c
	}, value)
	return cmp.Or(digits, value)
}

// normalizePath removes the query, the fragment and path parameters, treats backslashes as slashes, decodes
// percent escapes, converts to lower case and resolves dot segments and repeated slashes. A value that does not
// start with a slash is unchanged.
func normalizePath(value string) string {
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
	return path.Clean(lowerCase(value))
}

// lowerCase is like strings.ToLower, but preserves bytes that are not valid UTF-8. ToLower would replace them all
// with the same rune, and different values would then share a counter.
func lowerCase(text string) string {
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
		isDigit := '0' <= c && c <= '9'
		isLetter := 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F'
		if !isDigit && !isLetter {
			return false
		}
	}
	return true
}
