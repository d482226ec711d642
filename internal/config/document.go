package config

import (
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// Value is a part of a YAML or JSON document whose schema this package does not know, such as Envoy's
// configuration. A nil *Value stands for an absent part, and all methods accept it.
type Value struct {
	At descriptors.Position
	// Name is the field's name in the mapping that holds it.
	Name string

	text  string
	parts []*Value
}

// ReadDocuments reads every document of a source, with aliases expanded.
func ReadDocuments(source Source) ([]*Value, Problems) {
	d := decoder{source: &source}
	docs, _ := source.parse(&d.report)
	values := make([]*Value, len(docs))
	for i, doc := range docs {
		values[i] = d.value(field{value: doc}, 0)
	}
	return values, d.sorted().Errors()
}

func (d *decoder) value(f field, depth int) *Value {
	v := &Value{At: d.position(f.value), Name: f.name, text: f.value.Value}
	d.visitFreeform(f, depth)
	if d.aborted {
		return v
	}
	var parts fields
	switch f.value.Kind {
	case yaml.MappingNode:
		parts, _ = d.mapping(f.value, f.name)
	case yaml.SequenceNode:
		parts = d.items(field{value: f.value})
	}
	for _, part := range parts {
		if part.present() {
			v.parts = append(v.parts, d.value(part, depth+1))
		}
	}
	return v
}

// Get returns the value at a path of field names, or nil. As in protobuf's JSON, rate_limits and rateLimits are
// the same name.
func (v *Value) Get(names ...string) *Value {
	for _, name := range names {
		parts := v.Parts()
		camel := strings.ReplaceAll(name, "_", "")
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

// Text returns a scalar exactly as written.
func (v *Value) Text() string {
	if v == nil {
		return ""
	}
	return v.text
}

// Is reports whether the value is the given boolean. An absent value is neither true nor false.
func (v *Value) Is(want bool) bool {
	got, ok := parseBool(v.Text())
	return ok && got == want
}
