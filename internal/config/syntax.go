package config

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// specialSpaces look like a plain space, or like nothing, but YAML treats them as ordinary text.
	specialSpaces    = "\u00a0\u200b\u2007\u202f\u3000"
	specialSpaceHint = "there is a no-break or other special space here, as pasted from a web page; use plain spaces"
)

// syntaxError splits the parser's error into an optional line number and a message.
var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// These match common causes of syntax errors. The first group of each marks the position to report.
var (
	bareStar     = regexp.MustCompile(`(?m)^[^#\n]*?: +(\*(?:[^\w]|\w*[./*]|$))`)
	fence        = regexp.MustCompile("(?m)^(```)")
	leadingTab   = regexp.MustCompile(`(?m)^ *(\t)`)
	specialSpace = regexp.MustCompile(`(?m)^[^#\n"']*?([` + specialSpaces + `])`)
)

// syntaxProblem converts the parser's error into a Problem. The parser often omits the line and never says how to
// fix the mistake, so this searches the text for the common causes.
func (s *Source) syntaxProblem(err error) Problem {
	line, message := splitSyntaxError(err)
	switch {
	case strings.Contains(message, "UTF-8") || strings.Contains(message, "Unicode character") || strings.Contains(message, "control characters"):
		at := bytes.IndexFunc(s.Data, isInvalidRune)
		return Problem{Position: s.positionOf(max(at, 0)), Message: "this is not UTF-8 text (" + message + "); save the file as UTF-8"}
	case strings.Contains(message, "alphabetic or numeric") || strings.Contains(message, "unknown anchor"):
		if p, ok := s.findMistake(bareStar, `YAML takes a leading * for an alias; put the value in quotes, as in "*.example.com"`); ok {
			return p
		}
	case strings.Contains(message, "did not find expected ','"):
		if p, ok := s.findBareBrace(line); ok {
			return p
		}
	case fence.Match(s.Data):
		p, _ := s.findMistake(fence, "this line of backticks is Markdown, not YAML; remove it")
		return p
	case strings.Contains(message, "tab") || strings.Contains(message, "cannot start any token"):
		if p, ok := s.findMistake(leadingTab, "YAML allows no tab in an indent; use spaces"); ok {
			return p
		}
	}
	if p, ok := s.findMistake(specialSpace, specialSpaceHint); ok {
		return p
	}
	return Problem{Position: s.position(line, 1), Message: "not valid YAML: " + message + "; check the indents, colons and quotes from this line on"}
}

// bareBrace matches a line up to the first {name} of a path that is not in quotes or in a comment.
var bareBrace = regexp.MustCompile(`(?m)^(?:[^#"'\n]|"[^"\n]*"|'[^'\n]*')*?/(\{[\w-]+\})`)

// findBareBrace looks for a pattern with a {name} and no quotes. Inside brackets, YAML takes the brace for the start
// of a mapping. The parser's error names the line before the one on which the brackets open.
func (s *Source) findBareBrace(errorLine int) (Problem, bool) {
	start := 0
	for skipped := 0; errorLine > 1 && skipped < errorLine; skipped++ {
		start += bytes.IndexByte(s.Data[start:], '\n') + 1
	}
	match := bareBrace.FindSubmatchIndex(s.Data[start:])
	if match == nil {
		return Problem{}, false
	}
	const message = `YAML takes this { for a mapping; put the pattern in quotes, as in ["GET /items/{id}"]`
	return Problem{Position: s.positionOf(start + match[2]), Message: message}, true
}

// splitSyntaxError returns the line and the message of a parser error. The line is 1 if the error has none.
func splitSyntaxError(err error) (line int, message string) {
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return 1, err.Error()
	}
	line, _ = strconv.Atoi(parts[1])
	return max(line, 1), parts[2]
}

// findMistake returns a problem at the first match of pattern in the source, if there is one.
func (s *Source) findMistake(pattern *regexp.Regexp, message string) (Problem, bool) {
	match := pattern.FindSubmatchIndex(s.Data)
	if match == nil {
		return Problem{}, false
	}
	return Problem{Position: s.positionOf(match[2]), Message: message}, true
}

// isInvalidRune reports whether r is invalid UTF-8 or a control character that YAML forbids.
func isInvalidRune(r rune) bool {
	return r == utf8.RuneError || r < ' ' && !strings.ContainsRune("\t\r\n", r)
}
