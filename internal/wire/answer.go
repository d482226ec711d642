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

// AppendAnswer appends a RateLimitResponse. Counts that pass the protocol's 32 bits saturate.
func AppendAnswer(to []byte, a *service.Answer) ([]byte, error) {
	w := writer{to}
	w.code(1, a.OverLimit)
	for i := range a.Statuses {
		w.status(&a.Statuses[i])
	}
	for _, h := range a.Headers {
		header := w.open(3)
		w.text(1, h.Name)
		w.text(2, h.Value)
		w.close(header)
	}
	w.bytes(5, a.Body)
	if a.DeniedBy == "" && a.ShadowDeniedBy == "" && a.ReleaseToken == "" && a.Metadata == nil {
		return w.b, nil
	}

	metadata := w.open(6)
	w.structField("denied_by", a.DeniedBy)
	w.structField("shadow_denied_by", a.ShadowDeniedBy)
	w.structField(service.ReleaseTokenKey, a.ReleaseToken)
	var err error
	if a.Metadata != nil {
		w.b, err = proto.MarshalOptions{}.MarshalAppend(w.b, a.Metadata)
	}
	w.close(metadata)
	return w.b, err
}

type writer struct{ b []byte }

func (w *writer) status(s *service.Status) {
	status := w.open(2)
	w.code(1, s.Over)
	if s.Limit != nil {
		limit := w.open(2)
		w.number(1, min(s.Limit.Count, math.MaxUint32))
		// Envoy prints a window from the unit alone, so one that is no whole unit goes out as UNKNOWN.
		w.number(2, uint64(s.Limit.WholeUnit()))
		w.text(3, s.Limit.Name)
		w.close(limit)
	}
	w.number(3, min(s.Remaining, math.MaxUint32))
	if s.Limit != nil {
		reset := w.open(4)
		w.number(1, s.Reset)
		w.close(reset)
	}
	w.close(status)
}

func (w *writer) structField(name, value string) {
	if value == "" {
		return
	}
	entry := w.open(1)
	w.text(1, name)
	kind := w.open(2)
	w.text(3, value)
	w.close(kind)
	w.close(entry)
}

func (w *writer) code(field protowire.Number, over bool) {
	code := rlsv3.RateLimitResponse_OK
	if over {
		code = rlsv3.RateLimitResponse_OVER_LIMIT
	}
	w.number(field, uint64(code))
}

func (w *writer) number(field protowire.Number, n uint64) {
	if n != 0 {
		w.b = protowire.AppendVarint(protowire.AppendTag(w.b, field, protowire.VarintType), n)
	}
}

// text writes a string field. Envoy throws away a whole answer in which one is not UTF-8.
func (w *writer) text(field protowire.Number, s string) {
	w.bytes(field, strings.ToValidUTF8(s, "\uFFFD"))
}

func (w *writer) bytes(field protowire.Number, s string) {
	if s != "" {
		w.b = protowire.AppendString(protowire.AppendTag(w.b, field, protowire.BytesType), s)
	}
}

// open starts a nested message, with one byte set aside for its length.
func (w *writer) open(field protowire.Number) (start int) {
	w.b = append(protowire.AppendTag(w.b, field, protowire.BytesType), 0)
	return len(w.b)
}

func (w *writer) close(start int) {
	size := uint64(len(w.b) - start)
	if size < 0x80 {
		w.b[start-1] = byte(size)
		return
	}
	w.b = slices.Replace(w.b, start-1, start, protowire.AppendVarint(nil, size)...)
}
