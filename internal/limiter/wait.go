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
func (l *Limiter) giveUpTime(ctx context.Context) time.Time {
	now := time.Now()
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
	// settled is set by whoever comes first: the last job, or the caller at its deadline.
	settled  atomic.Bool
	finished chan struct{}
	timer    *time.Timer
	late     lateFinisher
}

func newWaiter() *waiter {
	w := &waiter{finished: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	w.timer.Stop()
	w.jobDone = w.onJobDone
	return w
}

// expect must be called before the first of the jobs is submitted.
func (w *waiter) expect(jobs int) {
	w.settled.Store(false)
	w.unfinished.Store(int32(jobs))
}

func (w *waiter) onJobDone() {
	switch {
	case w.unfinished.Add(-1) > 0:
	case w.settled.CompareAndSwap(false, true):
		w.finished <- struct{}{}
	case w.late != nil:
		w.late.finishLate()
	}
}

// wait reports whether all jobs finished by the deadline. If not, the caller must not touch them
// again, and late is called when they have finished. It may be nil.
func (w *waiter) wait(deadline time.Time, late lateFinisher) bool {
	w.timer.Reset(time.Until(deadline))
	select {
	case <-w.finished:
		w.timer.Stop()
		return true
	case <-w.timer.C:
	}
	w.late = late
	if w.settled.CompareAndSwap(false, true) {
		return false
	}
	<-w.finished
	return true
}

// runEach runs each operation as a transaction of its own, and waits for them. After an error, the
// caller must not touch the operations again.
func (l *Limiter) runEach(ctx context.Context, ops []*script.Op) error {
	deadline := l.giveUpTime(ctx)
	w := newWaiter()
	w.expect(len(ops))
	jobs := make([]batch.Job, len(ops))
	for i, op := range ops {
		jobs[i] = batch.Job{
			Transaction: script.Transaction{Ops: ops[i : i+1]},
			Done:        w.jobDone, Context: ctx, Deadline: deadline, Siblings: len(ops) - 1,
		}
		l.shardOf(op.Key, op.Limit, true).batcher.Submit(&jobs[i])
	}
	if !w.wait(deadline, nil) {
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
