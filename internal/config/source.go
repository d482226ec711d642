package config

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

const (
	maxFileSize = 32 << 20
	// maxSeparators bounds the parser's memory. The parser builds a whole document before any node can be counted,
	// so the characters that can start a node are counted first. A file of maxNodes nodes with every field written
	// out stays below this bound.
	maxSeparators = 2_500_000
)

// Source is the text of a file.
type Source struct {
	Name string
	Data []byte
	// The offsets are added to positions when the text is embedded in another file, such as a ConfigMap.
	lineOffset, columnOffset int
}

func (s *Source) position(line, column int) descriptors.Position {
	if line == 0 {
		return descriptors.Position{File: s.Name}
	}
	return descriptors.Position{File: s.Name, Line: line + s.lineOffset, Column: column + s.columnOffset}
}

// positionOf returns the position of a byte offset. Columns count characters, not bytes.
func (s *Source) positionOf(offset int) descriptors.Position {
	before := s.Data[:offset]
	line := bytes.Count(before, []byte("\n")) + 1
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return s.position(line, utf8.RuneCount(before[lineStart:])+1)
}

// parse returns the root node of each document that is not empty. If the source is too large or is not valid YAML,
// it adds the problem to r and returns false.
func (s *Source) parse(r *report) (docs []*yaml.Node, ok bool) {
	separators := 0
	for _, separator := range []string{"\n", "\r ", ",", "[", "{", "- - ", "? "} {
		separators += bytes.Count(s.Data, []byte(separator))
	}
	if len(s.Data) > maxFileSize || separators > maxSeparators {
		r.errorAt(s.position(1, 1), "the file is too large: the most is 32 MiB, and %d lines and list items", maxSeparators)
		return nil, false
	}
	parser := yaml.NewDecoder(bytes.NewReader(s.Data))
	for {
		var doc yaml.Node
		err := parser.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return docs, true
		}
		if err != nil {
			r.add(s.syntaxProblem(err))
			return nil, false
		}
		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			docs = append(docs, doc.Content[0])
		}
	}
}
