package telemetry

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxRequestTextBytes bounds how much of a request's domain, key or value goes into a metric name.
	maxRequestTextBytes = 128
	// overflowName replaces a name from a request once too many different ones have been seen.
	overflowName = "_other"
)

var ipv4 = regexp.MustCompile(`\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}`)

// escapeName makes text safe to use in a label or a statsd line. Like envoyproxy/ratelimit, it writes
// underscores for colons, bars and the dots of an IPv4 address. It percent-encodes control characters
// and invalid UTF-8.
func escapeName(text string) string {
	if strings.Count(text, ".") >= 3 {
		text = ipv4.ReplaceAllStringFunc(text, func(addr string) string { return strings.ReplaceAll(addr, ".", "_") })
	}
	if !strings.ContainsFunc(text, func(r rune) bool { return isStatsdSeparator(r) || isUnprintable(r) }) {
		return text
	}
	var b strings.Builder
	for i, r := range text {
		switch {
		case isStatsdSeparator(r):
			b.WriteByte('_')
		case isUnprintable(r):
			fmt.Fprintf(&b, "%%%02X", text[i])
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func isStatsdSeparator(r rune) bool { return r == ':' || r == '|' }

func isUnprintable(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) }

// escapeRequestText truncates and escapes text that a client has sent.
func escapeRequestText(text string) string {
	return escapeName(text[:min(len(text), maxRequestTextBytes)])
}

// nameSet keeps names distinct that would be equal after escaping, such as "a:b" and "a|b".
type nameSet map[string]bool

// addUnique adds name to the set and returns it. If the name is taken, it gets the suffix _2, _3 and so on.
func (s nameSet) addUnique(name string) string {
	unique := name
	for i := 2; s[unique]; i++ {
		unique = fmt.Sprintf("%s_%d", name, i)
	}
	s[unique] = true
	return unique
}
