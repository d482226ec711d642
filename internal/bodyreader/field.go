package bodyreader

import (
	"strings"

	"rls/internal/descriptors"
)

// wantedField collects what has been found for one field, in all the ways that a body was parsed.
type wantedField struct {
	name string
	seen bool
	// hash is the hash of the last value seen. It is empty for an empty or null value.
	hash string
	// ambiguous is set if parsers might disagree about the value.
	ambiguous bool
}

// record notes one occurrence of the field. Two occurrences with different values make it ambiguous.
func (f *wantedField) record(value string) {
	hash := ""
	if value != "" {
		hash = descriptors.HashEmail(value)
	}
	if f.seen && hash != f.hash {
		f.ambiguous = true
	}
	f.seen = true
	f.hash = hash
}

type wantedFields []wantedField

// find returns the field that a key names, or nil. It ignores case, as encoding/json does, and
// surrounding spaces, which some form parsers drop.
func (fields wantedFields) find(key string) *wantedField {
	for i := range fields {
		if strings.EqualFold(strings.TrimSpace(key), fields[i].name) {
			return &fields[i]
		}
	}
	return nil
}
