// Package importer takes a file of records, or a list of addresses to ban, to the admin API in batches.
//
// The file is read once and kept in memory, compressed. So what is written is what was checked, standard input works,
// and no temporary file is needed on a read-only file system.
package importer

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"rls/internal/admin"
	"rls/internal/suggest"
)

// maxLineBytes leaves room for a line of a list to grow into JSON, and still fit in one request.
const maxLineBytes = admin.MaxBodyBytes / 8

// Form is what a file holds. Its first line that is not a comment decides.
type Form int

// The forms.
const (
	Empty Form = iota
	JSONLines
	AddressList
)

// File is a file that has been read.
type File struct {
	// KeepOrphans is passed to the service, unless the file is a list.
	KeepOrphans bool

	Form     Form
	Lines    int
	Warnings []string

	batches []batch
	// unreadable has the lines that could not be turned into JSON.
	unreadable Outcome
}

// batch is the body of one request. It has a line for each line of the file, so that their numbers carry over.
type batch struct {
	firstLine, lastLine int
	compressed          []byte
}

// reader builds a File.
type reader struct {
	File
	// ban is the record of an address in a list, without its value.
	ban admin.NewRecord
	// sinceSummary counts the records after the last summary of an export.
	sinceSummary int
	pending      []byte
	compressor   *flate.Writer
}

// Read reads UTF-8, or UTF-16 with a byte order mark. If the file is a list, it calls banTemplate once, for the
// record that each address gets.
func Read(input io.Reader, banTemplate func() (admin.NewRecord, error)) (*File, error) {
	var r reader
	r.compressor, _ = flate.NewWriter(nil, flate.BestSpeed) // NewWriter fails only on an invalid level.
	lines := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	lines.Split(scanLines)
	for lines.Scan() {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\uFEFF")) // Joined files have a mark in the middle.
		if isComment(line) {
			line = ""
		}
		if r.Form == Empty && line != "" {
			if err := r.chooseForm(line, banTemplate); err != nil {
				return nil, err
			}
		}
		r.addLine(line)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d has more than %d bytes; write one record on each line", r.Lines+1, maxLineBytes)
	}
	if r.Form == Empty {
		r.Warnings = append(r.Warnings, "the file has no records and no addresses")
	}
	r.endBatch()
	return &r.File, lines.Err()
}

// scanLines is bufio.ScanLines, except that a carriage return alone also ends a line. Otherwise a comment at the top
// of such a file would hide all the rest.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	if end >= 0 && data[end] == '\r' && end+1 < len(data) && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// commentStarts are the characters that start a comment in block lists.
const commentStarts = "#;"

// padding may stand around a value. A spreadsheet adds quotes, and commas for empty cells.
const padding = "\", \t\u00a0"

func isComment(line string) bool {
	return strings.IndexAny(line, commentStarts) == 0 || strings.HasPrefix(line, "//")
}

func (r *reader) chooseForm(firstLine string, banTemplate func() (admin.NewRecord, error)) (err error) {
	if firstLine == "[" || strings.HasPrefix(firstLine, "[{") {
		return errors.New("this is a JSON array; write one record on each line, as jq -c '.[]' does")
	}
	if strings.HasPrefix(firstLine, "{") {
		r.Form = JSONLines
		return nil
	}
	r.Form = AddressList
	r.ban, err = banTemplate()
	return err
}

func (r *reader) addLine(line string) {
	text := []byte(line)
	if r.Form == AddressList {
		var err error
		text, err = r.banOf(line)
		if err != nil {
			r.unreadable.addProblems(1, admin.LineProblem{Line: r.Lines + 1, Message: err.Error()})
		}
	}
	if r.Form == JSONLines && line != "" {
		r.countRecord(text)
	}
	if len(r.pending)+len(text) >= admin.MaxBodyBytes {
		r.endBatch()
	}
	r.pending = append(r.pending, text...)
	r.pending = append(r.pending, '\n')
	r.Lines++
}

// countRecord warns if the summary of an export disagrees with the lines before it. They may have been edited on purpose.
func (r *reader) countRecord(line []byte) {
	var summary admin.ExportSummary
	if !admin.IsExportSummary(line) || json.Unmarshal(line, &summary) != nil {
		r.sinceSummary++
		return
	}
	if summary.Exported != r.sinceSummary {
		warning := fmt.Sprintf("line %d says that %d records were exported, but the file has %d before that line", r.Lines+1, summary.Exported, r.sinceSummary)
		r.Warnings = append(r.Warnings, warning)
	}
	r.sinceSummary = 0
}

// withoutComment cuts a line at a # or a ; that follows an address or padding. A value such as team#1 stays whole.
func withoutComment(line string) string {
	var previous rune
	isFirstMark := true
	for i, c := range line {
		if strings.ContainsRune(commentStarts, c) {
			if strings.ContainsRune(padding, previous) || isFirstMark && isAddressOrRange(line[:i]) {
				return line[:i]
			}
			isFirstMark = false
		}
		previous = c
	}
	return line
}

func isAddressOrRange(text string) bool {
	addr, _, _ := strings.Cut(text, "/")
	_, err := netip.ParseAddr(addr)
	return err == nil
}

// banOf returns the JSON for a line of a list, or nothing if the line has no address.
func (r *reader) banOf(line string) ([]byte, error) {
	value := strings.Trim(withoutComment(line), padding)
	switch {
	case value == "":
		return nil, nil
	case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
		return nil, errors.New("the text is not UTF-8")
	case strings.ContainsAny(value, ", \t"):
		return nil, fmt.Errorf("%s is not one address or CIDR range; write one on each line, and start a comment with #", suggest.Quote(value))
	}
	r.ban.Value = value
	return json.Marshal(r.ban)
}

func (r *reader) endBatch() {
	var compressed bytes.Buffer
	r.compressor.Reset(&compressed)
	_, _ = r.compressor.Write(r.pending) // Writing to memory cannot fail.
	_ = r.compressor.Close()
	firstLine := r.Lines - bytes.Count(r.pending, []byte("\n")) + 1
	r.batches = append(r.batches, batch{firstLine: firstLine, lastLine: r.Lines, compressed: bytes.Clone(compressed.Bytes())})
	r.pending = r.pending[:0]
}
