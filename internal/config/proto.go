package config

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// ProtoReader decodes documents into protobuf messages, and remembers where each message was written.
//
// It accepts what Envoy accepts, which is more than protojson does: one value in place of a list, enum names in any
// case, booleans and numbers in quotes, and a duration or a wrapper written as a mapping.
type ProtoReader struct {
	report
	unknownField Code
	types        map[protoreflect.FullName]protoreflect.MessageType
	written      map[proto.Message]*Value
	unpacked     map[*anypb.Any]proto.Message
}

// NewProtoReader returns a reader that decodes the content of an Any only if it has one of these types. It reports an
// unknown field as a warning with the given code.
func NewProtoReader(unknownField Code, types ...proto.Message) *ProtoReader {
	r := &ProtoReader{
		unknownField: unknownField,
		types:        map[protoreflect.FullName]protoreflect.MessageType{},
		written:      map[proto.Message]*Value{},
		unpacked:     map[*anypb.Any]proto.Message{},
	}
	for _, m := range types {
		r.types[proto.MessageName(m)] = m.ProtoReflect().Type()
	}
	return r
}

// Decode fills m from v. After a mistake it continues, so that Problems has them all.
func (r *ProtoReader) Decode(v *Value, m proto.Message) {
	if v != nil {
		r.message(v, m.ProtoReflect())
	}
}

// Problems returns the problems of all that has been decoded.
func (r *ProtoReader) Problems() Problems { return r.sorted() }

// Unpack returns the message in a decoded Any, or nil if the reader was not given its type.
func (r *ProtoReader) Unpack(packed *anypb.Any) proto.Message { return r.unpacked[packed] }

// At returns the position of a decoded message.
func (r *ProtoReader) At(m proto.Message) descriptors.Position {
	if v := r.written[m]; v != nil {
		return v.At
	}
	return descriptors.Position{}
}

// FieldAt returns the position of a field's value, or of the message if the field was not written.
func (r *ProtoReader) FieldAt(m proto.Message, name string) descriptors.Position {
	if v := r.written[m].Get(name); v != nil {
		return v.At
	}
	return r.At(m)
}

func (r *ProtoReader) message(v *Value, m protoreflect.Message) {
	r.written[m.Interface()] = v
	if free, ok := m.Interface().(*structpb.Value); ok {
		free.Kind = v.freeform().GetKind()
		return
	}
	if v.kind == yaml.ScalarNode && r.shortForm(v, m) {
		return
	}
	if !r.isMapping(v) {
		return
	}
	switch known := m.Interface().(type) {
	case *anypb.Any:
		r.pack(v, known)
	case *structpb.Struct:
		known.Fields = v.freeform().GetStructValue().GetFields()
	default:
		for _, part := range v.parts {
			r.field(part, m)
		}
	}
}

func (r *ProtoReader) isMapping(v *Value) bool {
	if v.kind != yaml.MappingNode {
		r.errorAt(v.At, "%s must be a mapping of name: value pairs, not %s", v.Name, v.describe())
	}
	return v.kind == yaml.MappingNode
}

// pack decodes an Any. A TypedStruct is replaced by the message that it holds.
func (r *ProtoReader) pack(v *Value, packed *anypb.Any) {
	content := v
	packed.TypeUrl = v.Get("@type").Text()
	if strings.HasSuffix(packed.TypeUrl, ".TypedStruct") {
		content = v.Get("value")
		packed.TypeUrl = v.Get("type_url").Text()
	}
	if packed.TypeUrl == "" && len(v.parts) > 0 {
		r.errorAt(v.At, `%s does not name its type; add "@type"`, v.Name)
	}
	messageType, wanted := r.types[packed.MessageName()]
	if !wanted {
		return
	}
	m := messageType.New().Interface()
	r.written[m] = v
	r.Decode(content, m)
	r.unpacked[packed] = m
	// With the bytes in place, messages that hold an Any can be compared. Marshal fails only on text that is not
	// UTF-8, which the parser has already refused.
	packed.Value, _ = proto.MarshalOptions{Deterministic: true}.Marshal(m)
}

func (r *ProtoReader) field(v *Value, m protoreflect.Message) {
	all := m.Descriptor().Fields()
	fd := all.ByTextName(v.Name)
	if fd == nil {
		fd = all.ByJSONName(v.Name)
	}
	if fd == nil {
		r.reportUnknown(v, m.Descriptor())
		return
	}
	if oneof := fd.ContainingOneof(); oneof != nil {
		if other := m.WhichOneof(oneof); other != nil && other != fd {
			r.errorAt(v.nameAt, `%s cannot be given together with %s; remove one, or in a list start each with "- "`, v.Name, other.Name())
			return
		}
	}

	switch {
	case fd.IsMap():
		r.mapEntries(v, fd, m.Mutable(fd).Map())
	case fd.IsList():
		r.listItems(v, fd, m.Mutable(fd).List())
	case fd.Message() != nil:
		r.message(v, m.Mutable(fd).Message())
	default:
		m.Set(fd, r.scalar(v, fd))
	}
}

func (r *ProtoReader) reportUnknown(v *Value, message protoreflect.MessageDescriptor) {
	if v.Name == "@type" || r.warningCount > maxProblems {
		return
	}
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = message.Fields().Get(i).TextName()
	}
	hint := "check its indent, unless it is from a later version of Envoy"
	if meant, ok := suggest.Closest(v.Name, names); ok {
		hint = "did you mean " + meant + "?"
	}
	r.warnAt(v.nameAt, r.unknownField, "%s has no field %s, so it was not checked; %s", message.Name(), suggest.Quote(v.Name), hint)
}

// listItems appends v to a list. If v is itself a list, at any depth, it appends the items.
func (r *ProtoReader) listItems(v *Value, fd protoreflect.FieldDescriptor, list protoreflect.List) {
	switch {
	case v.kind == yaml.SequenceNode:
		for _, item := range v.parts {
			r.listItems(item, fd, list)
		}
	case fd.Message() != nil:
		r.message(v, list.AppendMutable().Message())
	default:
		list.Append(r.scalar(v, fd))
	}
}

func (r *ProtoReader) mapEntries(v *Value, fd protoreflect.FieldDescriptor, entries protoreflect.Map) {
	if !r.isMapping(v) {
		return
	}
	for _, part := range v.parts {
		name := &Value{At: part.nameAt, Name: v.Name, kind: yaml.ScalarNode, style: yaml.DoubleQuotedStyle, text: part.Name}
		key := r.scalar(name, fd.MapKey()).MapKey()
		if fd.MapValue().Message() != nil {
			r.message(part, entries.Mutable(key).Message())
		} else {
			entries.Set(key, r.scalar(part, fd.MapValue()))
		}
	}
}
