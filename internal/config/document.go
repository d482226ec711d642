package config

import (
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// Value is a part of a YAML or JSON document that is not ours, such as Envoy's configuration.
// Its methods take nil for a part that is absent.
type Value struct {
	At descriptors.Position
	// Name is the field's name in the mapping that holds it.
	Name string

	text  string
	parts []*Value
}

// ReadDocuments reads every document of a source, with aliases expanded.
func ReadDocuments(source Source) ([]*Value, Problems) {
	r := reader{source: &source}
	docs, _ := source.documents(&r.report)
	values := make([]*Value, len(docs))
	for i, doc := range docs {
		values[i] = r.value(field{value: doc}, 0)
	}
	return values, r.sorted().Errors()
}

func (r *reader) value(f field, depth int) *Value {
	v := &Value{At: r.at(f.value), Name: f.name, text: f.value.Value}
	var parts fields
	switch {
	case r.tooDeep(f, depth):
	case f.value.Kind == yaml.MappingNode:
		parts, _ = r.mapping(f.value, f.name)
	case f.value.Kind == yaml.SequenceNode:
		parts = r.items(field{value: f.value})
	}
	for _, part := range parts {
		if part.present() {
			v.parts = append(v.parts, r.value(part, depth+1))
		}
	}
	return v
}

// Get follows field names down. As in protobuf's JSON, rate_limits and rateLimits are one name.
func (v *Value) Get(names ...string) *Value {
	for _, name := range names {
		parts, camel := v.Parts(), strings.ReplaceAll(name, "_", "")
		v = nil
		for _, part := range parts {
			if part.Name == name || strings.EqualFold(part.Name, camel) {
				v = part
			}
		}
	}
	return v
}

// Parts returns a list's items, or a mapping's values.
func (v *Value) Parts() []*Value {
	if v == nil {
		return nil
	}
	return v.parts
}

// Text returns a scalar as it is spelled.
func (v *Value) Text() string {
	if v == nil {
		return ""
	}
	return v.text
}

// Is reports whether the value is that boolean. An absent one is neither.
func (v *Value) Is(want bool) bool {
	got, ok := parseFlag(v.Text())
	return ok && got == want
}
