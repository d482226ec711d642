package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/limiter"
)

// decision is the working state of one request.
type decision struct {
	*Service
	live *limits
	// domain is nil if no file has the request's domain.
	domain *descriptors.Domain
	req    *Request
	answer *Answer

	targets []target
	// enforceNothing turns every check into a shadow.
	enforceNothing bool
	call           limiter.Call
	// identity is a buffer for the identity of the descriptor that is being matched.
	identity []byte

	// matchCount is the number of descriptors that have been matched, derived ones included.
	matchCount int
	// exempt and unmatched are set if some descriptor reached an exempt node, or no rule.
	exempt, unmatched bool
	// replaced has the names of the limits that the matched rules switch off.
	replaced map[string]bool

	facts      facts.Reader
	derivation *descriptors.Derivation
	// refusal, if it has a reason, denies the call before anything is counted. refused is its descriptor's status.
	refusal descriptors.Refusal
	refused *Status

	records clients.Lookup
	// standing has the bans and exemptions of the call's values. banned is the status of a descriptor that has a ban.
	standing clients.Standing
	banned   *Status
}

// source is a descriptor to match: one that the caller sent, or one that was derived from a request's facts.
type source struct {
	entries []descriptors.Entry
	// descriptor is the one that the caller sent, and has the cost. reported is its status in the answer.
	descriptor *Descriptor
	reported   *Status
	// keepsHits switches the rule's release_on off, and replacesNothing its replaces.
	keepsHits, replacesNothing bool
}

// target is a group of one descriptor's limits that are charged together. A rule's enforced limits are one
// target, and each of its shadow limits is another.
type target struct {
	source
	// rule is nil for a descriptor that brings its own limit.
	rule *descriptors.Node
	// lastNode is set only on such a descriptor. It is the last node that the descriptor selected.
	lastNode *descriptors.Node
	settings *descriptors.Settings
	counters []counter
	shadow   bool
	// anchor, if not zero, is where the client's fixed windows count from.
	anchor time.Time
	// secondary is set if an earlier target has the same descriptor, and has counted its cost in the metrics.
	secondary bool
	// status is the target's own outcome. The answer has one status for all the targets of a descriptor.
	status Status
}

// counter is one limit of a target.
type counter struct {
	limit *descriptors.Limit
	key   limiter.Key
	// check and result point into the limiter's call. They are set once it has been made.
	check  *limiter.Check
	result *limiter.Result
}

var decisions = sync.Pool{New: func() any { return &decision{identity: make([]byte, 0, 256)} }}

func (s *Service) newDecision(live *limits, req *Request, answer *Answer) *decision {
	statuses := slices.Grow(answer.Statuses[:0], len(req.Descriptors))[:len(req.Descriptors)]
	clear(statuses)
	*answer = Answer{Statuses: statuses, Headers: answer.Headers[:0]}

	d := decisions.Get().(*decision)
	d.Service = s
	d.live = live
	d.domain = live.tree.Domain(req.Domain)
	d.records.Open(s.opts.Clients, d.domain)
	d.req = req
	d.answer = answer
	return d
}

// recycle keeps only the buffers. Any pointer that stayed would keep an old tree in memory.
func (d *decision) recycle() {
	d.dropTargets()
	if d.derivation != nil {
		d.derivation.Reset()
		derivations.Put(d.derivation)
	}
	d.records.Close()
	*d = decision{targets: d.targets, call: d.call, identity: d.identity, records: d.records}
	decisions.Put(d)
}

func (d *decision) dropTargets() {
	for i := range d.targets {
		counters := d.targets[i].counters
		clear(counters)
		d.targets[i] = target{counters: counters[:0]}
	}
	d.targets = d.targets[:0]
}

// addTarget reuses the counters' buffer of an earlier request.
func (d *decision) addTarget(from source, rule *descriptors.Node, settings *descriptors.Settings) *target {
	d.targets = slices.Grow(d.targets, 1)[:len(d.targets)+1]
	t := &d.targets[len(d.targets)-1]
	*t = target{source: from, rule: rule, settings: settings, counters: t.counters[:0]}
	if !d.records.IsEmpty() {
		t.anchor = d.records.Anchor(from.entries)
	}
	return t
}

// charge has the limiter decide the call, and points each counter at its check and its result.
func (d *decision) charge(ctx context.Context) error {
	d.call.Checks = d.call.Checks[:0]
	for i := range d.targets {
		d.addChecks(&d.targets[i])
	}
	d.call.DeniedOnError = !d.opts.ShadowMode && slices.ContainsFunc(d.targets, deniesOnStoreError)
	d.call.LocalOnError = d.live.hasLocal && d.fallsBackLocally()
	if err := d.askLimiter(ctx); err != nil {
		return err
	}

	next := 0
	for i := range d.targets {
		for j := range d.targets[i].counters {
			c := &d.targets[i].counters[j]
			c.check = &d.call.Checks[next]
			c.result = &d.call.Results[next]
			next++
		}
	}
	return nil
}

func (d *decision) askLimiter(ctx context.Context) error {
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
	span.SetAttributes(attribute.Bool("rls.denied", d.call.Denied), attribute.Bool("rls.from_memory", d.call.Cached))
	return err
}
