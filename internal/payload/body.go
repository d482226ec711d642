// Package payload reads named fields from a request's body or query. Where parsers might disagree about a field,
// it reports the field as unreadable and does not guess. It does no I/O.
package payload

import (
	"bytes"
	"mime"
	"slices"
	"strings"
)

// These bounds limit the work that one body can cause. Past any of them, every field is unreadable.
const (
	// MaxBodySize is the size of the largest body that is read.
	MaxBodySize = 1 << 20

	maxContentTypeSize = 1 << 10
	maxFormFields      = 10_000
	maxParts           = 1000
	// maxPartHeaderSize bounds the headers of all the parts together.
	maxPartHeaderSize = 128 << 10
	// maxMembers and maxDepth bound the JSON objects that are searched: the outermost one, and those on the way to
	// a wanted field. The rest is only validated, which encoding/json does to a depth of 10,000.
	maxMembers = 10_000
	maxDepth   = 16
)

// Body is a request's body, with what its headers say about how to parse it.
type Body struct {
	ContentType string
	Compressed  bool
	Data        []byte
}

// NewBody returns an empty body with the values of a request's Content-Type and Content-Encoding headers.
func NewBody(contentTypes, contentEncodings []string) Body {
	changesBytes := func(encoding string) bool {
		encoding = strings.TrimSpace(encoding)
		return encoding != "" && !strings.EqualFold(encoding, "identity")
	}
	return Body{ContentType: strings.Join(contentTypes, ","), Compressed: slices.ContainsFunc(contentEncodings, changesBytes)}
}

// Read returns the value of each field, in the same order.
func (b Body) Read(fields []Field) []Value {
	wanted := make(wantedFields, len(fields))
	for i := range fields {
		wanted[i].Field = fields[i]
	}
	unambiguous := b.scan(wanted)
	values := make([]Value, len(fields))
	for i := range wanted {
		values[i] = wanted[i].value(unambiguous)
	}
	return values
}

// ReadQuery returns a parameter of a URL's query, which is read by the same rules as a form. It allocates only to
// decode escapes.
func ReadQuery(query string, field Field) Value {
	wanted := wantedFields{{Field: field}}
	unambiguous := scanForm(query, wanted)
	return wanted[0].value(unambiguous)
}

// asciiCompatibleCharsets encode ASCII keys and values with the same bytes as UTF-8.
var asciiCompatibleCharsets = []string{"", "utf-8", "utf8", "us-ascii", "iso-8859-1"}

// scan records every occurrence of the wanted fields. It returns false if the body as a whole is ambiguous or
// cannot be parsed, as do the functions that it calls for each format.
func (b Body) scan(fields wantedFields) (unambiguous bool) {
	if len(b.Data) > MaxBodySize {
		return false
	}
	text := bytes.TrimSpace(b.Data)
	if len(text) == 0 {
		return true
	}
	if len(b.ContentType) > maxContentTypeSize {
		return false
	}
	mediaType, params, err := mime.ParseMediaType(b.ContentType)
	lowered := strings.ToLower(b.ContentType)
	// A lenient parser may still find a form or a charset in a Content-Type that is malformed.
	misleading := err != nil && (strings.Contains(lowered, "form") || strings.Contains(lowered, "multipart") || strings.Contains(lowered, "charset"))
	if b.Compressed || misleading || !slices.Contains(asciiCompatibleCharsets, strings.ToLower(params["charset"])) {
		return false
	}

	// Many applications parse JSON whatever the Content-Type says, and some skip a comment or a byte order mark
	// before it.
	mayBeJSON := bytes.IndexByte([]byte("{[/\xef\xfe\xff\x00"), text[0]) >= 0
	switch {
	case mediaType == "application/x-www-form-urlencoded":
		return scanForm(string(b.Data), fields) && (!mayBeJSON || scanJSON(b.Data, fields))
	case strings.HasPrefix(mediaType, "multipart/"):
		if mayBeJSON && !bytes.Contains(b.Data, []byte("--"+params["boundary"])) {
			return scanJSON(b.Data, fields)
		}
		return scanMultipart(b.Data, params["boundary"], fields) && !mayBeJSON
	}
	return scanJSON(b.Data, fields)
}
