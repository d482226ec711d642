package batch

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"rls/internal/store"
)

// probeInterval is the time between probes while the breaker is open.
const probeInterval = 100 * time.Millisecond

// breaker is a circuit breaker. While it is open, calls fail at once and probes test the store.
//
// One failed batch does not open it, since a lost connection is no outage. It opens when the probe
// that follows fails too, or when a batch is overdue.
type breaker struct {
	// ctx ends the probes.
	ctx     context.Context
	clock   Clock
	timeout time.Duration
	probe   func(context.Context) error
	log     *slog.Logger
	// onTrip and onReset are called after the state has changed, with no lock held.
	onTrip  func(err error)
	onReset func()

	// cause is nil while the breaker is closed.
	cause atomic.Pointer[error]

	mu sync.Mutex
	// probing is set while a probe is running or scheduled.
	probing      bool
	passingError rate.Sometimes
}

// err returns nil while the breaker is closed.
func (b *breaker) err() error {
	if cause := b.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// check probes the store in the background, unless that is being done already. batchErr is the
// failure that gave rise to it, or nil for a routine check.
func (b *breaker) check(batchErr error) {
	if b.startProbing() {
		go b.runProbe(batchErr)
	}
}

// checkNow is like check, but waits for the first probe.
func (b *breaker) checkNow() {
	if b.startProbing() {
		b.runProbe(nil)
	}
}

func (b *breaker) startProbing() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasProbing := b.probing
	b.probing = true
	return !wasProbing
}

func (b *breaker) runProbe(batchErr error) {
	ctx, cancel := context.WithTimeout(b.ctx, b.timeout)
	err := b.probe(ctx)
	cancel()
	switch {
	case b.ctx.Err() != nil:
	case err != nil:
		b.trip(err)
		b.clock.AfterFunc(probeInterval, func() { b.runProbe(nil) })
	default:
		b.reset(batchErr)
	}
}

// trip opens the breaker. It stays open until a probe succeeds.
func (b *breaker) trip(cause error) {
	err := store.NotRun(fmt.Errorf("the store is not answering: %w", cause))
	b.mu.Lock()
	if b.cause.Swap(&err) == nil && b.ctx.Err() == nil {
		b.log.Error("the store is not answering; on_store_error decides until it is back", "error", cause)
	}
	b.mu.Unlock()
	b.onTrip(err)
	b.check(nil)
}

func (b *breaker) reset(batchErr error) {
	b.mu.Lock()
	b.probing = false
	wasOpen := b.cause.Swap(nil) != nil
	if wasOpen {
		b.log.Info("the store is back")
	} else if batchErr != nil {
		b.passingError.Do(func() {
			b.log.Warn("a batch failed, and on_store_error decided its calls; the store answers again", "error", batchErr)
		})
	}
	b.mu.Unlock()
	if wasOpen {
		b.onReset()
	}
}
