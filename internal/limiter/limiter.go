// Package limiter counts hits in Redis: checks in, verdicts out. It knows nothing of YAML or Envoy.
//
// A call's way through it is [Limiter.Decide], the flood memory, a lane that gathers calls into
// batches, and count.lua, which holds all the counting logic.
package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// MaxChecks is the most checks that a call may have.
const MaxChecks = 8192

// These are returned for a call that was dropped uncharged.
var (
	ErrOverloaded = errors.New("more calls are waiting than the store can answer in time")
	ErrLate       = errors.New("the caller's time ran out before the call's turn")
)

// Options configure a Limiter. The zero value counts in the embedded store.
type Options struct {
	// Redis is where to count; nil means the embedded store.
	Redis *Redis
	// PerSecond, if not nil, takes the counters whose window is one second.
	PerSecond *Redis
	// Prefix starts every key.
	Prefix string
	// Secret, if not empty, makes keys an HMAC, which cannot be matched to a guessed address.
	Secret string
	// Timeout is how long the store gets to answer; 0 means a second.
	Timeout time.Duration
	// Clock, if not nil, is a virtual clock that stands in for the store's.
	Clock func() time.Time
	// Log gets a line when the store goes, comes back or evicts keys; nil discards them.
	Log *slog.Logger
	// OnBatch, if not nil, is told of each round trip to the store.
	OnBatch func(calls int, took time.Duration)
}

// Limiter decides calls. It is safe for concurrent use.
type Limiter struct {
	keys      *keyspace
	main      *backend
	perSecond *backend // main, unless Options.PerSecond is set
	flood     *floodMemory
}

// New returns a Limiter. It waits for the store's first answer, but works without one: calls then
// fail until the store is there.
func New(opts Options) *Limiter {
	opts.Timeout = cmp.Or(opts.Timeout, time.Second)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	l := &Limiter{keys: newKeyspace(opts.Prefix, opts.Secret), flood: newFloodMemory(opts.Clock)}
	l.main = newBackend(opts.Redis, l.keys, opts)
	l.perSecond = l.main
	if opts.PerSecond != nil {
		l.perSecond = newBackend(opts.PerSecond, l.keys, opts)
	}
	return l
}

// Close lets go of the store. Calls that are still waiting fail.
func (l *Limiter) Close() error {
	if l.perSecond == l.main {
		return l.main.close()
	}
	return errors.Join(l.main.close(), l.perSecond.close())
}

// Err says why the store, or a part of it, is not answering. It is nil when all is well.
func (l *Limiter) Err() error { return cmp.Or(l.main.err(), l.perSecond.err()) }

// ForgetDenials empties the flood memory.
func (l *Limiter) ForgetDenials() { l.flood.clear() }

// Decide admits or denies a call, and charges it if it is admitted.
//
// After an error the call was charged once or not at all. If ctx ends while the call waits for its
// turn, only its Spent and Refund checks take effect.
func (l *Limiter) Decide(ctx context.Context, call *Call) error {
	call.Results, call.Denied, call.RetryAfter, call.Token, call.Remembered = call.Results[:0], false, 0, "", false
	switch n := len(call.Checks); {
	case n == 0:
		return nil
	case n > MaxChecks:
		return fmt.Errorf("a call has %d limits; the most is %d", n, MaxChecks)
	}

	asked := l.flood.now()
	if l.flood.recall(call, asked) {
		return nil
	}
	steps := call.plan()
	if lane := l.commonLane(steps); lane != nil {
		if err := lane.do(ctx, &call.job); err != nil {
			return err
		}
		call.conclude(steps)
	} else if err := l.decideApart(ctx, call, steps); err != nil {
		return err
	}

	if call.Denied {
		l.flood.remember(call, asked)
	} else {
		call.Token = l.issueToken(ctx, call, steps)
	}
	return nil
}

// place is where a step must go. Steps of one place can share a run of the script.
type place struct {
	lane *lane
	key  Key // set where a script may touch only one key
}

func (l *Limiter) placeOf(s *step) place {
	if s.terms.limit.Window == time.Second {
		return l.perSecond.placeOf(s.key)
	}
	return l.main.placeOf(s.key)
}

// commonLane returns the lane that can take all the steps as one, or nil if they lie apart.
func (l *Limiter) commonLane(steps []step) *lane {
	first := l.placeOf(&steps[0])
	for i := 1; i < len(steps); i++ {
		if l.placeOf(&steps[i]) != first {
			return nil
		}
	}
	return first.lane
}
