// Package batch carries transactions to one shard of the store.
//
// A job is sent at once if the shard is idle. While batches are in flight, the jobs that arrive
// gather into the next one, so batches grow with the load and need no tuning. Each shard has its
// own Batcher, so one that is down or frozen holds up no other.
//
// There are two kinds of job. A call that is waiting for its verdict is worth sending only while its
// caller waits, so it is shed under overload and fails at once while the circuit breaker is open. A
// settlement (a spent cost, a refund, a release) is a fact, so it waits in a backlog until the
// store takes it.
package batch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

var errClosed = store.NotRun(errors.New("the service is stopping"))

// Config is what a Batcher works with. All fields but OnReturn are required.
type Config struct {
	// Send makes one round trip, and sets the outcomes or the error of each transaction.
	Send func(ctx context.Context, transactions []*script.Transaction)
	// Probe checks that the shard can count.
	Probe func(ctx context.Context) error
	// Timeout is how long the shard gets to answer before the circuit breaker opens.
	Timeout time.Duration
	Clock   Clock
	// Log gets a line when the circuit breaker opens, and when it closes.
	Log *slog.Logger
	// OnReturn is called when the circuit breaker has closed.
	OnReturn func()
}

// Batcher queues the jobs of one shard. It is safe for concurrent use.
type Batcher struct {
	config  Config
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	breaker *breaker
	// busy says that the last batch had several calls, and left none in the queue.
	busy atomic.Bool

	mu      sync.Mutex
	calls   jobQueue
	shedder shedder
	backlog backlog
	// senders counts the goroutines that have a batch in flight, or are about to take one.
	senders int
	// minRoundTrip is the fastest round trip since the breaker was last open, or 0 before the first.
	minRoundTrip time.Duration
	lastSuccess  time.Time
}

// New returns a Batcher whose circuit breaker is closed.
func New(config Config) *Batcher {
	b := &Batcher{config: config}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.breaker = &breaker{
		ctx: b.ctx, clock: config.Clock, timeout: config.Timeout, probe: config.Probe, log: config.Log,
		onTrip: b.failCalls, onReset: b.resume, passingError: rate.Sometimes{Interval: time.Minute},
	}
	return b
}

// Submit queues a call's job. It does not block. The caller passes the current time, which it
// already has, because a second read of the clock for each call costs measurable CPU.
func (b *Batcher) Submit(job *Job, now time.Time) {
	job.queuedAt = now
	if err := b.enqueueCall(job); err != nil {
		job.fail(err)
	}
}

func (b *Batcher) enqueueCall(job *Job) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.breaker.err(); err != nil {
		return err
	}
	if err := b.shedder.enter(job, b.calls.ops, job.queuedAt); err != nil {
		return err
	}
	b.calls.push(job)
	b.addSender()
	return nil
}

// Err says why the circuit breaker is open, or returns nil.
func (b *Batcher) Err() error { return b.breaker.err() }

// Probe checks the shard and waits for the result. If it fails, the circuit breaker opens.
func (b *Batcher) Probe() { b.breaker.checkNow() }

// ProbeIfIdle checks the shard in the background, unless a batch has succeeded within that time.
func (b *Batcher) ProbeIfIdle(idle time.Duration) {
	b.mu.Lock()
	lastSuccess := b.lastSuccess
	b.mu.Unlock()
	if b.config.Clock.Now().Sub(lastSuccess) >= idle {
		b.breaker.check(nil)
	}
}

// Close fails all jobs that have not been sent, and all that come later.
func (b *Batcher) Close() {
	b.cancel()
	b.breaker.trip(errClosed)
	b.failBacklog()
}

// failCalls empties the queue when the circuit breaker opens. The backlog stays.
func (b *Batcher) failCalls(err error) {
	b.mu.Lock()
	calls := b.calls.popAll()
	b.shedder = shedder{}
	b.minRoundTrip = 0
	b.mu.Unlock()
	for _, job := range calls {
		job.fail(err)
	}
}

// resume starts on the backlog when the circuit breaker closes.
func (b *Batcher) resume() {
	b.mu.Lock()
	b.addSender()
	b.mu.Unlock()
	if b.config.OnReturn != nil {
		b.config.OnReturn()
	}
}
