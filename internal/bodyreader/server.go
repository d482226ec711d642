// Package bodyreader is an Envoy external processor (ext_proc) that copies fields of a request's body into dynamic
// metadata, where rate limit actions can use them. It never changes the request. If different parsers might read a
// field differently, it reports the field as unreadable instead of guessing.
//
// Envoy opens one stream for each request. Its gRPC metadata either lists the fields, or names a domain whose routes
// say which fields a request needs. The reader answers the headers, then the body if it needs one, and ends the
// stream. It runs before any rate limit has been checked, so it has bounds of its own: see waits and throttle.
package bodyreader

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"time"

	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"golang.org/x/time/rate"

	"rls/internal/descriptors"
	"rls/internal/telemetry"
)

const (
	// FieldsMetadata is the gRPC metadata key under which a route lists the fields that it wants.
	FieldsMetadata = "rls-fields"
	// Namespace is the namespace of Envoy's dynamic metadata that receives the fields.
	Namespace = "rls"
	// GatePrefix starts the key under which the reader writes "true" for a listed field that the body has.
	GatePrefix = "has_"
)

// Options configure a Server. All are optional.
type Options struct {
	// Tree returns the limits in force, or nil.
	Tree    func() *descriptors.Tree
	Metrics *telemetry.BodyReader
	Log     *slog.Logger
	// OnUntrustedHop is called for a request that came through a proxy which Envoy does not trust, or that claims so.
	OnUntrustedHop func()
}

// Server implements Envoy's ext_proc service. Make one with New.
type Server struct {
	extproc.UnimplementedExternalProcessorServer
	opts         Options
	listedWaits  *waits
	routedWaits  *waits
	throttle     *throttle
	badFieldsLog *rate.Sometimes
}

// New returns a Server whose streams share one set of bounds.
func New(opts Options) Server {
	if opts.Tree == nil {
		opts.Tree = func() *descriptors.Tree { return nil }
	}
	opts.Metrics = cmp.Or(opts.Metrics, new(telemetry.BodyReader))
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	for _, r := range refusals {
		opts.Metrics.AddRefused(r.reason, 0)
	}
	return Server{
		opts:         opts,
		listedWaits:  newWaits(maxWaits, maxWaitsPerClient),
		routedWaits:  newWaits(maxRoutedWaits, maxRoutedWaitsPerClient),
		throttle:     newThrottle(),
		badFieldsLog: &rate.Sometimes{Interval: time.Minute},
	}
}

// Process handles the stream that Envoy opens for one HTTP request. Once it has ended, Envoy goes on without the
// reader.
func (s Server) Process(stream extproc.ExternalProcessor_ProcessServer) error {
	err := s.process(stream)
	if refused, isRefusal := errors.AsType[*refusal](err); isRefusal {
		s.opts.Metrics.AddRefused(refused.reason, 1)
		return stream.Send(refused.response())
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s Server) process(stream extproc.ExternalProcessor_ProcessServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	r := newRequest(first)
	if r.hasUntrustedHop && s.opts.OnUntrustedHop != nil {
		s.opts.OnUntrustedHop()
	}
	x := &exchange{Server: s, stream: stream, request: r}
	if err := x.readSettings(); err != nil {
		s.badFieldsLog.Do(func() { s.opts.Log.Error("the body reader refuses a route's requests", "error", err) })
		return errBadFields
	}
	switch {
	case first.GetRequestHeaders() != nil:
		return x.answerHeaders(first.GetRequestHeaders().GetEndOfStream())
	case first.GetRequestBody() != nil:
		return x.answerBody(first.GetRequestBody()) // Envoy is set up to skip the headers.
	default:
		return nil
	}
}
