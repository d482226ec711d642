package limiter

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBatchSteps holds Redis for about a millisecond.
	maxBatchSteps = 256
	// A lane sends a batch of any size while fewer than eagerBatches are in flight. It sends more,
	// if they are full, only to cover the way to a distant store: on a near one they would wait
	// inside Redis, where a call that is too late can no longer be dropped.
	eagerBatches = 2
	maxBatches   = 8
	// maxQueuedWeight bounds the memory that waiting calls hold. A step weighs 1, and its call callWeight more.
	maxQueuedWeight = 1 << 16
	callWeight      = 8
	// A backlog that has lasted this long is overload, and not a burst.
	overloadAfter = 100 * time.Millisecond
)

var started = time.Now()

// uptime reads one clock where time.Now reads two, which shows on the hot path.
func uptime() time.Duration { return time.Since(started) }

// job is the steps of one call that go to one place, where they are decided together.
type job struct {
	steps []step

	weight int
	ctx    context.Context
	queued time.Duration // by uptime
	err    error
	done   chan struct{}
}

func (j *job) finish(err error) {
	if j.err == nil {
		j.err = err
	}
	j.done <- struct{}{}
}

// wait does not watch ctx. The lane does, and it finishes every job within two store timeouts.
func (j *job) wait() error {
	<-j.done
	j.ctx = nil
	return j.err
}

// lane carries jobs to one node of the store, in batches. A job goes out at once when the lane is
// idle; while batches are in flight, arrivals gather into the next. Each node has its own lane, so
// that one that is down or frozen holds up no other.
type lane struct {
	backend *backend
	node    string
	gather  atomic.Bool // the last batch had company, and left no backlog

	mu      sync.Mutex
	queue   []*job
	steps   int           // in queue
	weight  int           // in queue
	calm    time.Duration // when there was last no backlog, by uptime
	nearest time.Duration // the quickest round trip since the lane came up; 0 before the first
	senders int           // goroutines that have a batch in flight, or are about to take one
	down    error         // while set, jobs fail at once
	probing bool
}

// do runs a job. On an idle lane the caller's own goroutine makes the round trip.
func (l *lane) do(ctx context.Context, j *job) error {
	if l.enqueue(ctx, j, callWeight) && !l.retire(l.sendBatch()) {
		go l.drain()
	}
	return j.wait()
}

// start queues one of a call's several jobs, for which the caller must then wait.
func (l *lane) start(ctx context.Context, j *job, of int) {
	if l.enqueue(ctx, j, callWeight/of) {
		go l.drain()
	}
}

// enqueue reports whether the caller has become a sender.
func (l *lane) enqueue(ctx context.Context, j *job, overhead int) bool {
	if j.done == nil {
		j.done = make(chan struct{}, 1)
	}
	j.ctx, j.queued, j.weight, j.err = ctx, uptime(), len(j.steps)+overhead, nil

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.down != nil:
		j.finish(l.down)
		return false
	case l.weight+j.weight > maxQueuedWeight:
		j.finish(ErrOverloaded)
		return false
	}
	if l.steps <= maxBatchSteps {
		l.calm = j.queued
	}
	l.queue, l.steps, l.weight = append(l.queue, j), l.steps+len(j.steps), l.weight+j.weight
	if !l.needs(l.senders + 1) {
		return false
	}
	l.senders++
	return true
}

// needs reports whether the queue has work for the nth sender.
func (l *lane) needs(nth int) bool {
	return l.steps > 0 && nth <= eagerBatches || l.steps >= maxBatchSteps && nth <= min(eagerBatches+int(l.nearest/time.Millisecond), maxBatches)
}

// retire ends the caller's turn as a sender, unless it is still needed.
func (l *lane) retire(roundTrip time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if roundTrip > 0 && (roundTrip < l.nearest || l.nearest == 0) {
		l.nearest = roundTrip
	}
	if l.needs(l.senders) {
		return false
	}
	l.senders--
	return true
}

func (l *lane) drain() {
	for needed := true; needed; {
		needed = !l.retire(l.sendBatch())
	}
}

// sendBatch makes one round trip with the oldest jobs, and returns how long it took; 0 if none was made, or it failed.
func (l *lane) sendBatch() (took time.Duration) {
	if l.gather.Load() {
		runtime.Gosched() // calls that have arrived, and not yet had a turn to run, can still join
	}
	b := batches.Get().(*batch)
	defer b.recycle()
	l.take(b)
	if len(b.jobs) == 0 {
		return 0
	}
	took = l.backend.run(b)
	for i := range b.scripts {
		if s := &b.scripts[i]; s.err != nil && !aboutOneSlot(s.err) {
			l.suspect(s.jobs[0].steps[0].key, s.err)
			took = 0
			break
		}
	}
	for _, s := range b.scripts {
		for _, j := range s.jobs {
			j.finish(s.err)
		}
	}
	return took
}

// take moves the next jobs into b, and drops those that are no longer worth sending.
func (l *lane) take(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, room, taken := time.Now(), maxBatchSteps, 0
	for _, j := range l.queue {
		if len(j.steps) > room && len(b.jobs) > 0 {
			break
		}
		j.err = l.tooLate(j, now)
		taken, l.steps, l.weight = taken+1, l.steps-len(j.steps), l.weight-j.weight
		if j.err != nil && !j.keepOnlySettlements() {
			j.finish(nil)
			continue
		}
		b.jobs, room = append(b.jobs, j), room-len(j.steps)
	}
	l.queue = slices.Delete(l.queue, 0, taken)
	l.gather.Store(len(b.jobs) > 2 && len(l.queue) == 0)
}

// tooLate says why a job should not be sent. Under overload a job may use only a quarter of its
// time in the queue: otherwise every answer would come just too late for its caller.
func (l *lane) tooLate(j *job, now time.Time) error {
	waited, overloaded := now.Sub(started)-j.queued, now.Sub(started)-l.calm > overloadAfter
	deadline, set := j.ctx.Deadline()
	switch left := deadline.Sub(now); {
	case set && left <= 0, j.ctx.Err() != nil:
		return ErrLate
	case set && left < 3*waited && overloaded, waited > l.backend.timeout:
		return ErrOverloaded
	}
	return nil
}

// keepOnlySettlements takes the charges out of a job, and reports whether it has spent costs or
// refunds, which are facts and must be recorded however late.
func (j *job) keepOnlySettlements() (found bool) {
	for i := range j.steps {
		t := &j.steps[i].terms
		t.take = 0
		found = found || t.spend > 0 || t.refund > 0
	}
	return found
}
