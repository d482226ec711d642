// Package limiter decides whether a call is within its limits. Checks go in, and one verdict comes
// out. It knows nothing of YAML, of Envoy, or of how a store is reached.
//
// # The algorithm
//
// A sliding window is a log of when each hit expires. A call fits if the hits that have not expired,
// plus its own cost, are within the limit. A fixed window is the same log, with all hits expiring
// when the calendar window ends. A token bucket stores how many tokens are missing. All three live
// in one Lua script (package script), which runs inside the store on the store's clock. Replicas
// therefore need not agree on the time, or know of each other.
//
// The script offers one thing: a transaction that charges all of its counters if they all have room,
// and otherwise none. This package builds the rest on that:
//
//  1. A call that keeps being denied is answered from the denial cache (denials.go).
//  2. Otherwise its checks become operations (plan.go), and go to the store as one transaction for
//     each shard (attempt.go). Package batch puts many calls in each round trip.
//  3. The verdict follows from which checks had room (verdict.go). That file alone knows what
//     enforced, quota and shadow checks mean.
//  4. Any difference between what was charged and what the verdict says is settled (settle.go).
//
// Most calls take one round trip and have nothing to settle.
//
// # The guarantees
//
// No more than the limit is admitted in any window, over any number of replicas. A denied call is
// charged nothing, except a cost that is already spent. A client that waits for RetryAfter is
// admitted, if nobody else uses its counters. No call is charged twice, because a transaction whose
// outcome is unknown is never sent again. Decide returns before its caller's deadline, however slow
// the store is.
//
// # What was traded for them
//
// An exact log takes five bytes for each hit. To bound that, hits under a limit above 128 are
// merged, and may expire up to 2% of the window late.
//
// Never sending twice means that a lost reply can leave one charge that nobody was admitted for, or
// lose one refund. Stats counts the second kind.
//
// On Cluster and behind a proxy, no script can reach all of a call's counters. Each shard then
// charges provisionally, and the charges are given back if another shard has no room. So that those
// charges do not get other clients denied, they may fill only half of a counter, and none is made
// by a call that has a counter known to be full. Such calls look first and charge afterwards, which
// takes up to two more round trips.
//
// The denial cache takes a flood off the store, but may see a refund or a reset 250 ms late.
//
// # Without the store
//
// A call may ask to be decided locally if the store fails it (local.go). A second Limiter, on a store
// in this process, then counts it against this replica's share of each limit. The guarantees above do
// not cover such calls, except that none is charged twice.
//
//   - local_replicas.go learns the number of replicas, by a heartbeat on a counter.
//   - local_waits.go remembers who was being denied, so that they stay denied.
//   - local_unsent.go keeps the admitted hits, and adds them to the store when it is back.
//   - local_release.go has the release tokens of local calls.
package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/store"
)

// MaxChecks is the most checks that a call may have.
const MaxChecks = 8192

var (
	// ErrOverloaded is returned for a call that was shed, uncharged.
	ErrOverloaded = batch.ErrOverloaded
	// ErrTimeout is returned when the store has not answered, and the caller's deadline is near.
	ErrTimeout = errors.New("the store did not answer in time")
)

// Options configure a Limiter. Only Store is required.
type Options struct {
	// Store is where to count. The Limiter closes it.
	Store store.Store
	// PerSecond, if not nil, takes the counters whose window is one second.
	PerSecond store.Store
	// NewLocalStore, if not nil, makes an empty store in this process for each outage. See [Limiter.SetLocal].
	NewLocalStore func() store.Store
	// Secret, if not empty, makes keys an HMAC, which cannot be matched to a guessed address.
	Secret string
	// Timeout is how long the store gets to answer. The default is [store.DefaultTimeout].
	Timeout time.Duration
	// Clock must be set if the store runs on a virtual clock, and be the same one.
	Clock func() time.Time
	// Log gets a line when the store goes or comes back, and when a counter was damaged.
	Log *slog.Logger
	// OnBatch, if not nil, is told of each round trip to the store.
	OnBatch func(calls int, took time.Duration)
}

