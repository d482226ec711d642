package payload

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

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
	searches := make([]search, len(fields))
	for i := range fields {
		searches[i] = search{field: &fields[i], name: fields[i].Name}
	}
	return new(jsonScanner).scanObject(root, searches, 1)
}

// search is a field that is looked for in one object.
type search struct {
	field *wantedField
	// name is the part of the field's dotted name that starts at this object.
	name string
	// occurrencesBefore is how often the field had been seen when the object began.
	occurrencesBefore int
}

// jsonScanner searches each object once, for all the fields that may be in it.
type jsonScanner struct {
	members int
}

func (s *jsonScanner) scanObject(object gjson.Result, searches []search, depth int) bool {
	if depth > maxDepth {
		return false
	}
	for key, value := range object.ForEach {
		s.members++
		if s.members > maxMembers {
			return false
		}
		name := strings.TrimSpace(decodeKey(key))
		var inner []search
		for _, outer := range searches {
			if strings.EqualFold(name, outer.name) {
				recordJSON(outer.field, value)
			} else if rest, found := cutParent(outer.name, name); found {
				inner = append(inner, search{field: outer.field, name: rest, occurrencesBefore: outer.field.occurrences})
			}
		}
		if len(inner) > 0 && !s.scanParent(value, inner, depth+1) {
			return false
		}
	}
	return true
}

// scanParent searches a value that is on the way to some fields, such as that of "user" for "user.email".
func (s *jsonScanner) scanParent(parent gjson.Result, searches []search, depth int) bool {
	if parent.IsObject() && !s.scanObject(parent, searches, depth) {
		return false
	}
	for _, inner := range searches {
		if parent.IsArray() {
			inner.field.ambiguous = true
		}
		// Some parsers merge duplicate objects and others keep one, so a duplicate without the field disagrees
		// with one that has it.
		if inner.field.occurrences == inner.occurrencesBefore {
			inner.field.record("")
		}
	}
	return true
}

// cutParent returns what follows key and a dot in a dotted name. The key may have dots of its own.
func cutParent(name, key string) (rest string, found bool) {
	for i := range len(name) {
		if name[i] == '.' && strings.EqualFold(name[:i], key) {
			return name[i+1:], true
		}
	}
	return "", false
}

func decodeKey(key gjson.Result) string {
	if !strings.Contains(key.Raw, `\`) {
		return key.Str
	}
	return decodeString(key)
}

func decodeString(value gjson.Result) string {
	var text string
	_ = json.Unmarshal([]byte(value.Raw), &text) // The string is valid, because the document is.
	return text
}

func recordJSON(field *wantedField, value gjson.Result) {
	switch {
	case value.Type == gjson.String:
		field.record(decodeString(value))
	case value.Type == gjson.Null:
		field.record("")
	case !field.TextOnly && (value.IsBool() || isPlainInteger(value)):
		field.record(value.Raw)
	default:
		field.ambiguous = true
	}
}

// isPlainInteger accepts one spelling of each whole number. Otherwise 1, 1.0 and 1e0 would each have a counter.
func isPlainInteger(value gjson.Result) bool {
	return value.Type == gjson.Number && value.Raw != "-0" && !strings.ContainsAny(value.Raw, ".eE")
}
