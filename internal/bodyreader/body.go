package bodyreader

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

	"rls/internal/descriptors"
)

const (
	// Unreadable is the value of a field that decoders might read differently.
	Unreadable = "unreadable"

	maxBodySize = 1 << 20
)

// body is a request's body with the headers that say how to read it.
type body struct {
	contentType string
	compressed  bool
	data        []byte
}

// finding is all that the readings of a body found for one field.
type finding struct {
	name      string
	seen      bool
	value     string // its hash; empty for an empty or null value
	uncertain bool
}

func (f *finding) see(value string) {
	if value != "" {
		value = descriptors.HashEmail(value)
	}
	f.uncertain = f.uncertain || f.seen && value != f.value
	f.seen, f.value = true, value
}

type findings []finding

// named ignores case as encoding/json does, and the spaces that some form parsers drop.
func (fs findings) named(key string) *finding {
	for i := range fs {
		if strings.EqualFold(strings.TrimSpace(key), fs[i].name) {
			return &fs[i]
		}
	}
	return nil
}

// formField also knows email[] and email[0], which many frameworks read as a list named email.
func (fs findings) formField(key string) *finding {
	name, _, isList := strings.Cut(key, "[")
	f := fs.named(name)
	if f != nil && isList {
		f.uncertain = true
	}
	return f
}

// read returns each field's hash, or Unreadable. Fields that are absent, empty or null are left out.
func (b body) read(names []string) map[string]string {
	fs := make(findings, len(names))
	for i, name := range names {
		fs[i].name = name
	}
	certain := b.search(fs)
	values := map[string]string{}
	for _, f := range fs {
		if !certain || f.uncertain {
			values[f.name] = Unreadable
		} else if f.value != "" {
			values[f.name] = f.value
		}
	}
	return values
}

// In these a key or a value that is ASCII reads the same as in UTF-8.
var plainCharsets = []string{"", "utf-8", "utf8", "us-ascii", "iso-8859-1"}

// search reports false if the body as a whole is in doubt.
func (b body) search(fs findings) (certain bool) {
	if len(b.data) > maxBodySize {
		return false
	}
	text := bytes.TrimSpace(b.data)
	if len(text) == 0 {
		return true
	}
	mediaType, params, err := mime.ParseMediaType(b.contentType)
	lowered := strings.ToLower(b.contentType)
	misleading := err != nil && (strings.Contains(lowered, "form") || strings.Contains(lowered, "multipart") || strings.Contains(lowered, "charset"))
	if b.compressed || misleading || !slices.Contains(plainCharsets, strings.ToLower(params["charset"])) {
		return false
	}

	// Many applications read JSON whatever the Content-Type says, and some skip what comes before it.
	mayBeJSON := bytes.IndexByte([]byte("{[/\xef\xfe\xff\x00"), text[0]) >= 0
	switch {
	case mediaType == "application/x-www-form-urlencoded":
		return searchForm(b.data, fs) && (!mayBeJSON || searchJSON(b.data, fs))
	case strings.HasPrefix(mediaType, "multipart/"):
		if mayBeJSON && !bytes.Contains(b.data, []byte("--"+params["boundary"])) {
			return searchJSON(b.data, fs)
		}
		return searchMultipart(b.data, params["boundary"], fs) && !mayBeJSON
	}
	return searchJSON(b.data, fs)
}

// searchJSON leaves all reading of text to encoding/json. gjson only finds the members, each
// duplicate too, several times as fast as a json.Decoder would.
func searchJSON(data []byte, fs findings) bool {
	if !json.Valid(data) {
		return false
	}
	root := gjson.ParseBytes(data)
	if !root.IsObject() {
		return !root.IsArray() // a list may be a batch of requests
	}
	for key, member := range root.ForEach {
		name, value := key.Str, ""
		if strings.Contains(key.Raw, `\`) {
			_ = json.Unmarshal([]byte(key.Raw), &name) // a valid string
		}
		if f := fs.named(name); f != nil {
			f.uncertain = json.Unmarshal([]byte(member.Raw), &value) != nil || f.uncertain
			f.see(value)
		}
	}
	return true
}

func searchForm(data []byte, fs findings) bool {
	for pair := range strings.SplitSeq(string(data), "&") {
		// Some parsers split at ; as well, so a field on either side of one is in doubt.
		split := strings.Contains(pair, ";")
		for part := range strings.SplitSeq(pair, ";") {
			rawKey, rawValue, _ := strings.Cut(part, "=")
			key, _ := url.QueryUnescape(rawKey)
			if f := fs.formField(key); f != nil {
				value, err := url.QueryUnescape(rawValue)
				f.uncertain = f.uncertain || split || err != nil
				f.see(value)
			}
		}
	}
	return bytes.IndexByte(data, 0) < 0 // UTF-16, or a key that C would cut short
}

// Some parsers take name*=, and others the plain name beside it.
var encodedName = regexp.MustCompile(`(?i);\s*name\*`)

func searchMultipart(data []byte, boundary string, fs findings) bool {
	for parts := multipart.NewReader(bytes.NewReader(data), boundary); ; {
		part, err := parts.NextRawPart()
		if err != nil {
			return err == io.EOF // a wrapped EOF is a body that was cut short
		}
		dispositions := part.Header.Values("Content-Disposition")
		if len(dispositions) != 1 || part.FormName() == "" || encodedName.MatchString(dispositions[0]) {
			return false
		}
		if f := fs.formField(part.FormName()); f != nil {
			value, err := io.ReadAll(part)
			_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Type"))
			encoded := !slices.Contains([]string{"", "7bit", "8bit", "binary"}, strings.ToLower(part.Header.Get("Content-Transfer-Encoding"))) ||
				!slices.Contains(plainCharsets, strings.ToLower(params["charset"]))
			f.uncertain = f.uncertain || err != nil || encoded || part.FileName() != ""
			f.see(string(value))
		}
	}
}
