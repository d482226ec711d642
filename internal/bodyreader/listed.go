package bodyreader

import (
	"unicode/utf8"

	"rls/internal/descriptors"
	"rls/internal/payload"
)

// maxValueLength bounds a value that goes into a descriptor. A call that is too large fails, and by default Envoy
// then admits the request.
const maxValueLength = 4096

// listedFields is the selection of a route that names its fields in FieldsMetadata.
type listedFields []Field

func (l listedFields) wanted() []payload.Field {
	fields := make([]payload.Field, len(l))
	for i, field := range l {
		fields[i] = field.Type.Field(field.Name)
	}
	return fields
}

// metadata returns each value under its field's name, and "true" under GatePrefix followed by that name.
func (l listedFields) metadata(values []payload.Value) map[string]string {
	metadata := map[string]string{}
	for i, value := range values {
		if value == (payload.Value{}) {
			continue
		}
		metadata[GatePrefix+l[i].Name] = "true"
		metadata[l[i].Name] = descriptorValue(value, l[i].Type)
	}
	return metadata
}

func descriptorValue(value payload.Value, keyType descriptors.KeyType) string {
	if value.Unreadable {
		return descriptors.UnreadableValue
	}
	text := keyType.Normalize(value.Text)
	// A protobuf string must be UTF-8. Otherwise the whole answer could not be sent.
	if len(text) > maxValueLength || !utf8.ValidString(text) {
		return descriptors.UnreadableValue
	}
	return text
}
