package config

import (
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"
	"gopkg.in/yaml.v3"
)

func (r *reader) metadata(f field) *structpb.Struct {
	if !f.present() {
		return nil
	}
	return r.freeMapping(f.value, f.name, 0)
}

func (r *reader) freeMapping(n *yaml.Node, what string, depth int) *structpb.Struct {
	fs, _ := r.mapping(n, what)
	s := &structpb.Struct{Fields: make(map[string]*structpb.Value, len(fs))}
	for _, f := range fs {
		s.Fields[f.name] = r.freeValue(f, depth+1)
	}
	return s
}

// freeValue reads data that has no shape of its own.
func (r *reader) freeValue(f field, depth int) *structpb.Value {
	if r.tooDeep(f, depth) || !f.present() {
		return structpb.NewNullValue()
	}

	switch f.value.Kind {
	case yaml.MappingNode:
		return structpb.NewStructValue(r.freeMapping(f.value, f.name, depth))
	case yaml.SequenceNode:
		list := new(structpb.ListValue)
		for _, item := range r.items(f) {
			list.Values = append(list.Values, r.freeValue(item, depth+1))
		}
		return structpb.NewListValue(list)
	default:
	}
	var number float64
	switch tag := f.value.ShortTag(); {
	case tag == "!!bool":
		return structpb.NewBoolValue(r.flag(f))
	case (tag == "!!int" || tag == "!!float") && f.value.Decode(&number) == nil && !math.IsNaN(number) && !math.IsInf(number, 0):
		return structpb.NewNumberValue(number)
	}
	text := r.text(f)
	if !utf8.ValidString(text) {
		r.errorf(f.value, "%s must be UTF-8 text", f.name)
	}
	return structpb.NewStringValue(text)
}

// tooDeep guards the reading of data that has no shape of its own.
func (r *reader) tooDeep(f field, depth int) bool {
	const maxFreeDepth = 4 * maxDepth
	if depth > maxFreeDepth {
		r.giveUp(f.value, "this goes more than %d levels deep; look for an anchor that contains itself", maxFreeDepth)
	}
	r.work += 4 // such a value is kept, and takes several times the memory of a field
	return r.gaveUp
}
