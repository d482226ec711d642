package bodyreader

import (
	"fmt"
	"slices"
	"strings"

	"rls/internal/descriptors"
)

// Field is one item of the list in FieldsMetadata.
type Field struct {
	// Name is the field's name in the body, and its key in the dynamic metadata.
	Name string
	Type descriptors.KeyType
}

var fieldKinds = []descriptors.KeyKind{
	descriptors.Text, descriptors.Email, descriptors.Phone, descriptors.Secret, descriptors.Wallet, descriptors.IP, descriptors.Path,
}

// ParseFields parses the value of FieldsMetadata: items of the form NAME or NAME:TYPE, separated by commas or
// spaces. A bare name is an e-mail address.
func ParseFields(list string) ([]Field, error) {
	var fields []Field
	for item := range strings.FieldsFuncSeq(list, func(c rune) bool { return c == ',' || c == ' ' }) {
		field, err := parseField(item)
		if err != nil {
			return nil, err
		}
		conflicts := func(other Field) bool { return other.Name == field.Name && other.Type != field.Type }
		if slices.ContainsFunc(fields, conflicts) {
			return nil, fmt.Errorf("%s gives the field %q two types", FieldsMetadata, field.Name)
		}
		fields = append(fields, field)
	}
	return fields, nil
}

func parseField(item string) (Field, error) {
	colon := strings.LastIndexByte(item, ':')
	if colon < 0 {
		return Field{Name: item, Type: descriptors.KeyType{Kind: descriptors.Email}}, nil
	}
	name := item[:colon]
	kind := descriptors.KeyKind(item[colon+1:])
	switch {
	case name == "":
		return Field{}, fmt.Errorf("%q in %s has no name; write NAME:TYPE, with no spaces", item, FieldsMetadata)
	case !slices.Contains(fieldKinds, kind):
		return Field{}, fmt.Errorf("%q in %s has an unknown type; the types are %v", item, FieldsMetadata, fieldKinds)
	case kind == descriptors.IP:
		return Field{Name: name, Type: descriptors.DefaultIP}, nil
	}
	return Field{Name: name, Type: descriptors.KeyType{Kind: kind}}, nil
}
