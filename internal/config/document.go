package config

import (
	"encoding/json"
	"fmt"
	"regexp"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// Value is a part of a YAML or JSON document whose schema this package does not know, such as a Kubernetes
// manifest. A nil *Value stands for an absent or null part, and its methods accept that.
type Value struct {
	At descriptors.Position
	// Name is the field's name in the mapping that holds it.
	Name string

	nameAt descriptors.Position
	source *Source
	kind   yaml.Kind
	style  yaml.Style
	text   string
	parts  []*Value
}

// ReadDocuments reads every document of a source, with aliases expanded.
func ReadDocuments(source Source) ([]*Value, Problems) {
	source.Data = joinSurrogates(source.Data)
	d := decoder{source: &source}
	docs, _ := source.parse(&d.report)
	values := make([]*Value, len(docs))
	for i, doc := range docs {
		values[i] = d.value(field{value: doc}, 0)
	}
	return values, d.sorted().Errors()
}

// surrogatePair also matches an escaped backslash, so that the search does not take its second half for an escape.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates rewrites JSON's escape for a character such as an emoji, which the YAML parser refuses, as YAML's.
// That is two characters shorter, so later columns of the line are reported as two less.
func joinSurrogates(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return surrogatePair.ReplaceAllFunc(data, func(escape []byte) []byte {
		var text string
		if err := json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text); err != nil || text == `\` {
			return escape
		}
		return fmt.Appendf(nil, `\U%08X`, []rune(text)[0])
	})
}

// ignoreTag marks a field that Envoy skips. People use such a field to hold anchors.
const ignoreTag = "!ignore"

func (d *decoder) value(f field, depth int) *Value {
	v := &Value{At: d.position(f.value), Name: f.name, source: d.source, kind: f.value.Kind, style: f.value.Style, text: f.value.Value}
	if f.key != nil {
		v.nameAt = d.position(f.key)
	}
	d.visitFreeform(f, depth)
	if d.aborted {
		return v
	}
	var parts fields
	switch f.value.Kind {
	case yaml.MappingNode:
		parts, _ = d.mapping(f.value, f.name)
	case yaml.SequenceNode:
		parts = d.items(f)
	}
	for _, part := range parts {
		ignored := part.key != nil && part.key.Tag == ignoreTag
		if part.present() && !ignored {
			v.parts = append(v.parts, d.value(part, depth+1))
		}
	}
	return v
}

// Get returns the value at a path of field names, or nil. As in protobuf's JSON, a name such as rate_limits also
// finds rateLimits.
func (v *Value) Get(names ...string) *Value {
	for _, name := range names {
		v = v.field(name)
	}
	return v
}

func (v *Value) field(name string) *Value {
	if v == nil || v.kind != yaml.MappingNode {
		return nil
	}
	for _, part := range v.parts {
		if isFieldName(part.Name, name) {
			return part
		}
	}
	return nil
}

// isFieldName reports whether written is name itself, or name in camel case.
func isFieldName(written, name string) bool {
	if written == name {
		return true
	}
	camel := make([]byte, 0, 64)
	for i := 0; i < len(name); i++ {
		if name[i] == '_' && i+1 < len(name) && 'a' <= name[i+1] && name[i+1] <= 'z' {
			i++
			camel = append(camel, name[i]-'a'+'A')
		} else {
			camel = append(camel, name[i])
		}
	}
	return written == string(camel)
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

// AsSource returns a scalar as a file of its own, such as an entry of a ConfigMap. Only a literal block (|) keeps its
// layout, so only its positions are those of the enclosing file.
func (v *Value) AsSource() Source {
	if v.style != yaml.LiteralStyle {
		return Source{Name: v.At.File + "[" + v.Name + "]", Data: []byte(v.text)}
	}
	return Source{Name: v.At.File, Data: []byte(v.text), lineOffset: v.At.Line, columnOffset: v.source.indentAfter(v.At.Line)}
}

// describe names the value's content for an error message.
func (v *Value) describe() string {
	return describeYAML(&yaml.Node{Kind: v.kind, Tag: "!!str", Value: v.text})
}
