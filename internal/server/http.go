package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"rls/internal/access"
	"rls/internal/service"
	"rls/internal/telemetry"
	"rls/internal/wire"
)

// ServeJSON serves /json and /healthcheck. It returns at once.
func (s *Server) ServeJSON(port *Port) {
	policy := access.Policy{Token: s.opts.Token, AdminToken: s.opts.AdminToken, Loopback: port.Loopback()}
	mux := http.NewServeMux()
	mux.Handle("/json", policy.Guard(s.traced(jsonHandler{Server: s, policy: policy, bodies: newBodyBudget()})))
	mux.HandleFunc("/healthcheck", func(w http.ResponseWriter, _ *http.Request) {
		if !s.healthy() {
			w.WriteHeader(http.StatusInternalServerError) // as envoyproxy/ratelimit does
			return
		}
		fmt.Fprint(w, "OK")
	})
	s.ServeHandler(port, mux)
}

// traced adds a span. The stock middleware is not used, because it would put the client's address in it.
func (s *Server) traced(next http.Handler) http.Handler {
	if s.opts.Tracing == nil {
		return next
	}
	tracer, propagator := s.opts.Tracing.Tracer("rls"), telemetry.Propagator()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, span := tracer.Start(propagator.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), "/json", trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// jsonHandler goes through protobuf both ways, so that /json and gRPC cannot come to differ.
type jsonHandler struct {
	*Server
	policy access.Policy
	bodies bodyBudget
}

var errRefund = errors.New("a refund over /json needs the admin token; if the service has none, it needs --token or a loopback address")

func (h jsonHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	x := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	body, err := h.answer(w, r, x)
	h.opts.Metrics.ObserveCall(time.Since(start))
	if err != nil {
		http.Error(w, err.Error(), httpStatus(err))
		return
	}
	for _, header := range x.answer.Headers {
		w.Header()[header.Name] = append(w.Header()[header.Name], header.Value)
	}
	delete(w.Header(), "content-type") // a deny_response's type describes its body, which /json puts in rawBody
	w.Header().Set("Content-Type", "application/json")
	if x.answer.OverLimit {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, err = w.Write(body)
	if x.answer.HoldsSlot && (err != nil || r.Context().Err() != nil) {
		h.opts.Service.Undelivered(x.answer.ReleaseToken)
	}
}

func (h jsonHandler) answer(w http.ResponseWriter, r *http.Request, x *exchange) ([]byte, error) {
	body, release, err := h.bodies.read(w, r)
	defer release()
	if errors.Is(err, errTooManyLargeBodies) {
		h.opts.Metrics.ServiceErrors.Add(1)
		return nil, err
	}
	x.readErr = err
	if err == nil {
		x.readErr = decodeJSON(body, x)
	}
	isRefund := func(d service.Descriptor) bool { return d.Refund }
	if x.readErr == nil && slices.ContainsFunc(x.Request.Descriptors, isRefund) && !h.policy.IsOperator(r) {
		return nil, errRefund
	}
	if err := h.decide(r.Context(), x); err != nil {
		return nil, err
	}
	var response rlsv3.RateLimitResponse
	if err := proto.Unmarshal(x.buffer, &response); err != nil {
		return nil, err
	}
	text, err := protojson.Marshal(&response)
	if err != nil {
		return nil, err
	}
	compact := bytes.NewBuffer(x.buffer[:0]) // protojson scatters spaces on purpose
	err = json.Compact(compact, text)
	compact.WriteByte('\n')
	x.buffer = compact.Bytes()
	return x.buffer, err
}

// maxJSONObjects allows each descriptor its entries, and a few objects for itself and its limit.
const maxJSONObjects = wire.MaxEntries + 8*service.MaxDescriptors

func decodeJSON(text []byte, x *exchange) (err error) {
	// protojson builds every message before they can be counted.
	if bytes.Count(text, []byte("{")) > maxJSONObjects && tooManyObjects(text) {
		return fmt.Errorf("there are more than %d descriptors, or they are too deep", service.MaxDescriptors)
	}
	var request rlsv3.RateLimitRequest
	if err := protojson.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &request); err != nil {
		return err
	}
	if x.buffer, err = (proto.MarshalOptions{}).MarshalAppend(x.buffer[:0], &request); err != nil {
		return err
	}
	return x.Decode(x.buffer)
}

// tooManyObjects counts the objects exactly, leaving out braces inside strings.
func tooManyObjects(text []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for objects := 0; objects <= maxJSONObjects; {
		token, err := decoder.Token()
		if err != nil {
			return false
		} else if token == json.Delim('{') {
			objects++
		}
	}
	return true
}

func httpStatus(err error) int {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge
	}
	switch {
	case errors.Is(err, service.ErrBadRequest):
		return http.StatusBadRequest
	case errors.Is(err, errRefund):
		return http.StatusForbidden
	case errors.Is(err, errPanic):
		return http.StatusInternalServerError
	}
	return http.StatusServiceUnavailable
}
