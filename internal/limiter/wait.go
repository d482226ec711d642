package limiter

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/limiter/script"
)

// A caller's deadline is when it stops listening. An answer needs a margin to reach it, which is a
// tenth of the time that is left, within these bounds.
const (
	minDeadlineMargin = 3 * time.Millisecond
	maxDeadlineMargin = 50 * time.Millisecond
)

// errAbandoned says that the caller stopped waiting while jobs were unfinished.
var errAbandoned = errors.New("abandoned")

// giveUpTime is when to stop waiting for a round trip that starts now.
func (l *Limiter) giveUpTime(ctx context.Context, now time.Time) time.Time {
	wait := l.opts.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		left := deadline.Sub(now)
		margin := min(max(left/10, minDeadlineMargin), maxDeadlineMargin, left/2)
		wait = min(wait, left-margin)
	}
	return now.Add(wait)
}

// lateFinisher finishes work whose caller has stopped waiting for it.
type lateFinisher interface{ finishLate() }

// waiter waits for some jobs, but only until a deadline. It can be used again unless a wait has failed.
type waiter struct {
	// jobDone is the Done function of each job.
	jobDone func()

	unfinished atomic.Int32
	// decided is set by whichever comes first, the last job or the deadline. That one sends on inTime.
	decided atomic.Bool
	inTime  chan bool
	late    lateFinisher

	// These belong to the deadlineWatch.
	deadline time.Time
	index    int
}

func newWaiter() *waiter {
	w := &waiter{inTime: make(chan bool, 1)}
	w.jobDone = w.onJobDone
	return w
}

// expect must be called before the first of the jobs is submitted. late is called if they finish
// after the deadline. It may be nil.
func (w *waiter) expect(jobs int, late lateFinisher) {
	w.late = late
	w.decided.Store(false)
	w.unfinished.Store(int32(jobs))
}

func (w *waiter) onJobDone() {
	switch {
	case w.unfinished.Add(-1) > 0:
	case w.decided.CompareAndSwap(false, true):
		w.inTime <- true
	case w.late != nil:
		w.late.finishLate()
	}
}

func (w *waiter) expire() {
	if w.decided.CompareAndSwap(false, true) {
		w.inTime <- false
	}
}

// wait reports whether all of a waiter's jobs finished by the deadline. If not, the caller must not
// touch them again.
func (l *Limiter) wait(w *waiter, deadline time.Time) bool {
	l.deadlines.add(w, deadline)
	defer l.deadlines.remove(w)
	return <-w.inTime
}

// runEach runs each operation as a transaction of its own, and waits for them. After an error, the
// caller must not touch the operations again.
func (l *Limiter) runEach(ctx context.Context, ops []*script.Op) error {
	now := time.Now()
	deadline := l.giveUpTime(ctx, now)
	w := newWaiter()
	w.expect(len(ops), nil)
	jobs := make([]batch.Job, len(ops))
	for i, op := range ops {
		jobs[i] = batch.Job{
			Transaction: script.Transaction{Ops: ops[i : i+1]},
			Done:        w.jobDone, Context: ctx, Deadline: deadline, Siblings: len(ops) - 1,
		}
		l.shardOf(op.Key, op.Limit, true).batcher.Submit(&jobs[i], now)
	}
	if !l.wait(w, deadline) {
		return ErrTimeout
	}
	var err error
	for i := range jobs {
		err = cmp.Or(err, jobs[i].Err)
	}
	if errors.Is(err, batch.ErrExpired) {
		return ErrTimeout
	}
	return err
}
