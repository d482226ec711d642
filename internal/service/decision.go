package service

import (
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// decision is the working state of one request.
type decision struct {
	*Service
	live   *limits
	req    *Request
	answer *Answer

	targets []target
	call    limiter.Call
	// limitOf[i] is the limit behind call.Checks[i].
	limitOf  []*descriptors.Limit
	identity []byte
}

// target is a descriptor that has limits.
type target struct {
	index int // in the request
	// rule is nil for a descriptor that brings its own limit.
	rule     *descriptors.Node
	settings *descriptors.Settings
	// from and to bound its checks in the call, and shown is the one that its status reports.
	from, to, shown int
}

func (t *target) shadow() bool { return t.rule != nil && t.rule.Shadow }

var decisions = sync.Pool{New: func() any { return &decision{identity: make([]byte, 0, 256)} }}

func (d *decision) begin(s *Service, live *limits, req *Request, answer *Answer) {
	d.Service, d.live, d.req, d.answer = s, live, req, answer
	statuses := slices.Grow(answer.Statuses[:0], len(req.Descriptors))[:len(req.Descriptors)]
	clear(statuses)
	*answer = Answer{Statuses: statuses, Headers: answer.Headers[:0]}
}

func (d *decision) recycle() {
	d.dropTargets()
	d.Service, d.live, d.req, d.answer = nil, nil, nil, nil
	decisions.Put(d)
}

func (d *decision) dropTargets() {
	clear(d.targets) // or the pool would keep an old tree alive
	clear(d.limitOf)
	d.targets, d.limitOf, d.call.Checks = d.targets[:0], d.limitOf[:0], d.call.Checks[:0]
}

// charge has the limiter decide the call.
func (d *decision) charge(ctx context.Context) error {
	if d.opts.Tracer == nil || len(d.call.Checks) == 0 {
		return d.opts.Limiter.Decide(ctx, &d.call)
	}
	ctx, span := d.opts.Tracer.Start(ctx, "decide", trace.WithAttributes(
		attribute.String("rls.domain", d.req.Domain), attribute.Int("rls.limits", len(d.call.Checks))))
	defer span.End()
	err := d.opts.Limiter.Decide(ctx, &d.call)
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.SetAttributes(attribute.Bool("rls.denied", d.call.Denied), attribute.Bool("rls.from_memory", d.call.Remembered))
	return err
}

// count adds the call's results to the metrics.
func (d *decision) count() {
	for i := range d.targets {
		t := &d.targets[i]
		t.shown = d.tightest(t.from, t.to)
		check, result := &d.call.Checks[t.shown], &d.call.Results[t.shown]
		entries := d.req.Descriptors[t.index].Entries
		if check.Kind != limiter.Refund {
			before := result.Used
			if result.Charged {
				before -= min(check.Cost, before)
			}
			d.live.stats.Series(d.req.Domain, t.rule, entries).Count(d.opts.Metrics.Hit(check.Cost, before, check.Limit.Capacity()), t.shadow(), d.call.Remembered)
		}
		if result.Over && d.call.Denied && !t.shadow() {
			d.opts.Metrics.Activity.Denied(check.Key, d.live.tree.Domain(d.req.Domain), entries)
		}
	}
}
