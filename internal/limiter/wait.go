package limiter

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// A caller's deadline is when it stops listening. An answer needs a margin to reach it, which is a
// tenth of the time that is left, within these bounds. Envoy's timers run on a coarse clock, and may
// fire 4 ms early.
const (
	minDeadlineMargin = 5 * time.Millisecond
	maxDeadlineMargin = 50 * time.Millisecond
)

// errAbandoned says that the caller stopped waiting while jobs were unfinished.
var errAbandoned = errors.New("abandoned")

// answerDeadline is when an answer must leave to reach the caller in time. It is zero if the caller has no deadline.
func answerDeadline(ctx context.Context, now time.Time) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	left := deadline.Sub(now)
	margin := min(max(left/10, minDeadlineMargin), maxDeadlineMargin, left/2)
	return deadline.Add(-margin)
}

// giveUpTime is when to stop waiting for a round trip that starts now.
func (l *Limiter) giveUpTime(answerDeadline, now time.Time) time.Time {
	timeout := now.Add(l.opts.Timeout)
	if !answerDeadline.IsZero() && answerDeadline.Before(timeout) {
		return answerDeadline
	}
	return timeout
}

// lateFinisher finishes work whose caller has stopped waiting for it.
type lateFinisher interface{ finishLate() }

// waiter waits for some jobs, but only until a deadline. It can be used again unless a wait has failed.
type waiter struct {
	watch *deadlineWatch
	// jobDone is the Done function of each job.
	jobDone func()

	unfinished atomic.Int32
	// deadline is on the deadlineWatch's clock. It is set to 0 by whichever comes first, the last
	// job or the watch, and that one sends on inTime.
	deadline atomic.Int64
	inTime   chan bool
	late     lateFinisher
	// watched says that the waiter is in the deadlineWatch's list.
	watched atomic.Bool
}

func (l *Limiter) newWaiter() *waiter {
	w := &waiter{watch: &l.deadlines, inTime: make(chan bool, 1)}
	w.jobDone = w.onJobDone
	return w
}

// expect must be called before the first of the jobs is submitted. late is called if they finish
// after the deadline. It may be nil.
func (w *waiter) expect(jobs int, deadline time.Time, late lateFinisher) {
	w.late = late
	w.unfinished.Store(int32(jobs))
	w.watch.add(w, deadline)
}

func (w *waiter) onJobDone() {
	switch {
	case w.unfinished.Add(-1) > 0:
	case w.deadline.Swap(0) != 0:
		w.inTime <- true
	case w.late != nil:
		w.late.finishLate()
	}
}

// wait reports whether all jobs finished by the deadline. If not, the caller must not touch them again.
func (w *waiter) wait() bool { return <-w.inTime }
