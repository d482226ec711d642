// Package wire decodes and encodes the protobuf messages of Envoy's rate limit service.
//
// The generated code cannot be used, because it rejects a string that is not UTF-8. Envoy forwards a client's
// header bytes unchanged, and by default admits a request when the call fails, so a client could avoid its limits
// by sending such bytes.
package wire

import (
	"errors"
	"fmt"
	"math"

	"rls/internal/descriptors"
	"rls/internal/service"
)

// MaxEntries is the most entries that a request may have in all its descriptors together. It is enough for every
// descriptor to reach a rule at the greatest depth.
const MaxEntries = descriptors.MaxDepth * service.MaxDescriptors

var (
	errMalformed = errors.New("the request is not valid protobuf")
	errTooMany   = fmt.Errorf("the request has more than %d descriptors or %d entries", service.MaxDescriptors, MaxEntries)
)

// Decoder decodes RateLimitRequests. It reuses its memory, so each call to Decode overwrites the previous request.
type Decoder struct {
	Request service.Request

	entries []descriptors.Entry // the backing array for the entries of all descriptors
	data    []byte              // the input, during Decode only
	text    string              // a copy of data, of which every string in Request is a substring
	err     error               // stops the decoding once it is set
}

// Decode decodes data into d.Request. It keeps no reference to data, so the caller may reuse it.
func (d *Decoder) Decode(data []byte) error {
	d.Request = service.Request{Descriptors: d.Request.Descriptors[:0]}
	d.entries = d.entries[:0]
	d.data = data
	d.text = string(data)
	d.err = nil

	m := message{decoder: d, end: int32(len(data))}
	for m.more() {
		f := m.next()
		switch f.tag {
		case requestDomain<<3 | bytesType:
			d.Request.Domain = f.text()
		case requestDescriptors<<3 | bytesType:
			d.addDescriptor(f.message)
		case requestHitsAddend<<3 | varintType:
			d.Request.Hits = uint32(f.varint)
		}
	}
	d.data = nil
	return d.err
}

func (d *Decoder) addDescriptor(m message) {
	desc := service.Descriptor{Override: descriptors.Limit{Multiplier: 1}}
	firstEntry := len(d.entries)
	hasMultiplier := false
	for m.more() {
		f := m.next()
		switch f.tag {
		case descriptorEntries<<3 | bytesType:
			d.addEntry(f.message)
		case descriptorLimit<<3 | bytesType:
			desc.HasOverride = true
			mergeOverride(f.message, &desc.Override, &hasMultiplier)
		case descriptorHitsAddend<<3 | bytesType:
			desc.HasHits = true
			desc.Hits = f.unwrapUint(desc.Hits)
		case descriptorIsNegativeHits<<3 | varintType:
			desc.Refund = f.varint != 0
		}
	}
	desc.Entries = d.entries[firstEntry:len(d.entries):len(d.entries)]
	d.Request.Descriptors = append(d.Request.Descriptors, desc)
	if len(d.Request.Descriptors) > service.MaxDescriptors {
		d.err = errTooMany
	}
}

func (d *Decoder) addEntry(m message) {
	var e descriptors.Entry
	for m.more() {
		f := m.next()
		switch f.tag {
		case entryKey<<3 | bytesType:
			e.Key = f.text()
		case entryValue<<3 | bytesType:
			e.Value = f.text()
		}
	}
	d.entries = append(d.entries, e)
	if len(d.entries) > MaxEntries {
		d.err = errTooMany
	}
}

// mergeOverride merges a RateLimitOverride into limit, because protobuf merges a message field that
// occurs twice. hasMultiplier records whether any occurrence so far had a unit_multiplier.
func mergeOverride(m message, limit *descriptors.Limit, hasMultiplier *bool) {
	for m.more() {
		f := m.next()
		switch f.tag {
		case overrideRequestsPerUnit<<3 | varintType:
			limit.Count = uint64(uint32(f.varint))
		case overrideUnit<<3 | varintType:
			limit.Unit = descriptors.Unit(min(uint32(f.varint), math.MaxUint8))
		case overrideUnitMultiplier<<3 | bytesType:
			if !*hasMultiplier {
				// The default of 1 applies only if the field is absent. An empty wrapper means 0.
				limit.Multiplier = 0
				*hasMultiplier = true
			}
			limit.Multiplier = uint32(f.unwrapUint(uint64(limit.Multiplier)))
		}
	}
}
