package wire

import (
	"math"
	"slices"
	"strings"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"rls/internal/service"
)

// AppendAnswer encodes an answer as a RateLimitResponse and appends it to buffer. A count that does not fit the
// protocol's 32 bits is sent as the largest value that does.
func AppendAnswer(buffer []byte, a *service.Answer) ([]byte, error) {
	w := writer{buffer: buffer}
	w.code(responseOverallCode, a.OverLimit)
	for i := range a.Statuses {
		w.status(&a.Statuses[i])
	}
	for _, h := range a.Headers {
		header := w.beginMessage(responseHeadersToAdd)
		w.text(headerKey, h.Name)
		w.text(headerValue, h.Value)
		w.endMessage(header)
	}
	w.bytes(responseRawBody, a.Body)
	if a.DeniedBy == "" && a.ShadowDeniedBy == "" && a.ReleaseToken == "" && a.Metadata == nil && !a.Degraded {
		return w.buffer, nil
	}

	metadata := w.beginMessage(responseDynamicMetadata)
	w.structField("denied_by", a.DeniedBy)
	w.structField("shadow_denied_by", a.ShadowDeniedBy)
	w.structField(a.TokenName(), a.ReleaseToken)
	w.structFlag("degraded", a.Degraded)
	var err error
	if a.Metadata != nil {
		w.buffer, err = proto.MarshalOptions{}.MarshalAppend(w.buffer, a.Metadata)
	}
	w.endMessage(metadata)
	return w.buffer, err
}

// writer appends protobuf fields to a buffer. As in proto3, it omits zero numbers and empty strings.
type writer struct{ buffer []byte }

func (w *writer) status(s *service.Status) {
	status := w.beginMessage(responseStatuses)
	w.code(statusCode, s.Over)
	if s.Limit != nil {
		limit := w.beginMessage(statusCurrentLimit)
		w.varint(limitRequestsPerUnit, min(s.Limit.Count, math.MaxUint32))
		// Envoy derives the window that it shows from the unit alone, so a window that is not exactly one unit
		// long is sent as UNKNOWN.
		w.varint(limitUnit, uint64(s.Limit.WholeUnit()))
		w.text(limitName, s.Limit.Name)
		w.endMessage(limit)
	}
	w.varint(statusLimitRemaining, min(s.Remaining, math.MaxUint32))
	if s.Limit != nil {
		reset := w.beginMessage(statusDurationUntilReset)
		w.varint(durationSeconds, s.Reset)
		w.endMessage(reset)
	}
	w.endMessage(status)
}

// structField writes one string field of a protobuf Struct, unless the value is empty.
func (w *writer) structField(name, value string) {
	if value == "" {
		return
	}
	entry := w.beginMessage(structFields)
	w.text(structEntryKey, name)
	wrapper := w.beginMessage(structEntryValue)
	w.text(valueString, value)
	w.endMessage(wrapper)
	w.endMessage(entry)
}

// structFlag writes one boolean field of a protobuf Struct, if it is true.
func (w *writer) structFlag(name string, value bool) {
	if !value {
		return
	}
	entry := w.beginMessage(structFields)
	w.text(structEntryKey, name)
	wrapper := w.beginMessage(structEntryValue)
	w.varint(valueBool, 1)
	w.endMessage(wrapper)
	w.endMessage(entry)
}

func (w *writer) code(field protowire.Number, over bool) {
	code := rlsv3.RateLimitResponse_OK
	if over {
		code = rlsv3.RateLimitResponse_OVER_LIMIT
	}
	w.varint(field, uint64(code))
}

func (w *writer) varint(field protowire.Number, n uint64) {
	if n != 0 {
		w.buffer = protowire.AppendTag(w.buffer, field, protowire.VarintType)
		w.buffer = protowire.AppendVarint(w.buffer, n)
	}
}

// text writes a string field and replaces invalid UTF-8, because Envoy discards the whole response if any string
// in it is invalid.
func (w *writer) text(field protowire.Number, s string) {
	w.bytes(field, strings.ToValidUTF8(s, "\uFFFD"))
}

func (w *writer) bytes(field protowire.Number, s string) {
	if s != "" {
		w.buffer = protowire.AppendTag(w.buffer, field, protowire.BytesType)
		w.buffer = protowire.AppendString(w.buffer, s)
	}
}

// beginMessage starts a nested message and reserves one byte for its length. It returns the offset to pass to
// endMessage.
func (w *writer) beginMessage(field protowire.Number) (start int) {
	w.buffer = protowire.AppendTag(w.buffer, field, protowire.BytesType)
	w.buffer = append(w.buffer, 0)
	return len(w.buffer)
}

// endMessage fills in the length of a nested message. It moves the content if the length needs more than the
// reserved byte.
func (w *writer) endMessage(start int) {
	size := uint64(len(w.buffer) - start)
	if size < 0x80 {
		w.buffer[start-1] = byte(size)
		return
	}
	w.buffer = slices.Replace(w.buffer, start-1, start, protowire.AppendVarint(nil, size)...)
}
