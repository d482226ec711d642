// Package penalty bans the clients that a rule keeps denying.
//
// A denial only adds to a count in memory. Those counts go to Redis in the background, a batch at a time, onto one
// sliding counter for each client and rule. So denials count over all replicas, and a flood delays no decision.
package penalty

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/limiter"
)

const (
	flushInterval = 50 * time.Millisecond
	// maxPending bounds the clients whose denials wait to be counted. Further ones are dropped, and count when they
	// are next denied.
	maxPending = 50_000
	batchSize  = 128
	// maxLoggedPerSecond keeps a flood of bans from flooding the log.
	maxLoggedPerSecond = 10
)

// Enforcer counts denials and imposes bans. It is safe for concurrent use.
type Enforcer struct {
	limiter  *limiter.Limiter
	registry *clients.Registry
	log      *slog.Logger
	logRate  *rate.Limiter

	// Imposed counts the bans, and Dropped the denials that could not be counted.
	Imposed, Dropped atomic.Uint64

	mu      sync.Mutex
	pending map[offender]uint64
}

// offender is a client under one limit of a rule.
type offender struct {
	rule   *descriptors.Node
	window time.Duration
	value  string
}

func (o offender) client() clients.Client {
	return clients.Client{Domain: o.rule.Domain.Name, Key: o.rule.Penalty.Client.Key, Value: o.value}
}

// New returns an Enforcer. It does nothing until Run or Flush is called. log may be nil.
func New(counters *limiter.Limiter, registry *clients.Registry, log *slog.Logger) *Enforcer {
	return &Enforcer{
		limiter:  counters,
		registry: registry,
		log:      cmp.Or(log, slog.New(slog.DiscardHandler)),
		logRate:  rate.NewLimiter(maxLoggedPerSecond, 10*maxLoggedPerSecond),
	}
}

// Denied notes that a limit of a rule with a penalty has denied a descriptor.
func (e *Enforcer) Denied(rule *descriptors.Node, limit *descriptors.Limit, entries []descriptors.Entry) {
	value, ok := rule.Penalty.Offender(entries)
	if !ok {
		return
	}
	// The value may point into the request, and would keep all of it in memory.
	o := offender{rule: rule, window: limit.Window(), value: strings.Clone(value)}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pending == nil {
		e.pending = map[offender]uint64{}
	}
	if len(e.pending) >= maxPending && e.pending[o] == 0 {
		e.Dropped.Add(1)
		return
	}
	e.pending[o]++
}

// Run flushes until the context ends.
func (e *Enforcer) Run(ctx context.Context) {
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			e.Flush(ctx)
		}
	}
}

// Flush counts the pending denials, and bans the clients that have reached their number.
func (e *Enforcer) Flush(ctx context.Context) {
	e.mu.Lock()
	denials := e.pending
	e.pending = nil
	e.mu.Unlock()

	maps.DeleteFunc(denials, func(o offender, _ uint64) bool { return e.registry.HasPenalty(o.client()) })
	for batch := range slices.Chunk(slices.Collect(maps.Keys(denials)), batchSize) {
		if err := e.flushBatch(ctx, batch, denials); err != nil {
			for _, o := range batch {
				e.Dropped.Add(denials[o])
			}
		}
	}
}

func (e *Enforcer) flushBatch(ctx context.Context, batch []offender, denials map[offender]uint64) error {
	if err := e.registry.Err(); err != nil {
		return err // No ban could be written.
	}
	var counts limiter.Call
	for _, o := range batch {
		// A counter has room for one denial fewer than earn a ban. Shadow checks are each decided on their own.
		limit := limiter.Limit{Count: o.rule.Penalty.After - 1, Window: o.window}
		key := e.limiter.Key(descriptors.PenaltyIdentity(o.rule, o.value), limit)
		counts.Checks = append(counts.Checks, limiter.Check{Key: key, Limit: limit, Cost: denials[o], Role: limiter.Shadow})
	}
	if err := e.limiter.Decide(ctx, &counts); err != nil {
		return err
	}

	var offenses []clients.Offense
	var resets limiter.Call
	for i, o := range batch {
		if !counts.Results[i].Over {
			continue
		}
		denials := fmt.Sprintf("%d denials", o.rule.Penalty.After)
		if o.rule.Penalty.After == 1 {
			denials = "1 denial"
		}
		note := fmt.Sprintf("%s by %s", denials, strings.Join(strings.Fields(o.rule.Path()), " "))
		offenses = append(offenses, clients.Offense{Client: o.client(), Bans: o.rule.Penalty.Bans, Note: note})
		reset := counts.Checks[i]
		reset.Kind = limiter.Refund
		reset.Cost = math.MaxUint64
		resets.Checks = append(resets.Checks, reset)
	}
	bans, err := e.registry.Penalize(ctx, offenses)
	if err != nil {
		return err
	}
	e.report(bans)
	// The next ban needs the whole number of denials again. After an error, the resets wait in the backlog.
	_ = e.limiter.Decide(ctx, &resets)
	return nil
}

func (e *Enforcer) report(bans []clients.Change) {
	e.Imposed.Add(uint64(len(bans)))
	for _, ban := range bans {
		if !e.logRate.Allow() {
			return
		}
		e.log.Info("client banned by a penalty", "domain", ban.Client.Domain, "client", ban.Client.String(), "expires", ban.Part.Expires, "note", ban.Part.Note)
	}
}
