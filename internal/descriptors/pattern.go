package descriptors

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"rls/internal/suggest"
)

// Pattern selects requests by their method, host and path. It is written as "[METHOD ][host]/path".
type Pattern struct {
	// Method and Host are empty if any will do.
	Method, Host string
	Segments     []Segment
	// Below is set by a final /*. The pattern then also matches every path below its segments.
	Below bool
}

// Segment is one segment of a pattern's path. Exactly one of its fields is set.
type Segment struct {
	// Literal is decoded and in lower case.
	Literal string
	// Param is the name in {name}, which matches any one segment.
	Param string
}

// methods are those that a pattern may name. A misspelt one would match nothing, and so switch a limit off.
var methods = []string{
	"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY", "PURGE", "SEARCH", "REPORT",
	"PROPFIND", "PROPPATCH", "MKCOL", "MKCALENDAR", "COPY", "MOVE", "LOCK", "UNLOCK",
}

// ParsePattern parses a pattern. Its errors say how to correct the text.
func ParsePattern(text string) (Pattern, error) {
	var p Pattern
	words := strings.Fields(text)
	if len(words) == 2 && !strings.Contains(words[0], "/") {
		p.Method = strings.ToUpper(words[0])
		if !slices.Contains(methods, p.Method) {
			return Pattern{}, fmt.Errorf("%s is not a method%s", suggest.Quote(words[0]), methodHint(p.Method))
		}
		words = words[1:]
	}
	if len(words) != 1 || !strings.Contains(words[0], "/") {
		return Pattern{}, errors.New("write an optional method and one path, as in POST /api/login")
	}
	host, path, _ := strings.Cut(words[0], "/")
	if err := checkPatternHost(host, path); err != nil {
		return Pattern{}, err
	}
	p.Host = NormalizeHost(host)
	if err := p.parsePath(path); err != nil {
		return Pattern{}, err
	}
	return p, nil
}

func methodHint(method string) string {
	if meant, ok := suggest.Closest(method, methods); ok {
		return "; did you mean " + meant + "?"
	}
	return "; give each method its own pattern, or leave the method out to match all"
}

func checkPatternHost(host, path string) error {
	switch {
	case host == "":
		return nil
	case strings.HasSuffix(host, ":") && strings.HasPrefix(path, "/"):
		return fmt.Errorf("a pattern has no scheme; remove %s//", host)
	case strings.ContainsAny(host, "*{"):
		return errors.New("a host cannot have a wildcard; leave the host out to match all")
	case !httpguts.ValidHostHeader(host) || NormalizeHost(host) == "":
		return fmt.Errorf("%s is not a host's name; write an international name in its xn-- form", suggest.Quote(host))
	case !strings.ContainsAny(host, ".:") && !strings.EqualFold(host, "localhost"):
		return fmt.Errorf("a path starts with a slash; if %s is a host, write it with a final dot", suggest.Quote(host))
	}
	return nil
}

var (
	paramSegment = regexp.MustCompile(`^\{([\w-]+)\}$`)
	// foreignParam matches a parameter as other routers write it: ":id", "[id]", "<id>" or "<int:id>".
	foreignParam = regexp.MustCompile(`^[:\[<](?:\w+:)?([\w-]+)[\]>]?$`)
)

func (p *Pattern) parsePath(path string) error {
	for text := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' }) {
		if p.Below {
			return errors.New("* may only be the last segment; for one segment in the middle, write {name}")
		}
		if text == "*" {
			p.Below = true
			continue
		}
		segment, err := parseSegment(text)
		if err != nil {
			return err
		}
		if segment.Param != "" && p.paramIndex(segment.Param) >= 0 {
			return fmt.Errorf("{%s} is there twice; give the two segments different names", segment.Param)
		}
		p.Segments = append(p.Segments, segment)
	}
	return nil
}

