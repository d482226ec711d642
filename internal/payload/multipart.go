package payload

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"regexp"
	"slices"
	"strings"
)

// encodedName matches the name*= parameter. Some parsers use it, and others use the plain name beside it.
var encodedName = regexp.MustCompile(`(?i);\s*name\*`)

func scanMultipart(data []byte, boundary string, fields wantedFields) bool {
	parts := multipart.NewReader(bytes.NewReader(data), boundary)
	allHeadersSize := 0
	for count := 1; ; count++ {
		part, err := parts.NextRawPart()
		if err != nil {
			// Only a bare EOF is the proper end. A wrapped one means that the body was truncated.
			return err == io.EOF
		}
		allHeadersSize += headerSize(part)
		if count > maxParts || allHeadersSize > maxPartHeaderSize {
			return false
		}
		dispositions := part.Header.Values("Content-Disposition")
		if len(dispositions) != 1 || part.FormName() == "" || encodedName.MatchString(dispositions[0]) {
			return false
		}
		recordPart(part, fields)
	}
}

func headerSize(part *multipart.Part) (size int) {
	for name, values := range part.Header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size
}

// recordPart records a part as an occurrence of each field that it names.
func recordPart(part *multipart.Part, fields wantedFields) {
	var key formKey
	key.parse(part.FormName())
	var named []*wantedField
	for i := range fields {
		switch key.match(fields[i].Name) {
		case exactMatch:
			named = append(named, &fields[i])
		case uncertainMatch:
			fields[i].ambiguous = true
		case noMatch:
		}
	}
	if len(named) == 0 {
		return
	}
	content, err := io.ReadAll(part)
	isPlainText := err == nil && !isEncoded(part) && part.FileName() == ""
	text := string(content)
	for _, field := range named {
		if !isPlainText {
			field.ambiguous = true
		}
		field.record(text)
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
