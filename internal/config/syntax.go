package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

const (
	maxFileSize = 32 << 20
	// maxSeparators bounds the parser's memory, which is spent before any node can be counted.
	// A file of maxNodes nodes with every field written out stays below it.
	maxSeparators = 2_500_000
)

// Source is the text of a file.
type Source struct {
	Name string
	Data []byte
	// The offsets place a text that stands inside another file.
	lineOffset, columnOffset int
}

func (s *Source) position(line, column int) descriptors.Position {
	if line == 0 {
		return descriptors.Position{File: s.Name}
	}
	return descriptors.Position{File: s.Name, Line: line + s.lineOffset, Column: column + s.columnOffset}
}

// documents parses a source, and leaves out documents that are empty.
func (s *Source) documents(r *report) (docs []*yaml.Node, ok bool) {
	separators := 0
	for _, separator := range []string{"\n", "\r ", ",", "[", "{", "- - ", "? "} {
		separators += bytes.Count(s.Data, []byte(separator))
	}
	if len(s.Data) > maxFileSize || separators > maxSeparators {
		r.errorAt(s.position(1, 1), "the file is too large: the most is 32 MiB, and %d lines and list items", maxSeparators)
		return nil, false
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(s.Data)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return docs, true
		} else if err != nil {
			r.add(s.syntaxProblem(err))
			return nil, false
		}
		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			docs = append(docs, doc.Content[0])
		}
	}
}

const (
	oddSpaces    = "\u00a0\u200b\u2007\u202f\u3000"
	oddSpaceMend = "there is a no-break or other special space here, as pasted from a web page; use plain spaces"
)

var (
	syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	bareStar    = regexp.MustCompile(`(?m)^[^#\n]*?: +(\*(?:[^\w]|\w*[./*]|$))`)
	fence       = regexp.MustCompile("(?m)^(```)")
	leadingTab  = regexp.MustCompile(`(?m)^ *(\t)`)
	oddSpace    = regexp.MustCompile(`(?m)^[^#\n"']*?([` + oddSpaces + `])`)
)

// syntaxProblem adds what the parser's message lacks: often the line, and always the mend.
func (s *Source) syntaxProblem(err error) Problem {
	line, message := 1, err.Error()
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		line, _ = strconv.Atoi(parts[1])
		line, message = max(line, 1), parts[2]
	}
	found := func(suspect *regexp.Regexp, mend string) (Problem, bool) {
		if at := suspect.FindSubmatchIndex(s.Data); at != nil {
			return Problem{Position: s.positionOf(at[2]), Message: mend}, true
		}
		return Problem{}, false
	}

	switch {
	case strings.Contains(message, "UTF-8") || strings.Contains(message, "Unicode character") || strings.Contains(message, "control characters"):
		at := bytes.IndexFunc(s.Data, func(r rune) bool { return r == utf8.RuneError || r < ' ' && !strings.ContainsRune("\t\r\n", r) })
		return Problem{Position: s.positionOf(max(at, 0)), Message: "this is not UTF-8 text (" + message + "); save the file as UTF-8"}
	case strings.Contains(message, "alphabetic or numeric") || strings.Contains(message, "unknown anchor"):
		if p, ok := found(bareStar, `YAML takes a leading * for an alias; put the value in quotes, as in "*.example.com"`); ok {
			return p
		}
	case fence.Match(s.Data):
		p, _ := found(fence, "this line of backticks is Markdown, not YAML; remove it")
		return p
	case strings.Contains(message, "tab") || strings.Contains(message, "cannot start any token"):
		if p, ok := found(leadingTab, "YAML allows no tab in an indent; use spaces"); ok {
			return p
		}
	}
	if p, ok := found(oddSpace, oddSpaceMend); ok {
		return p
	}
	return Problem{Position: s.position(line, 1), Message: "not valid YAML: " + message + "; check the indents, colons and quotes from this line on"}
}

func (s *Source) positionOf(offset int) descriptors.Position {
	before := s.Data[:offset]
	return s.position(bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])+1)
}
