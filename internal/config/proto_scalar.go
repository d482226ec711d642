package config

import (
	"encoding/base64"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"gopkg.in/yaml.v3"

	"rls/internal/suggest"
)

var (
	integerLiteral  = regexp.MustCompile(`^[-+]?(\d+|0[xX][[:xdigit:]]+)$`)
	durationLiteral = regexp.MustCompile(`^-?\d+(\.\d+)?s$`)
)

// shortForm decodes a well-known type that is written as a scalar. It returns false if m has no such form.
func (r *ProtoReader) shortForm(v *Value, m protoreflect.Message) bool {
	switch m.Descriptor().ParentFile().Path() {
	case "google/protobuf/wrappers.proto":
		fd := m.Descriptor().Fields().ByName("value")
		m.Set(fd, r.scalar(v, fd))
	case "google/protobuf/duration.proto":
		if !durationLiteral.MatchString(v.text) {
			r.errorAt(v.At, "%s must be a number of seconds, such as 0.5s, not %s", v.Name, v.describe())
		}
		// A duration of more than 292 years does not parse, and is read as zero.
		duration, _ := time.ParseDuration(v.text)
		proto.Merge(m.Interface(), durationpb.New(duration))
	case "google/protobuf/timestamp.proto", "google/protobuf/field_mask.proto":
		// No caller reads these.
	default:
		return false
	}
	return true
}

// scalar returns the value of a field that is not a message. After a mistake it returns a zero value.
func (r *ProtoReader) scalar(v *Value, fd protoreflect.FieldDescriptor) protoreflect.Value {
	value, expected, ok := parseScalar(v.text, fd)
	switch {
	case fd.Enum() != nil && !ok:
		r.warnAt(v.At, r.unknownField, "%s has no value %s, so it was not checked%s", v.Name, v.describe(), suggest.Hint(v.text, enumNames(fd.Enum())))
	case !ok || v.kind != yaml.ScalarNode:
		r.errorAt(v.At, "%s must be %s, not %s", v.Name, expected, v.describe())
	case fd.Kind() == protoreflect.StringKind && !v.isText():
		r.errorAt(v.At, "%s must be text, but Envoy reads %s as a number or a boolean; put it in quotes", v.Name, v.text)
	}
	return value
}

// parseScalar also returns a description of what the field takes.
func parseScalar(text string, fd protoreflect.FieldDescriptor) (value protoreflect.Value, expected string, ok bool) {
	const wholeNumber = "a whole number that fits the field"
	switch fd.Kind() {
	case protoreflect.BoolKind:
		b, ok := parseBool(text)
		return protoreflect.ValueOfBool(b), "true or false", ok
	case protoreflect.EnumKind:
		number, ok := parseEnum(text, fd.Enum())
		return protoreflect.ValueOfEnum(number), "a name", ok
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		n, err := strconv.ParseInt(plainInteger(text), 0, 32)
		return protoreflect.ValueOfInt32(int32(n)), wholeNumber, err == nil
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		n, err := strconv.ParseInt(plainInteger(text), 0, 64)
		return protoreflect.ValueOfInt64(n), wholeNumber, err == nil
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		n, err := strconv.ParseUint(plainInteger(text), 0, 32)
		return protoreflect.ValueOfUint32(uint32(n)), wholeNumber, err == nil
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		n, err := strconv.ParseUint(plainInteger(text), 0, 64)
		return protoreflect.ValueOfUint64(n), wholeNumber, err == nil
	case protoreflect.FloatKind:
		f, err := strconv.ParseFloat(text, 32)
		return protoreflect.ValueOfFloat32(float32(f)), "a number", err == nil
	case protoreflect.DoubleKind:
		f, err := strconv.ParseFloat(text, 64)
		return protoreflect.ValueOfFloat64(f), "a number", err == nil
	case protoreflect.BytesKind:
		// Text that is not base64 is no mistake, because tools redact secrets in a config dump.
		data, _ := base64.StdEncoding.DecodeString(text)
		return protoreflect.ValueOfBytes(data), "text", true
	}
	return protoreflect.ValueOfString(text), "text", true
}

// plainInteger rewrites a whole number such as +1, 1.0 or 1e3 in the form that strconv's integer parsers take.
func plainInteger(text string) string {
	if integerLiteral.MatchString(text) {
		return strings.TrimPrefix(text, "+")
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || f != math.Trunc(f) {
		return ""
	}
	return strconv.FormatFloat(f, 'f', 0, 64)
}

func parseEnum(text string, enum protoreflect.EnumDescriptor) (protoreflect.EnumNumber, bool) {
	for i := range enum.Values().Len() {
		if value := enum.Values().Get(i); strings.EqualFold(string(value.Name()), text) {
			return value.Number(), true
		}
	}
	n, err := strconv.ParseInt(text, 10, 32)
	return protoreflect.EnumNumber(n), err == nil
}

func enumNames(enum protoreflect.EnumDescriptor) []string {
	names := make([]string, enum.Values().Len())
	for i := range names {
		names[i] = string(enum.Values().Get(i).Name())
	}
	return names
}

func (v *Value) isText() bool {
	_, ok := v.freeform().GetKind().(*structpb.Value_StringValue)
	return ok
}

// freeform converts v as Envoy converts YAML that has no schema. A scalar is text unless it has no quotes and is a
// boolean or a 32-bit integer.
func (v *Value) freeform() *structpb.Value {
	switch {
	case v.kind == yaml.MappingNode:
		mapping := &structpb.Struct{Fields: make(map[string]*structpb.Value, len(v.parts))}
		for _, part := range v.parts {
			mapping.Fields[part.Name] = part.freeform()
		}
		return structpb.NewStructValue(mapping)
	case v.kind == yaml.SequenceNode:
		list := new(structpb.ListValue)
		for _, part := range v.parts {
			list.Values = append(list.Values, part.freeform())
		}
		return structpb.NewListValue(list)
	case v.style != 0:
		return structpb.NewStringValue(v.text)
	}
	if b, ok := parseBool(v.text); ok {
		return structpb.NewBoolValue(b)
	}
	if integerLiteral.MatchString(v.text) {
		if n, err := strconv.ParseInt(v.text, 0, 32); err == nil {
			return structpb.NewNumberValue(float64(n))
		}
	}
	return structpb.NewStringValue(v.text)
}
