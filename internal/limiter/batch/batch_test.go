package batch

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rls/internal/limiter/script"
	"rls/internal/store"
	"rls/internal/testenv"
)

const (
	ms      = time.Millisecond
	timeout = time.Second
)

var errLost = errors.New("the connection was reset")

// rig is a Batcher in front of a scripted shard. It runs in a synctest bubble, where the system
// clock is virtual and advances only when every goroutine is waiting.
type rig struct {
	*testing.T
	*Batcher

	log testenv.Inbox

	mu sync.Mutex
	// The shard takes roundTrip for each batch and then gives sendErr. Probes get probeErr at once.
	roundTrip time.Duration
	sendErr   error
	probeErr  error
	// batchSizes has the operations of each batch that was sent.
	batchSizes []int
	probes     atomic.Int64
}

func run(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, roundTrip: 100 * time.Microsecond}
		r.Batcher = New(Config{Send: r.sendToShard, Probe: r.probeShard, Timeout: timeout, Clock: SystemClock{}, Log: slog.New(slog.NewTextHandler(&r.log, nil))})
		defer r.Close()
		test(r)
	})
}

func (r *rig) sendToShard(ctx context.Context, transactions []*script.Transaction) {
	r.mu.Lock()
	ops := 0
	for _, transaction := range transactions {
		ops += len(transaction.Ops)
	}
	r.batchSizes = append(r.batchSizes, ops)
	roundTrip := r.roundTrip
	err := r.sendErr
	r.mu.Unlock()
	select {
	case <-time.After(roundTrip):
		store.Fail(transactions, err)
	case <-ctx.Done():
		store.Fail(transactions, ctx.Err())
	}
}

func (r *rig) probeShard(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.probes.Add(1)
	return r.probeErr
}

// setShard changes how the shard answers from now on.
func (r *rig) setShard(roundTrip time.Duration, sendErr, probeErr error) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.roundTrip = roundTrip
	r.sendErr = sendErr
	r.probeErr = probeErr
}

// pass lets time pass, and then everything that is due run.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// trackedJob knows when it was done.
type trackedJob struct {
	Job
	doneAt atomic.Pointer[time.Time]
}

func (j *trackedJob) isDone() bool { return j.doneAt.Load() != nil }

func (r *rig) newJob(ops int) *trackedJob {
	job := new(trackedJob)
	job.Ops = make([]*script.Op, ops)
	job.Done = func() {
		if job.doneAt.Swap(new(time.Now())) != nil {
			r.Error("a job was done twice")
		}
	}
	return job
}

// call submits a job, and lets a sender take it if one is free.
func (r *rig) call(ops int, deadline time.Duration) *trackedJob {
	job := r.newJob(ops)
	job.Context = r.Context()
	job.Deadline = time.Now().Add(deadline)
	r.Submit(&job.Job, time.Now())
	synctest.Wait()
	return job
}

func (r *rig) settle(ops int) *trackedJob {
	job := r.newJob(ops)
	r.Settle(&job.Job)
	synctest.Wait()
	return job
}

// occupySenders leaves the eager senders waiting for a reply.
func (r *rig) occupySenders() {
	for range eagerSenders {
		r.call(1, time.Hour)
	}
}

func (r *rig) wantDone(job *trackedJob, want error) {
	r.Helper()
	if !job.isDone() {
		r.Fatalf("the job is not done; want the error %v", want)
	}
	if !errors.Is(job.Err, want) {
		r.Fatalf("the job has the error %v, want %v", job.Err, want)
	}
}

func (r *rig) wantWaiting(job *trackedJob) {
	r.Helper()
	if job.isDone() {
		r.Fatalf("the job is done, with the error %v", job.Err)
	}
}

func (r *rig) wantBatches(sizes ...int) {
	r.Helper()
	if got := r.sentBatches(); !slices.Equal(got, sizes) {
		r.Fatalf("the batches had %v operations, want %v", got, sizes)
	}
}

// sentBatches returns the sizes of the batches in rising order, since two senders may take theirs at the same instant.
func (r *rig) sentBatches() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(slices.Values(r.batchSizes))
}

func (r *rig) wantLogged(text string, times int) {
	r.Helper()
	if got := r.log.Count(text); got != times {
		r.Errorf("%q was logged %d times, want %d:\n%s", text, got, times, &r.log)
	}
}

func TestCallsGatherWhileBatchesAreInFlight(t *testing.T) {
	run(t, func(r *rig) {
		for range 12 {
			r.call(1, time.Hour)
		}
		r.wantBatches(1, 1)
		r.pass(ms)
		r.wantBatches(1, 1, 10)
	})
}

func TestBatchIsBoundedButTakesAnyOneCall(t *testing.T) {
	run(t, func(r *rig) {
		r.occupySenders()
		for _, ops := range []int{200, 56, 1000} {
			r.call(ops, time.Hour)
		}
		r.pass(ms)
		r.wantBatches(1, 1, 256, 1000)
	})
}

func TestOnlyAFarStoreGetsMoreBatchesInFlight(t *testing.T) {
	for roundTrip, want := range map[time.Duration]int{ms / 2: eagerSenders, 3 * ms: eagerSenders + 3, 100 * ms: maxSenders} {
		run(t, func(r *rig) {
			r.setShard(roundTrip, nil, nil)
			r.call(1, time.Hour)
			r.pass(roundTrip)
			for range 20 {
				r.call(maxBatchOps, time.Hour)
			}
			if got := len(r.sentBatches()) - 1; got != want {
				r.Errorf("at %v, %d batches are in flight, want %d", roundTrip, got, want)
			}
		})
	}
}

func TestPanicEndsOnlyItsBatch(t *testing.T) {
	run(t, func(r *rig) {
		r.config.Send = func(context.Context, []*script.Transaction) { panic("broken") }
		if job := r.call(1, time.Hour); job.Err == nil {
			r.Error("there is no error")
		}
		r.config.Send = r.sendToShard
		job := r.call(1, time.Hour)
		r.pass(ms)
		r.wantDone(job, nil)
	})
}
