package batch

import (
	"cmp"
	"errors"
	"time"

	"rls/internal/store"
)

// MaxBacklog is the most operations that a Batcher's backlog holds.
const MaxBacklog = 100_000

const (
	// A settlement that the store refused without running it is sent again after retryDelay. It is
	// given up after maxRefusals. While the circuit breaker is open it is not sent, so an outage of
	// any length uses few of them.
	retryDelay  = 100 * time.Millisecond
	maxRefusals = 100
	// A settlement that has waited less than this counts as new, so that it can share its parameters with others.
	minAge = 100 * time.Millisecond
)

// ErrBacklogFull is the error of a settlement that was dropped.
var ErrBacklogFull = store.NotRun(errors.New("too many costs, refunds and releases are waiting for the store"))

// backlog holds the settlements. Its caller holds the Batcher's lock.
type backlog struct {
	unordered jobQueue
	// Batches travel on different connections, and may overtake each other. So only one at a time
	// takes jobs from ordered.
	ordered         jobQueue
	orderedInFlight bool
	// ops counts the operations of all unfinished settlements, also those in flight.
	ops int
}

func (l *backlog) queueOf(job *Job) *jobQueue {
	if job.Ordered {
		return &l.ordered
	}
	return &l.unordered
}

func (l *backlog) sendableOps() int {
	if l.orderedInFlight {
		return l.unordered.ops
	}
	return l.unordered.ops + l.ordered.ops
}

// fill moves settlements into a batch, until that has so many operations.
func (l *backlog) fill(bt *batch, maxOps int, now time.Time) {
	take := func(q *jobQueue, maxOps int) {
		for bt.fits(q.peek(), maxOps) {
			job := q.pop()
			if age := now.Sub(job.queuedAt); age >= minAge {
				job.Age = age
			}
			bt.add(job)
		}
	}
	if !l.orderedInFlight {
		take(&l.ordered, max(maxOps-l.unordered.ops, maxOps/2))
		bt.hasOrdered = len(bt.jobs) > 0
		l.orderedInFlight = bt.hasOrdered
	}
	take(&l.unordered, maxOps)
}

// Settle puts a job in the backlog, where it waits for as long as the store is down. It fails only
// if the backlog is full, or if it was sent and its outcome is unknown. Settle does not block.
func (b *Batcher) Settle(job *Job) {
	if err := b.enqueueSettlement(job); err != nil {
		job.fail(err)
	}
}

func (b *Batcher) enqueueSettlement(job *Job) error {
	job.queuedAt = cmp.Or(job.ReportedAt, b.config.Clock.Now())
	job.durable = true
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.ctx.Err() != nil:
		return errClosed
	case b.backlog.ops+len(job.Ops) > MaxBacklog:
		return ErrBacklogFull
	}
	b.backlog.ops += len(job.Ops)
	b.backlog.queueOf(job).push(job)
	b.addSender()
	return nil
}

// mayRetry reports whether a settlement that was sent is known not to have run, and has tries left.
func (j *Job) mayRetry() bool {
	return j.durable && errors.Is(j.Err, store.ErrNotRun) && j.refusals < maxRefusals
}

// retry requeues a batch's refused settlements after a delay, or at once if there are none.
func (b *Batcher) retry(refused []*Job, hadOrdered bool) {
	if refused == nil {
		b.requeue(nil, hadOrdered)
	} else {
		b.config.Clock.AfterFunc(retryDelay, func() { b.requeue(refused, hadOrdered) })
	}
}

// requeue puts a batch's refused settlements back at the front. If the batch had ordered ones, the
// next may now go.
func (b *Batcher) requeue(refused []*Job, hadOrdered bool) {
	b.mu.Lock()
	var ordered, unordered []*Job
	for _, job := range refused {
		job.refusals++
		if job.Ordered {
			ordered = append(ordered, job)
		} else {
			unordered = append(unordered, job)
		}
	}
	b.backlog.ordered.pushFront(ordered)
	b.backlog.unordered.pushFront(unordered)
	if hadOrdered {
		b.backlog.orderedInFlight = false
	}
	b.addSender()
	b.mu.Unlock()

	if b.ctx.Err() != nil {
		b.failBacklog()
	}
}

func (b *Batcher) failBacklog() {
	b.mu.Lock()
	jobs := append(b.backlog.ordered.popAll(), b.backlog.unordered.popAll()...)
	b.mu.Unlock()
	for _, job := range jobs {
		job.Err = errClosed
		b.finishSettlement(job)
	}
}

func (b *Batcher) finishSettlement(job *Job) {
	ops := len(job.Ops)
	job.finish() // first, so that the backlog is not seen empty before a job that follows from this one is in it
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backlog.ops -= ops
}

// Backlog is the number of operations in the settlements that are not finished.
func (b *Batcher) Backlog() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.backlog.ops
}
