package config

import (
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

const (
	// maxFreeformDepth bounds the nesting of free-form data, which is data without a list of allowed fields.
	maxFreeformDepth = 4 * descriptors.MaxDepth
	// freeformWork is the extra cost of a free-form value in units of maxWork. Such a value is kept
	// after decoding, and takes several times the memory of a field.
	freeformWork = 4
)

// metadata decodes a node's metadata field. It returns nil if the field is absent.
func (d *decoder) metadata(f field) *structpb.Struct {
	if !f.present() {
		return nil
	}
	return d.freeformMapping(f.value, f.name, 0)
}

func (d *decoder) freeformMapping(n *yaml.Node, what string, depth int) *structpb.Struct {
	fs, _ := d.mapping(n, what)
	s := &structpb.Struct{Fields: make(map[string]*structpb.Value, len(fs))}
	for _, f := range fs {
		s.Fields[f.name] = d.freeformValue(f, depth+1)
	}
	return s
}

// freeformValue converts any YAML value to its protobuf equivalent.
func (d *decoder) freeformValue(f field, depth int) *structpb.Value {
	d.visitFreeform(f, depth)
	if d.aborted || !f.present() {
		return structpb.NewNullValue()
	}

	switch f.value.Kind {
	case yaml.MappingNode:
		return structpb.NewStructValue(d.freeformMapping(f.value, f.name, depth))
	case yaml.SequenceNode:
		list := new(structpb.ListValue)
		for _, item := range d.items(f) {
			list.Values = append(list.Values, d.freeformValue(item, depth+1))
		}
		return structpb.NewListValue(list)
	default:
		return d.freeformScalar(f)
	}
}

func (d *decoder) freeformScalar(f field) *structpb.Value {
	switch f.value.ShortTag() {
	case "!!bool":
		return structpb.NewBoolValue(d.boolean(f))
	case "!!int", "!!float":
		// JSON has no NaN or infinity, so those stay text.
		var number float64
		if err := f.value.Decode(&number); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			return structpb.NewNumberValue(number)
		}
	}
	text := d.text(f)
	if !utf8.ValidString(text) {
		d.errorf(f.value, "%s must be UTF-8 text", f.name)
	}
	return structpb.NewStringValue(text)
}

// visitFreeform counts a free-form value against maxWork, and aborts if it is nested too deeply.
func (d *decoder) visitFreeform(f field, depth int) {
	if depth > maxFreeformDepth {
		d.abort(f.value, "this goes more than %d levels deep; look for an anchor that contains itself", maxFreeformDepth)
	}
	d.work += freeformWork
}
