package batch

import (
	"context"
	"errors"
	"testing"
	"time"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

var errRefused = store.NotRun(errors.New("connection refused"))

func (r *rig) wantOpen(want bool) {
	r.Helper()
	if err := r.Err(); (err != nil) != want {
		r.Fatalf("the circuit breaker has the error %v; want it open: %t", err, want)
	}
}

func (r *rig) stopShard() {
	r.Helper()
	r.setShard(0, errRefused, errRefused)
	r.Probe()
	r.wantOpen(true)
}

func TestOneFailedBatchLeavesTheBreakerClosed(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(0, errLost, nil)
		r.wantDone(r.call(1, time.Hour), errLost)
		r.wantDone(r.call(1, time.Hour), errLost)
		r.wantOpen(false)
		r.wantLogged("a batch failed", 1)
	})
}

func TestErrorOfOneSlotIsNoReasonToProbe(t *testing.T) {
	run(t, func(r *rig) {
		for _, err := range []error{store.ErrOneSlot, script.ErrUnreachable} {
			r.setShard(0, err, errRefused)
			r.wantDone(r.call(1, time.Hour), err)
			r.wantOpen(false)
		}
	})
}

func TestBreakerOpensWhenTheProbeFailsAndClosesWhenOneSucceeds(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(0, errLost, errRefused)
		r.wantDone(r.call(1, time.Hour), errLost)
		r.wantDone(r.call(1, time.Hour), store.ErrNotRun)
		r.wantBatches(1)

		r.pass(time.Second)
		if probes := r.probes.Load(); probes != 11 {
			r.Errorf("there were %d probes in a second, want 11", probes)
		}
		r.setShard(0, nil, nil)
		r.pass(probeInterval - 1)
		r.wantOpen(true)
		r.pass(1)
		r.wantDone(r.call(1, time.Hour), nil)
		r.wantLogged("level=ERROR", 1)
		r.wantLogged("the store is back", 1)
	})
}

func TestOverdueBatchOpensTheBreakerAndItsReplyIsStillRead(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(3*timeout, nil, errRefused)
		sent := r.call(1, time.Hour)
		r.call(1, time.Hour)
		queued := r.call(1, time.Hour)
		r.pass(timeout - 1)
		r.wantOpen(false)
		r.pass(1)
		r.wantDone(queued, store.ErrNotRun)

		// Another server takes over while the first still has both batches.
		r.setShard(0, nil, nil)
		r.pass(probeInterval)
		r.wantDone(r.call(1, time.Hour), nil)
		r.wantWaiting(sent)
		r.pass(2 * timeout)
		r.wantDone(sent, nil)
		if r.senders != 0 {
			r.Errorf("an idle batcher counts %d senders", r.senders)
		}
	})
}

func TestReplyIsNotAwaitedForEver(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(time.Hour, nil, errRefused)
		job := r.settle(1)
		r.pass(replyPatience * timeout)
		r.wantDone(job, context.DeadlineExceeded)
	})
}

func TestOnlyAnIdleShardIsProbed(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(0, nil, errRefused)
		r.call(1, time.Hour)
		r.pass(time.Second - 1)
		r.ProbeIfIdle(time.Second)
		r.pass(1)
		r.wantOpen(false)
		r.ProbeIfIdle(time.Second)
		r.pass(0)
		r.wantOpen(true)
	})
}

func TestBacklogWaitsOutAnOutageOfAnyLength(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(0, errRefused, errRefused)
		refused := r.settle(1)
		r.pass(time.Minute)
		held := r.settle(2)
		r.pass(time.Minute)
		r.wantWaiting(refused)
		if got := r.Backlog(); got != 3 {
			r.Errorf("the backlog has %d operations, want 3", got)
		}

		r.setShard(0, nil, nil)
		r.pass(probeInterval)
		r.wantDone(refused, nil)
		r.wantDone(held, nil)
		r.wantBatches(1, 3)
		if want := time.Minute + probeInterval; held.Age != want {
			r.Errorf("the settlement's age is %v, want %v", held.Age, want)
		}
	})
}

func TestOrderedSettlementsNeverOvertakeEachOther(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(ms, store.NotRun(store.ErrOneSlot), nil)
		var jobs []*trackedJob
		for range 3 {
			job := r.newJob(maxBatchOps)
			job.Ordered = true
			r.Settle(&job.Job)
			jobs = append(jobs, job)
		}
		// The first is refused once, and waits for its next try. Other settlements go on.
		r.setShard(ms, nil, nil)
		unordered := r.settle(1)
		r.pass(retryDelay)
		r.wantDone(unordered, nil)
		r.wantWaiting(jobs[1])

		r.pass(4 * ms)
		for i, job := range jobs {
			r.wantDone(job, nil)
			if i > 0 && job.doneAt.Load().Sub(*jobs[i-1].doneAt.Load()) != ms {
				r.Errorf("job %d did not follow the one before it", i)
			}
		}
	})
}

func TestSettlementWithAnUnknownOutcomeIsNotSentAgain(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(0, errLost, nil)
		r.wantDone(r.settle(1), errLost)
		r.pass(time.Minute)
		r.wantBatches(1)
	})
}

func TestSettlementThatAHealthyShardKeepsRefusingIsGivenUp(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(0, store.NotRun(store.ErrOneSlot), nil)
		job := r.settle(1)
		r.pass(maxRefusals*retryDelay - 1)
		r.wantWaiting(job)
		r.pass(1)
		r.wantDone(job, store.ErrOneSlot)
	})
}

func TestBacklogIsBounded(t *testing.T) {
	run(t, func(r *rig) {
		r.stopShard()
		for range MaxBacklog / 100 {
			r.wantWaiting(r.settle(100))
		}
		r.wantDone(r.settle(1), ErrBacklogFull)
	})
}

func TestLongBacklogLeavesRoomForCalls(t *testing.T) {
	run(t, func(r *rig) {
		r.stopShard()
		var last *trackedJob
		for range 10_000 {
			last = r.settle(1)
		}
		r.setShard(ms/2, nil, nil)
		r.pass(probeInterval)
		call := r.call(1, time.Hour)
		r.pass(ms)
		r.wantDone(call, nil)
		r.wantWaiting(last)
	})
}

func TestCloseFailsAllThatWaits(t *testing.T) {
	run(t, func(r *rig) {
		r.setShard(time.Hour, nil, nil)
		r.occupySenders()
		call := r.call(1, time.Hour)
		settlement := r.settle(1)
		r.Close()
		for _, job := range []*trackedJob{call, settlement, r.call(1, time.Hour), r.settle(1)} {
			r.wantDone(job, store.ErrNotRun)
		}
		r.wantLogged("level=ERROR", 0)
	})
}
