package service

import (
	"fmt"
	"maps"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
)

// metadata is the dynamic metadata of envoyproxy/ratelimit: the request, and the merged metadata
// of the rules that had room.
func (d *decision) metadata() *structpb.Struct {
	list := make([]*structpb.Value, len(d.req.Descriptors))
	for i := range d.req.Descriptors {
		list[i] = describe(&d.req.Descriptors[i])
	}
	fields := map[string]*structpb.Value{
		"domain":      textValue(d.req.Domain),
		"descriptors": structpb.NewListValue(&structpb.ListValue{Values: list}),
	}
	if d.req.Hits != 0 {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(d.req.Hits))
	}

	var merged *structpb.Struct
	for _, t := range d.targets {
		if t.rule != nil && !t.secondary && !t.status.Over {
			merged = merge(merged, t.rule.Metadata)
		}
	}
	if len(merged.GetFields()) > 0 {
		fields["metadata"] = structpb.NewStructValue(merged)
	}
	return &structpb.Struct{Fields: fields}
}

func describe(desc *Descriptor) *structpb.Value {
	var entries []*structpb.Value
	for _, e := range withoutFacts(desc.Entries) {
		entries = append(entries, textValue(e.Key+"="+e.Value))
	}
	fields := map[string]*structpb.Value{"entries": structpb.NewListValue(&structpb.ListValue{Values: entries})}
	if desc.HasOverride && desc.Override.Valid() {
		fields["limit"] = textValue(fmt.Sprintf("requests_per_unit:%d unit:%s", desc.Override.Count, strings.ToUpper(desc.Override.Unit.String())))
	}
	if desc.HasHits {
		fields["hitsAddend"] = structpb.NewNumberValue(float64(desc.Hits))
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: fields})
}

// textValue replaces bytes that are not UTF-8, for which Envoy would throw the whole answer away.
func textValue(text string) *structpb.Value {
	return structpb.NewStringValue(strings.ToValidUTF8(text, "\uFFFD"))
}

// merge changes neither argument. Where both have a field, mappings are merged, and otherwise the first wins.
func merge(first, second *structpb.Struct) *structpb.Struct {
	if len(second.GetFields()) == 0 {
		return first
	}
	fields := maps.Clone(second.GetFields())
	for name, value := range first.GetFields() {
		if a, b := value.GetStructValue(), fields[name].GetStructValue(); a != nil && b != nil {
			value = structpb.NewStructValue(merge(a, b))
		}
		fields[name] = value
	}
	return &structpb.Struct{Fields: fields}
}
