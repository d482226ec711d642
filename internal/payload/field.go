package payload

// Field is a field to look for.
type Field struct {
	// Name matches keys in any case, as in encoding/json. Dots in it lead into nested objects, as in "user.email".
	Name string
	// Normalize, if not nil, maps all the spellings of a value to one text. Two occurrences of the field agree if
	// it gives the same result for both.
	Normalize func(string) string
	// TextOnly makes a JSON value that is not a string unreadable. Otherwise whole numbers and booleans are text.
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
	occurrences int
	// text is the last value seen.
	text string
	// ambiguous is set if parsers might disagree about the value.
	ambiguous bool
}

// record notes one occurrence of the field. Two occurrences with different values make it ambiguous.
func (f *wantedField) record(text string) {
	if f.occurrences > 0 && !f.ambiguous && !f.agrees(text) {
		f.ambiguous = true
	}
	f.occurrences++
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
