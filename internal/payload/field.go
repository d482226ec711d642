package payload

import "strings"

// Field is a field to look for.
type Field struct {
	Name string
	// Normalize, if not nil, maps all the spellings of a value to one text. Two occurrences of the field agree if
	// it gives the same result for both.
	Normalize func(string) string
	// TextOnly makes a JSON value that is not a string unreadable.
	TextOnly bool
}

// Value is what a request has for a field. It is the zero Value if the field is absent, empty or null.
type Value struct {
	// Text is the value as it was sent, with the escapes of its format decoded.
	Text       string
	Unreadable bool
}

// wantedField collects what has been found for one field, in all the ways that a body was parsed.
type wantedField struct {
	Field
	seen bool
	// text is the last value seen.
	text string
	// ambiguous is set if parsers might disagree about the value.
	ambiguous bool
}

// record notes one occurrence of the field. Two occurrences with different values make it ambiguous.
func (f *wantedField) record(text string) {
	if f.seen && !f.agrees(text) {
		f.ambiguous = true
	}
	f.seen = true
	f.text = text
}

func (f *wantedField) agrees(text string) bool {
	if text == f.text {
		return true
	}
	return f.Normalize != nil && text != "" && f.text != "" && f.Normalize(text) == f.Normalize(f.text)
}

func (f *wantedField) value(bodyIsUnambiguous bool) Value {
	if f.ambiguous || !bodyIsUnambiguous {
		return Value{Unreadable: true}
	}
	return Value{Text: f.text}
}

type wantedFields []wantedField

// find returns the field that a key names, or nil. It ignores case, as encoding/json does, and
// surrounding spaces, which some form parsers drop.
func (fields wantedFields) find(key string) *wantedField {
	for i := range fields {
		if strings.EqualFold(strings.TrimSpace(key), fields[i].Name) {
			return &fields[i]
		}
	}
	return nil
}
