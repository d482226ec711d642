// Package payload reads named fields from a request's body or query. Where parsers might disagree about a field,
// it reports the field as unreadable and does not guess. It does no I/O.
package payload

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxBodySize is the size of the largest body that is read. Every field of a larger one is unreadable.
const MaxBodySize = 1 << 20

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

// ReadQuery returns a parameter of a URL's query, which is read by the same rules as a form.
func ReadQuery(query string, field Field) Value {
	wanted := wantedFields{{Field: field}}
	unambiguous := scanForm([]byte(query), wanted)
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
		return scanForm(b.Data, fields) && (!mayBeJSON || scanJSON(b.Data, fields))
	case strings.HasPrefix(mediaType, "multipart/"):
		if mayBeJSON && !bytes.Contains(b.Data, []byte("--"+params["boundary"])) {
			return scanJSON(b.Data, fields)
		}
		return scanMultipart(b.Data, params["boundary"], fields) && !mayBeJSON
	}
	return scanJSON(b.Data, fields)
}

// scanJSON uses gjson only to list the members, including duplicates, which it does several times as fast as a
// json.Decoder. All validation and unescaping is left to encoding/json.
func scanJSON(data []byte, fields wantedFields) bool {
	if !json.Valid(data) {
		return false
	}
	root := gjson.ParseBytes(data)
	if !root.IsObject() {
		return !root.IsArray() // An array may be a batch of requests.
	}
	for key, member := range root.ForEach {
		name := key.Str
		if strings.Contains(key.Raw, `\`) {
			_ = json.Unmarshal([]byte(key.Raw), &name) // The key is valid, because the document is.
		}
		if f := fields.find(name); f != nil {
			var value string
			if err := json.Unmarshal([]byte(member.Raw), &value); err != nil {
				f.ambiguous = true
			}
			f.record(value)
		}
	}
	return true
}

func scanForm(data []byte, fields wantedFields) bool {
	for pair := range strings.SplitSeq(string(data), "&") {
		// Some parsers also split at semicolons, so a field on either side of one is ambiguous.
		hasSemicolon := strings.Contains(pair, ";")
		for part := range strings.SplitSeq(pair, ";") {
			rawKey, rawValue, _ := strings.Cut(part, "=")
			key, _ := url.QueryUnescape(rawKey)
			name, isList := splitFormKey(key)
			if f := fields.find(name); f != nil {
				value, err := url.QueryUnescape(rawValue)
				if isList || hasSemicolon || err != nil {
					f.ambiguous = true
				}
				f.record(value)
			}
		}
	}
	// A NUL byte means UTF-16, or a key that a parser written in C would cut short.
	return bytes.IndexByte(data, 0) < 0
}

// splitFormKey recognizes keys such as email[] and email[0], which many frameworks read as a list
// named email.
func splitFormKey(key string) (name string, isList bool) {
	name, _, isList = strings.Cut(key, "[")
	return name, isList
}

// encodedName matches the name*= parameter. Some parsers use it, and others use the plain name beside it.
var encodedName = regexp.MustCompile(`(?i);\s*name\*`)

func scanMultipart(data []byte, boundary string, fields wantedFields) bool {
	parts := multipart.NewReader(bytes.NewReader(data), boundary)
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			// Only a bare EOF is the proper end. A wrapped one means that the body was truncated.
			return err == io.EOF
		}
		dispositions := part.Header.Values("Content-Disposition")
		if len(dispositions) != 1 || part.FormName() == "" || encodedName.MatchString(dispositions[0]) {
			return false
		}
		name, isList := splitFormKey(part.FormName())
		if f := fields.find(name); f != nil {
			value, err := io.ReadAll(part)
			if isList || err != nil || isEncoded(part) || part.FileName() != "" {
				f.ambiguous = true
			}
			f.record(string(value))
		}
	}
}

// isEncoded reports whether a part has a transfer encoding or a charset that changes its bytes.
func isEncoded(part *multipart.Part) bool {
	encoding := strings.ToLower(part.Header.Get("Content-Transfer-Encoding"))
	if !slices.Contains([]string{"", "7bit", "8bit", "binary"}, encoding) {
		return true
	}
	_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Type"))
	return !slices.Contains(asciiCompatibleCharsets, strings.ToLower(params["charset"]))
}