// Limiter decides calls. It is safe for concurrent use.
type Limiter struct {
	opts         Options
	keys         *keyHasher
	denials      *denialCache
	fullCounters fullCounters
	deadlines    deadlineWatch
	attempts     sync.Pool // of *attempt
	stats        stats
	// abandoned counts the attempts whose callers have left, and which may yet add to the backlog.
	abandoned atomic.Int64
	// fallback is nil until SetLocal asks for one.
	fallback atomic.Pointer[fallback]

	main *backend
	// perSecond is the same as main, unless Options.PerSecond is set.
	perSecond *backend
	backends  []*backend
}

// New returns a Limiter. It waits for the store's first answer, but also works without one: calls
// then fail until the store is there.
func New(opts Options) *Limiter {
	opts.Timeout = cmp.Or(opts.Timeout, store.DefaultTimeout)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	l := &Limiter{opts: opts, keys: newKeyHasher(opts.Secret), denials: newDenialCache(opts.Clock)}
	l.deadlines.epoch = time.Now()
	l.attempts.New = func() any { return l.newAttempt() }
	l.stats.damageLog.Interval = damageLogInterval
	l.main = l.addBackend(opts.Store)
	l.perSecond = l.main
	if opts.PerSecond != nil {
		l.perSecond = l.addBackend(opts.PerSecond)
	}
	return l
}

// Close gives the backlog, and the calls whose callers have left, one timeout to reach the store. Then
// it closes the store. Calls that are still waiting fail.
func (l *Limiter) Close() error {
	deadline := time.Now().Add(l.opts.Timeout)
	if f := l.fallback.Load(); f != nil {
		f.close(deadline)
	}
	for l.isSettling() && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	if lost := l.Stats().Backlog; lost > 0 {
		l.opts.Log.Warn("stopping with costs, refunds or releases that the store has not taken", "count", lost)
	}
	var errs []error
	for _, b := range l.backends {
		errs = append(errs, b.close())
	}
	return errors.Join(errs...)
}

// isSettling reports whether anything that must not be lost is on its way to the store.
func (l *Limiter) isSettling() bool {
	// An abandoned attempt adds to the backlog before it ends, so it must be looked for first.
	return l.abandoned.Load() > 0 || l.sendableBacklog() > 0
}

// sendableBacklog is the backlog of the shards that are answering.
func (l *Limiter) sendableBacklog() (ops int) {
	for batcher := range l.batchers {
		if batcher.Err() == nil {
			ops += batcher.Backlog()
		}
	}
	return ops
}

// now is the time on the store's clock, as far as this process knows it.
func (l *Limiter) now() time.Time {
	if l.opts.Clock != nil {
		return l.opts.Clock()
	}
	return time.Now()
}

// ForgetDenials empties the denial cache.
func (l *Limiter) ForgetDenials() { l.denials.clear() }

// Decide admits or denies a call, and charges it if it is admitted.
//
// It returns an error if the store's help was needed and did not come in time. The call's charges
// are then given back, except as [Call.DeniedOnError] says, and its Spent and Refund checks take effect as
// soon as the store can take them. A call that some check denies whatever the store holds, such as
// one with a limit of 0, never gets an error. With [Call.LocalOnError], there is an error only if the
// local store fails too.
func (l *Limiter) Decide(ctx context.Context, call *Call) error {
	call.Verdict = Verdict{Results: call.Results[:0]}
	if len(call.Checks) == 0 {
		return nil
	}
	if len(call.Checks) > MaxChecks {
		return fmt.Errorf("a call has %d limits; the most is %d", len(call.Checks), MaxChecks)
	}

	now := time.Now()
	askedAt := now
	if l.opts.Clock != nil {
		askedAt = l.opts.Clock()
	}
	if l.denials.get(call, askedAt) {
		return nil
	}
	f := l.fallback.Load()
	if f != nil {
		f.unsent.sendBeforeRefunds(call.Checks)
	}
	err := l.ask(ctx, call, now)
	switch {
	case err != nil && !call.Denied:
		return err
	case err != nil || call.Degraded():
		return nil
	}
	if call.Denied {
		l.denials.put(call, askedAt)
	}
	if f != nil {
		f.noteVerdict(call, askedAt)
	}
	return nil
}
