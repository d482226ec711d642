package batch

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

const (
	// maxBatchOps holds Redis for about a millisecond.
	maxBatchOps = 256
	// Up to eagerSenders send a batch of any size. More are started only for full batches, and only
	// to cover the distance to a far store. On a near one the batches would wait inside Redis,
	// where a call that has expired can no longer be dropped.
	eagerSenders = 2
	maxSenders   = 8

	// An overdue batch opens the circuit breaker, but its reply is still awaited for this many
	// timeouts. A reply that comes says exactly what was charged, and one that does not leaves it unknown.
	replyPatience = 10
)

// needsSender reports whether there is work for the nth sender. The caller holds the lock.
func (b *Batcher) needsSender(nth int) bool {
	ops := b.calls.ops + b.backlog.sendableOps()
	switch {
	case ops == 0 || b.breaker.err() != nil || b.ctx.Err() != nil:
		return false
	case nth <= eagerSenders:
		return true
	}
	forDistance := int(b.minRoundTrip / time.Millisecond)
	return ops >= maxBatchOps && nth <= min(eagerSenders+forDistance, maxSenders)
}

// addSender starts one more sender if there is work for it. The caller holds the lock.
func (b *Batcher) addSender() {
	if b.needsSender(b.senders + 1) {
		b.senders++
		go b.sendBatches()
	}
}

// batch is the jobs of one round trip.
type batch struct {
	jobs         []*Job
	transactions []*script.Transaction
	ops          int
	// hasOrdered says that the batch has ordered settlements.
	hasOrdered bool
	// dropped are the jobs that were shed while the batch was taken.
	dropped []*Job
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (bt *batch) add(job *Job) {
	bt.jobs = append(bt.jobs, job)
	bt.transactions = append(bt.transactions, &job.Transaction)
	bt.ops += len(job.Ops)
}

// fits reports whether a job fits within so many operations. The first job always fits.
func (bt *batch) fits(job *Job, maxOps int) bool {
	return job != nil && (len(bt.jobs) == 0 || bt.ops+len(job.Ops) <= maxOps)
}

func (bt *batch) reset() {
	clear(bt.jobs)
	clear(bt.transactions)
	clear(bt.dropped)
	*bt = batch{jobs: bt.jobs[:0], transactions: bt.transactions[:0], dropped: bt.dropped[:0]}
}

// sendBatches is a sender. It runs for as long as it is needed.
func (b *Batcher) sendBatches() {
	bt := batches.Get().(*batch)
	defer batches.Put(bt)
	for {
		b.gather()
		if !b.takeOrStop(bt) {
			return
		}
		for _, job := range bt.dropped {
			job.finish()
		}
		inTime := len(bt.jobs) == 0 || b.send(bt)
		b.finish(bt)
		bt.reset()
		if !inTime {
			return // another sender has taken this one's place
		}
	}
}

// gather lets calls that have arrived, but not yet run, join the next batch.
func (b *Batcher) gather() {
	if !b.busy.Load() {
		return
	}
	// The first yield runs the goroutines that read calls, and the second the handlers that those start.
	runtime.Gosched()
	runtime.Gosched()
}

// takeOrStop fills a batch with the oldest jobs. If the sender is no longer needed, it ends its
// turn and returns false.
func (b *Batcher) takeOrStop(bt *batch) bool {
	now := b.config.Clock.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.needsSender(b.senders) {
		b.senders--
		return false
	}

	// Settlements go first, so that the calls see them. They leave half of the batch to calls that
	// are waiting, so that a long backlog does not prolong an outage.
	b.backlog.fill(bt, max(maxBatchOps-b.calls.ops, maxBatchOps/2), now)
	for bt.fits(b.calls.peek(), maxBatchOps) {
		job := b.calls.pop()
		job.Err = b.shedder.leave(job, now)
		if job.Err == nil {
			bt.add(job)
		} else {
			bt.dropped = append(bt.dropped, job)
		}
	}
	b.busy.Store(len(bt.jobs) > 2 && b.calls.ops == 0)
	b.addSender()
	return true
}

// send makes the round trip. It returns false if that took longer than the timeout.
func (b *Batcher) send(bt *batch) (inTime bool) {
	start := b.config.Clock.Now()
	overdue := b.config.Clock.AfterFunc(b.config.Timeout, b.onOverdue)
	// The batch has its own deadline, so that one impatient caller does not cost the others their answers.
	ctx, cancel := context.WithTimeout(b.ctx, replyPatience*b.config.Timeout)
	defer cancel()
	b.sendRecovering(ctx, bt.transactions)
	inTime = overdue.Stop()

	if err := shardError(bt.transactions); err != nil {
		b.breaker.check(err)
	} else if inTime {
		b.noteSuccess(start)
	}
	return inTime
}

func (b *Batcher) sendRecovering(ctx context.Context, transactions []*script.Transaction) {
	defer func() {
		if cause := recover(); cause != nil {
			store.Fail(transactions, fmt.Errorf("panic in a batch: %v", cause))
		}
	}()
	b.config.Send(ctx, transactions)
}

// shardError returns the first error that casts doubt on the whole shard.
func shardError(transactions []*script.Transaction) error {
	for _, transaction := range transactions {
		err := transaction.Err
		if err != nil && !errors.Is(err, script.ErrUnreachable) && !errors.Is(err, store.ErrOneSlot) {
			return err
		}
	}
	return nil
}

func (b *Batcher) noteSuccess(start time.Time) {
	now := b.config.Clock.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastSuccess = now
	if roundTrip := now.Sub(start); b.minRoundTrip == 0 || roundTrip < b.minRoundTrip {
		b.minRoundTrip = roundTrip
	}
}

// onOverdue opens the circuit breaker, and frees the sender's place for when it closes again. The
// overdue batch may be waiting for a server that will never come back.
func (b *Batcher) onOverdue() {
	b.breaker.trip(fmt.Errorf("no reply within %v", b.config.Timeout))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.senders--
	b.addSender()
}

// finish ends the jobs of a batch, and has the settlements that did not run sent again.
func (b *Batcher) finish(bt *batch) {
	var refused []*Job
	for _, job := range bt.jobs {
		switch {
		case job.mayRetry():
			refused = append(refused, job)
		case job.durable:
			b.finishSettlement(job)
		default:
			job.finish()
		}
	}
	if refused != nil || bt.hasOrdered {
		b.retry(refused, bt.hasOrdered)
	}
}