func parseSegment(text string) (Segment, error) {
	if parts := paramSegment.FindStringSubmatch(text); parts != nil {
		return Segment{Param: parts[1]}, nil
	}
	if parts := foreignParam.FindStringSubmatch(text); parts != nil {
		return Segment{}, fmt.Errorf("write %s as {%s}", text, parts[1])
	}
	literal := lowerCase(decodeEscapes(text))
	switch {
	case strings.ContainsAny(text, "|^"):
		return Segment{}, errors.New("a pattern is not a regular expression; give each path its own pattern")
	case strings.ContainsAny(text, "*{}[]<>") || strings.HasPrefix(text, ":"):
		return Segment{}, fmt.Errorf("%s mixes text with a wildcard; a segment is plain text, {name}, or a final *", suggest.Quote(text))
	case strings.ContainsAny(text, "?#;"):
		return Segment{}, errors.New("a pattern has no query, fragment or ; parameter; to limit by a query parameter, give a key from: query.NAME")
	case strings.ContainsAny(literal, `/\`):
		return Segment{}, errors.New("a pattern cannot have a backslash or an escaped slash; write /")
	case isDotSegment(literal):
		return Segment{}, errors.New("a path with a dot segment is always denied; write the path that it stands for")
	}
	return Segment{Literal: literal}, nil
}

// paramIndex returns the index of the segment {name}, or -1.
func (p *Pattern) paramIndex(name string) int {
	return slices.IndexFunc(p.Segments, func(s Segment) bool { return s.Param == name })
}

// HasParam reports whether the pattern has the segment {name}.
func (p *Pattern) HasParam(name string) bool { return p.paramIndex(name) >= 0 }

// String returns the pattern in its normal form.
func (p *Pattern) String() string { return p.format(true) }

// Shape is like String, but leaves out the names of parameters. Two patterns with the same shape match the same requests.
func (p *Pattern) Shape() string { return p.format(false) }

func (p *Pattern) format(withNames bool) string {
	parts := make([]string, 0, len(p.Segments)+1)
	for _, segment := range p.Segments {
		switch {
		case segment.Param == "":
			parts = append(parts, escapeSegment(segment.Literal))
		case withNames:
			parts = append(parts, "{"+segment.Param+"}")
		default:
			parts = append(parts, "{}")
		}
	}
	if p.Below {
		parts = append(parts, "*")
	}
	host := p.Host
	if host != "" && !strings.ContainsAny(host, ".:") {
		host += "."
	}
	return strings.TrimPrefix(p.Method+" "+host+"/"+strings.Join(parts, "/"), " ")
}

// Overlaps reports whether some request matches both patterns.
func (p *Pattern) Overlaps(other *Pattern) bool {
	sameHost := p.Host == "" || other.Host == "" || p.Host == other.Host
	sameMethod := methodCovers(p.Method, other.Method) || methodCovers(other.Method, p.Method)
	if !sameHost || !sameMethod {
		return false
	}
	shorter, longer := p, other
	if len(p.Segments) > len(other.Segments) {
		shorter, longer = other, p
	}
	for i, a := range shorter.Segments {
		b := longer.Segments[i]
		if a.Param == "" && b.Param == "" && a.Literal != b.Literal {
			return false
		}
	}
	return shorter.Below || len(shorter.Segments) == len(longer.Segments)
}

// Covers reports whether the pattern matches every request that the other does.
func (p *Pattern) Covers(other *Pattern) bool {
	sameLength := len(p.Segments) == len(other.Segments) && !other.Below
	coversLength := sameLength || p.Below && len(p.Segments) <= len(other.Segments)
	if !coversLength || !methodCovers(p.Method, other.Method) || p.Host != "" && p.Host != other.Host {
		return false
	}
	for i, segment := range p.Segments {
		if segment.Param == "" && segment.Literal != other.Segments[i].Literal {
			return false
		}
	}
	return true
}

// methodCovers reports whether a pattern with the first method matches a request with the second.
func methodCovers(ofPattern, ofRequest string) bool {
	return ofPattern == "" || ofPattern == ofRequest || ofPattern == http.MethodGet && ofRequest == http.MethodHead
}

// NormalizeHost converts a host to lower case, and removes its port and final dot.
func NormalizeHost(host string) string {
	colon := strings.LastIndexByte(host, ':')
	if colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return lowerCase(strings.TrimRight(host, "."))
}
