// Package wire reads and writes the protobuf of Envoy's rate limit service.
//
// The generated code cannot: it fails on a value that is not UTF-8, Envoy sends a client's header
// bytes as they came, and by default it lets a request through when the call fails.
package wire

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"rls/internal/descriptors"
	"rls/internal/service"
)

// maxEntries is enough for the deepest rule in each descriptor.
const maxEntries = 32 * service.MaxDescriptors

var (
	errMalformed = errors.New("the request is not valid protobuf")
	errTooMany   = fmt.Errorf("the request has more than %d descriptors or %d entries", service.MaxDescriptors, maxEntries)
)

// Decoder reads RateLimitRequests. Each one overwrites the last.
type Decoder struct {
	Request service.Request

	entries []descriptors.Entry
	data    []byte
	text    string // a copy of data, of which every string in Request is a piece
	err     error
}

// Decode sets d.Request, and keeps no hold on data.
func (d *Decoder) Decode(data []byte) error {
	d.Request = service.Request{Descriptors: d.Request.Descriptors[:0]}
	d.entries, d.data, d.text, d.err = d.entries[:0], data, string(data), nil
	for m := (message{d, 0, len(data)}); m.more(); {
		switch f := m.next(); f.tag {
		case 1<<3 | bytesType:
			d.Request.Domain = f.text()
		case 2<<3 | bytesType:
			d.descriptor(f.message)
		case 3<<3 | varintType:
			d.Request.Hits = uint32(f.number)
		}
	}
	d.data = nil
	return d.err
}

func (d *Decoder) descriptor(m message) {
	desc := service.Descriptor{Override: descriptors.Limit{Multiplier: 1}}
	first, hasMultiplier := len(d.entries), false
	for m.more() {
		switch f := m.next(); f.tag {
		case 1<<3 | bytesType:
			d.entry(f.message)
		case 2<<3 | bytesType:
			desc.HasOverride = true
			override(f.message, &desc.Override, &hasMultiplier)
		case 3<<3 | bytesType:
			desc.HasHits, desc.Hits = true, f.wrapped(desc.Hits)
		case 4<<3 | varintType:
			desc.Refund = f.number != 0
		}
	}
	desc.Entries = d.entries[first:len(d.entries):len(d.entries)]
	if d.Request.Descriptors = append(d.Request.Descriptors, desc); len(d.Request.Descriptors) > service.MaxDescriptors {
		d.err = errTooMany
	}
}

func (d *Decoder) entry(m message) {
	var e descriptors.Entry
	for m.more() {
		switch f := m.next(); f.tag {
		case 1<<3 | bytesType:
			e.Key = f.text()
		case 2<<3 | bytesType:
			e.Value = f.text()
		}
	}
	if d.entries = append(d.entries, e); len(d.entries) > maxEntries {
		d.err = errTooMany
	}
}

// override merges into limit, as protobuf does with a message that is given twice.
func override(m message, limit *descriptors.Limit, hasMultiplier *bool) {
	for m.more() {
		switch f := m.next(); f.tag {
		case 1<<3 | varintType:
			limit.Count = uint64(uint32(f.number))
		case 2<<3 | varintType:
			limit.Unit = descriptors.Unit(min(uint32(f.number), math.MaxUint8))
		case 3<<3 | bytesType:
			if !*hasMultiplier {
				limit.Multiplier, *hasMultiplier = 0, true
			}
			limit.Multiplier = uint32(f.wrapped(uint64(limit.Multiplier)))
		}
	}
}

const (
	varintType = uint64(protowire.VarintType)
	bytesType  = uint64(protowire.BytesType)
)

// message is a stretch of the decoder's data that has not been read yet.
type message struct {
	d       *Decoder
	at, end int
}

// field is a tag, and the number or the bytes that follow it.
type field struct {
	tag    uint64
	number uint64
	message
}

func (m *message) more() bool   { return m.at < m.end && m.d.err == nil }
func (m *message) text() string { return m.d.text[m.at:m.end] }

// wrapped reads a UInt32Value or UInt64Value that is merged into value.
func (m *message) wrapped(value uint64) uint64 {
	for m.more() {
		if f := m.next(); f.tag == 1<<3|varintType {
			value = f.number
		}
	}
	return value
}

func (m *message) next() field {
	tag, tagSize := protowire.ConsumeVarint(m.d.data[m.at:m.end])
	number, kind := protowire.DecodeTag(tag)
	if tagSize < 0 || number < protowire.MinValidNumber || number > protowire.MaxValidNumber {
		m.d.err = errMalformed
		return field{}
	}
	f, rest := field{tag: tag}, m.d.data[m.at+tagSize:m.end]
	var content []byte
	var size int
	switch kind {
	case protowire.VarintType:
		f.number, size = protowire.ConsumeVarint(rest)
	case protowire.BytesType:
		content, size = protowire.ConsumeBytes(rest)
	default:
		size = protowire.ConsumeFieldValue(number, kind, rest)
	}
	if size < 0 {
		m.d.err = errMalformed
		return field{}
	}
	m.at += tagSize + size
	f.message = message{m.d, m.at - len(content), m.at}
	return f
}
