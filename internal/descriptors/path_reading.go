package descriptors

import (
	"encoding/hex"
	"iter"
	"math/bits"
	"net/url"
	"strings"
)

// reading is one way to split a path into segments. Servers disagree about a few characters, and each bit
// selects the less common view of one of them. A request is matched in every reading that makes a difference
// to its path, so it does not matter which one the application has.
type reading uint8

const (
	// escapedSlashIsText keeps %2F inside its segment, as Go and Express do. nginx splits there.
	escapedSlashIsText reading = 1 << iota
	// backslashIsText keeps a backslash inside its segment. A WHATWG URL parser splits there.
	backslashIsText
	// escapedBackslashIsText is the same for %5C.
	escapedBackslashIsText
	// semicolonIsText keeps ";x" in its segment. Servlet containers remove it.
	semicolonIsText
	// hashIsText does not end the path at a "#".
	hashIsText
	// startsWithHost takes "//x/login" as "/login" on the host x, as a URL parser does with a relative URL.
	startsWithHost
)

// maxAmbiguities bounds the work for one path to eight readings. No ordinary client comes near it.
const maxAmbiguities = 3

const separators = `/\`

// ambiguitiesOf returns the bits that make a difference to a path.
func ambiguitiesOf(path string) reading {
	var found reading
	for i := range len(path) {
		switch path[i] {
		case ';':
			found |= semicolonIsText
		case '#':
			found |= hashIsText
		case '\\', '%':
			separator, _ := disputedSeparator(path[i:])
			found |= separator
		}
	}
	if len(path)-len(strings.TrimLeft(path, separators)) > 1 {
		found |= startsWithHost
	}
	return found
}

// disputedSeparator returns the bit and the length of the backslash or escaped separator that text starts with.
// Both are 0 if it starts with something else.
func disputedSeparator(text string) (bit reading, length int) {
	switch {
	case text[0] == '\\':
		return backslashIsText, 1
	case text[0] != '%' || len(text) < 3:
		return 0, 0
	case strings.EqualFold(text[:3], "%2f"):
		return escapedSlashIsText, 3
	case strings.EqualFold(text[:3], "%5c"):
		return escapedBackslashIsText, 3
	}
	return 0, 0
}

func (r reading) isTooAmbiguous() bool { return bits.OnesCount8(uint8(r)) > maxAmbiguities }

// combinations yields every reading that has only bits of r, starting with 0.
func (r reading) combinations() iter.Seq[reading] {
	return func(yield func(reading) bool) {
		for combination := range r + 1 {
			if combination&^r == 0 && !yield(combination) {
				return
			}
		}
	}
}

// appendSegments appends the segments of a path, decoded and in lower case. It leaves out empty ones.
func (r reading) appendSegments(segments []string, path string) []string {
	if r&hashIsText == 0 {
		path, _, _ = strings.Cut(path, "#")
	}
	if r&startsWithHost != 0 {
		path = withoutHost(path)
	}
	for path != "" {
		var segment string
		segment, path = r.cutSegment(path)
		if r&semicolonIsText == 0 {
			segment, _, _ = strings.Cut(segment, ";")
		}
		if segment != "" {
			segments = append(segments, lowerCase(decodeEscapes(segment)))
		}
	}
	return segments
}

// cutSegment splits a path at its first separator.
func (r reading) cutSegment(path string) (segment, rest string) {
	for i := range len(path) {
		switch path[i] {
		case '/':
			return path[:i], path[i+1:]
		case '\\', '%':
			if bit, length := disputedSeparator(path[i:]); length > 0 && r&bit == 0 {
				return path[:i], path[i+length:]
			}
		}
	}
	return path, ""
}

func withoutHost(path string) string {
	path = strings.TrimLeft(path, separators)
	if end := strings.IndexAny(path, separators); end >= 0 {
		return path[end:]
	}
	return ""
}

// isDotSegment reports whether a decoded segment is "." or "..", also with a parameter after it.
func isDotSegment(segment string) bool {
	name, _, _ := strings.Cut(segment, ";")
	return name == "." || name == ".."
}

// decodeEscapes decodes percent escapes. It leaves a malformed one as it is and goes on, as lenient servers do.
func decodeEscapes(text string) string {
	if strings.IndexByte(text, '%') < 0 {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) && isHex(text[i+1:i+3]) {
			decoded, _ = hex.AppendDecode(decoded, []byte(text[i+1:i+3])) // The digits have just been checked.
			i += 2
		} else {
			decoded = append(decoded, c)
		}
	}
	return string(decoded)
}

// escapeSegment writes a decoded segment so that a pattern or a path reads it back as the same text.
func escapeSegment(segment string) string {
	escaped := url.PathEscape(segment)
	if rest, looksLikeParam := strings.CutPrefix(escaped, ":"); looksLikeParam {
		return "%3A" + rest
	}
	return escaped
}

// pathValue writes segments as a value for a key of the type path. That type would split a segment at a slash in
// it, so such a slash is escaped twice.
func pathValue(segments []string) string {
	var path strings.Builder
	for _, segment := range segments {
		path.WriteByte('/')
		path.WriteString(url.PathEscape(strings.ReplaceAll(segment, "/", "%2f")))
	}
	if path.Len() == 0 {
		return "/"
	}
	return path.String()
}
