package batch

import (
	"context"
	"errors"
	"testing"
	"time"

	"rls/internal/store"
)

func TestCallThatExpiresOrIsCancelledInTheQueueIsNotSent(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(30*ms, nil, nil)
		r.occupySenders()
		expired := r.call(2, 20*ms)
		cancelled := r.call(3, time.Hour)
		ctx, cancel := context.WithCancel(r.Context())
		cancelled.Context = ctx
		cancel()
		patient := r.call(4, 31*ms)

		r.pass(60 * ms)
		r.wantDone(expired, ErrExpired)
		r.wantDone(cancelled, store.ErrNotRun)
		r.wantDone(patient, nil)
		r.wantBatches(1, 1, 4)
	})
}

func TestFullQueueShedsAtOnce(t *testing.T) {
	run(t, func(r *rig) {
		r.occupySenders()
		for range maxQueueWeight / (1 + callWeight) {
			r.wantWaiting(r.call(1, time.Hour))
		}
		r.wantDone(r.call(1, time.Hour), ErrOverloaded)
		settlement := r.settle(1)

		r.pass(100 * ms)
		r.wantDone(settlement, nil)
		r.wantWaiting(r.call(1, time.Hour))
	})
}

// offer submits a full batch at each interval, and returns the jobs when all are done.
func (r *rig) offer(batches int, interval, deadline time.Duration) []*trackedJob {
	var jobs []*trackedJob
	for range batches {
		jobs = append(jobs, r.call(maxBatchOps, deadline))
		r.pass(interval)
	}
	r.pass(deadline)
	return jobs
}

func TestBurstIsNotShed(t *testing.T) {
	run(t, func(r *rig) {
		// The last of these waits 45 ms of its 50.
		r.setShard(900*time.Microsecond, nil, nil)
		for _, job := range r.offer(100, 0, 50*ms) {
			r.wantDone(job, nil)
		}
	})
}

func TestLastingOverloadKeepsTheStoreBusyWithTimelyCalls(t *testing.T) {
	run(t, func(r *rig) {
		// The store takes 2,500 batches a second, and three times that is offered for two seconds.
		const roundTrip = 800 * time.Microsecond
		const deadline = 20 * ms
		r.setShard(roundTrip, nil, nil)
		jobs := r.offer(15_000, roundTrip/6, deadline)

		answered := 0
		for _, job := range jobs[7500:] {
			switch {
			case job.Err == nil:
				answered++
				if took := job.doneAt.Load().Sub(job.queuedAt); took > deadline/4+roundTrip {
					r.Fatalf("an answer took %v", took)
				}
			case !errors.Is(job.Err, ErrOverloaded):
				r.Fatalf("a call has the error %v", job.Err)
			}
		}
		if answered < 2490 {
			r.Errorf("%d were answered in the last second, want 2500", answered)
		}
	})
}

func TestSheddingEndsWithTheOverload(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(900*time.Microsecond, nil, nil)
		r.offer(2000, 100*time.Microsecond, 20*ms)
		for _, job := range r.offer(100, 0, 50*ms) {
			r.wantDone(job, nil)
		}
	})
}
