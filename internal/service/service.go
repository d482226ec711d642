// Package service makes one decision: it matches a request's descriptors, has the limiter charge
// them, and builds the answer. gRPC, /json, `rls test` and the status page all come through here.
package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/limiter"
	"rls/internal/penalty"
	"rls/internal/telemetry"
)

// MaxDescriptors is the most descriptors that a request may have.
const MaxDescriptors = 1000

var (
	// ErrBadRequest is wrapped by the errors that the caller must fix.
	ErrBadRequest = errors.New("bad request")
	// ErrNoLimits is returned until the first limits are set.
	ErrNoLimits = errors.New("no limits are loaded yet")
)

// HeaderNames are the names of the headers that response_headers turns on.
type HeaderNames struct{ Limit, Remaining, Reset string }

// DefaultHeaderNames are those of the IETF's draft, as in envoyproxy/ratelimit.
var DefaultHeaderNames = HeaderNames{Limit: "RateLimit-Limit", Remaining: "RateLimit-Remaining", Reset: "RateLimit-Reset"}

// Options configure a Service. Limiter and Metrics are required.
type Options struct {
	Limiter *limiter.Limiter
	Metrics *telemetry.Metrics
	Log     *slog.Logger
	// Clients and Penalties are nil where no client has a record.
	Clients   *clients.Registry
	Penalties *penalty.Enforcer
	// Tracer, if not nil, gets a span for each decision that asks the store.
	Tracer trace.Tracer

	// ShadowMode counts as usual and admits every call.
	ShadowMode bool
	// QuotaMode makes every limit a quota.
	QuotaMode bool
	// DynamicMetadata puts the request, and its rules' metadata, in every answer.
	DynamicMetadata bool
	HeaderNames     HeaderNames
}

// Service decides requests. It is safe for concurrent use.
type Service struct {
	opts Options
	live atomic.Pointer[limits]

	proxyWarning    sync.Once
	noRoutesWarning rate.Sometimes
}

// limits is all that a reload replaces. A request loads it once.
type limits struct {
	tree  *descriptors.Tree
	stats *telemetry.Rules
	// hasLocal says that some node has on_store_error: local.
	hasLocal bool
}

// New returns a Service that has no limits yet.
func New(opts Options) *Service {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.HeaderNames = cmp.Or(opts.HeaderNames, DefaultHeaderNames)
	s := &Service{opts: opts, noRoutesWarning: rate.Sometimes{Interval: 10 * time.Minute}}
	opts.Metrics.WatchStore(s.storeState)
	opts.Metrics.Records.Watch(s.recordsState)
	return s
}

// SetTree puts new limits in force. Counts carry over.
func (s *Service) SetTree(tree *descriptors.Tree) {
	hasLocal := hasLocalPolicy(tree)
	s.opts.Limiter.SetLocal(hasLocal)
	s.live.Store(&limits{tree: tree, stats: s.opts.Metrics.Bind(tree), hasLocal: hasLocal})
	s.opts.Limiter.ForgetDenials()
}

// Tree returns the limits in force, or nil.
func (s *Service) Tree() *descriptors.Tree {
	if live := s.live.Load(); live != nil {
		return live.tree
	}
	return nil
}

// Decide writes the answer to req. The answer points into req, and is of no use after an error.
func (s *Service) Decide(ctx context.Context, req *Request, answer *Answer) error {
	live := s.live.Load()
	if err := validate(req, live); err != nil {
		s.opts.Metrics.ServiceErrors.Add(1)
		return err
	}
	d := s.newDecision(live, req, answer)
	defer d.recycle()

	releaseErr := d.release(ctx)
	d.match()
	if d.matchCount > MaxDescriptors {
		s.opts.Metrics.ServiceErrors.Add(1)
		return fmt.Errorf("%w: the routes derive more than %d descriptors", ErrBadRequest, MaxDescriptors)
	}
	if d.isBanned() {
		d.denyBanned()
		d.applyOnlyRefunds(ctx)
		return nil
	}
	if d.isRefused() {
		d.refuse()
		d.applyOnlyRefunds(ctx)
		return nil
	}
	if releaseErr != nil && len(d.targets) == 0 {
		s.recordFailure(ctx, releaseErr)
		return releaseErr
	}
	if err := d.charge(ctx); err != nil {
		s.recordFailure(ctx, err)
		if !d.answerByPolicy() {
			return err
		}
	} else {
		d.answerFromResults()
		d.recordResults()
		d.countPenalties()
		d.noteDegraded(ctx)
	}
	if s.opts.DynamicMetadata {
		answer.Metadata = d.metadata()
	}
	return nil
}

func validate(req *Request, live *limits) error {
	switch {
	case req.Domain == "":
		return fmt.Errorf("%w: the domain is empty", ErrBadRequest)
	case len(req.Descriptors) == 0:
		return fmt.Errorf("%w: there are no descriptors", ErrBadRequest)
	case len(req.Descriptors) > MaxDescriptors:
		return fmt.Errorf("%w: there are more than %d descriptors", ErrBadRequest, MaxDescriptors)
	case live == nil:
		return ErrNoLimits
	case live.tree.Pending[req.Domain] && live.tree.Domain(req.Domain) == nil:
		return fmt.Errorf("%w for this domain", ErrNoLimits)
	}
	return nil
}
