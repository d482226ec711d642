package wire

import (
	"google.golang.org/protobuf/encoding/protowire"
)

// A field's tag is its number shifted left by three bits, combined with one of these wire types.
const (
	varintType = uint64(protowire.VarintType)
	bytesType  = uint64(protowire.BytesType)
)

// message is a cursor over an encoded message. Its unread bytes are decoder.data[offset:end].
type message struct {
	decoder *Decoder
	// These have 32 bits so that a field fits in registers, which halves the time of decoding.
	offset, end int32
}

// field is one decoded field. A varint field sets varint, and a length-delimited field has its content in message.
type field struct {
	tag    uint64
	varint uint64
	message
}

func (m *message) more() bool   { return m.offset < m.end && m.decoder.err == nil }
func (m *message) text() string { return m.decoder.text[m.offset:m.end] }

// unwrapUint decodes a UInt32Value or UInt64Value. If the wrapper is empty, it returns the previous value, as a
// protobuf merge would.
func (m *message) unwrapUint(value uint64) uint64 {
	for m.more() {
		f := m.next()
		if f.tag == wrapperValue<<3|varintType {
			value = f.varint
		}
	}
	return value
}

// next consumes one field. On malformed input it sets the decoder's error and returns the zero field.
func (m *message) next() field {
	tag, tagSize := protowire.ConsumeVarint(m.decoder.data[m.offset:m.end])
	number, wireType := protowire.DecodeTag(tag)
	if tagSize < 0 || number < protowire.MinValidNumber || number > protowire.MaxValidNumber {
		m.decoder.err = errMalformed
		return field{}
	}
	f := field{tag: tag}
	rest := m.decoder.data[int(m.offset)+tagSize : m.end]
	var content []byte
	var size int
	switch wireType {
	case protowire.VarintType:
		f.varint, size = protowire.ConsumeVarint(rest)
	case protowire.BytesType:
		content, size = protowire.ConsumeBytes(rest)
	default:
		size = protowire.ConsumeFieldValue(number, wireType, rest)
	}
	if size < 0 {
		m.decoder.err = errMalformed
		return field{}
	}
	m.offset += int32(tagSize + size)
	f.message = message{decoder: m.decoder, offset: m.offset - int32(len(content)), end: m.offset}
	return f
}
