package limiter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/limiter/script"
	"rls/internal/store"
)

// attempt takes one call to the store, in one or more rounds.
//
// It outlives a caller that stops waiting, because what the store did with the call must still be
// settled when the reply comes.
type attempt struct {
	limiter *Limiter
	ctx     context.Context
	// deadline is when the caller needs its answer, or zero.
	deadline      time.Time
	checks        []Check
	deniedOnError bool
	Verdict

	items []item
	// round is the items that are being sent, and parts is those items by shard.
	round []*item
	parts []part
	// oneKeyAtATime is set once a shard could not reach all its keys, as while a slot moves.
	oneKeyAtATime bool
	waiter        *waiter

	// fallback is nil unless the call may be decided locally, and local is nil unless it has been.
	fallback *fallback
	local    *localVerdict
	// halfFinished is set by the first of the two that an abandoned attempt waits for: the store's
	// reply, and the caller's local decision.
	halfFinished atomic.Bool
}

// part is the items of one shard in one round.
type part struct {
	items []*item
	job   batch.Job
}

func (l *Limiter) newAttempt() *attempt { return &attempt{limiter: l, waiter: l.newWaiter()} }

// ask has the store decide a call. After an error, the call's verdict rests on what is known without the store.
func (l *Limiter) ask(ctx context.Context, call *Call, now time.Time) error {
	a := l.attempts.Get().(*attempt)
	a.begin(ctx, call, now)
	err := a.charge(now)
	if errors.Is(err, errAbandoned) {
		l.abandoned.Add(1)
		// The attempt keeps the call's slices, for the goroutine that will get the store's reply.
		call.Checks = slices.Clone(call.Checks)
		call.Verdict = a.verdictSoFar()
		defer a.finishLate()
		return a.fallBack(call, ErrTimeout)
	}
	decided := err == nil
	if decided {
		a.settleAndWait()
		err = a.issueToken()
	}
	call.Verdict = a.Verdict
	if err != nil {
		err = a.fallBack(call, err)
		a.settleUndecided(decided)
	}
	l.attempts.Put(a)
	return err
}

func (a *attempt) begin(ctx context.Context, call *Call, now time.Time) {
	a.ctx = ctx
	a.deadline = answerDeadline(ctx, now)
	a.checks = call.Checks
	a.deniedOnError = call.DeniedOnError
	a.Verdict = call.Verdict
	a.oneKeyAtATime = false
	a.local = nil
	a.fallback = nil
	if call.LocalOnError {
		a.fallback = a.limiter.fallback.Load()
	}
	a.plan()
}

// verdictSoFar judges an abandoned call by the checks that can never fit, and by the shards that have
// answered. Another goroutine may be finishing the attempt, so this reads only what that leaves alone.
func (a *attempt) verdictSoFar() Verdict {
	known := attempt{checks: a.checks}
	known.plan()
	for i := range a.parts {
		if p := &a.parts[i]; p.job.Succeeded() {
			for _, it := range p.items {
				copied := &known.items[it.index]
				copied.op.Outcome = it.op.Outcome
				copied.readOutcome()
			}
		}
	}
	known.judge(a.checks)
	return known.Verdict
}

// charge sends rounds until the call is denied, or all that it owes is charged.
func (a *attempt) charge(now time.Time) error {
	err := a.firstRound(now)
	// Each further round charges a shard or finds one more check over, so the loop ends.
	tightestOnly := true
	for !errors.Is(err, errAbandoned) {
		a.updateVerdict()
		if err != nil || !a.selectUnpaid(tightestOnly) {
			break
		}
		err = a.sendRound(chargeFirmly, time.Now())
		tightestOnly = false
	}
	return err
}

func (a *attempt) updateVerdict() {
	a.judge(a.checks)
	for i := range a.items {
		a.items[i].owed = false
	}
	for i := range a.payers(a.checks) {
		a.items[i].owed = true
	}
}

// chargeMode is how a round treats the costs.
type chargeMode uint8

const (
	// chargeFirmly charges each shard that has room.
	chargeFirmly chargeMode = iota
	// chargeProvisionally is for several shards, any of which may deny the call. It charges only
	// the shards whose counters stay at most half full.
	chargeProvisionally
	// lookOnly is for several shards, one of which will probably deny the call.
	lookOnly
)

// firstRound sends all items. A shard that cannot reach all its keys gets them again, one at a time.
func (a *attempt) firstRound(now time.Time) error {
	a.round = a.round[:0]
	for i := range a.items {
		a.round = append(a.round, &a.items[i])
	}
	a.route()
	err := a.sendRound(a.firstMode(), now)
	if err != nil || !a.oneKeyAtATime {
		return err
	}
	a.round = slices.DeleteFunc(a.round, func(it *item) bool { return it.answered })
	return a.sendRound(lookOnly, time.Now())
}

// route finds the shard of each item.
func (a *attempt) route() {
	for i := range a.items {
		it := &a.items[i]
		it.shard = a.limiter.shardOf(it.op.Key, it.op.Limit, a.oneKeyAtATime)
	}
}

func (a *attempt) firstMode() chargeMode {
	switch {
	case !a.isCrossShard():
		return chargeFirmly
	case a.limiter.fullCounters.hasAny(a.checks):
		return lookOnly
	}
	return chargeProvisionally
}

func (a *attempt) isCrossShard() bool {
	return slices.ContainsFunc(a.round, func(it *item) bool { return it.shard != a.round[0].shard })
}

// selectUnpaid makes a round of the shards that an admitted call still owes, and reports whether there are any.
//
// With tightestOnly it takes only the shard that has the least room. That one is the most likely to
// have filled since the first round, and then the others need not be charged and given back.
func (a *attempt) selectUnpaid(tightestOnly bool) bool {
	var tightest *item
	var unpaid map[shard]bool
	for i := range a.items {
		it := &a.items[i]
		if !it.owed || !it.needsCharge() {
			continue
		}
		if unpaid == nil {
			unpaid = map[shard]bool{}
			tightest = it
		}
		unpaid[it.shard] = true
		if it.roomLeft() < tightest.roomLeft() {
			tightest = it
		}
	}
	if tightest == nil {
		return false
	}

	a.round = a.round[:0]
	for i := range a.items {
		it := &a.items[i]
		selected := it.shard == tightest.shard || !tightestOnly && unpaid[it.shard]
		if selected && it.owed && !it.applied {
			a.round = append(a.round, it)
		}
	}
	return true
}

// roomLeft is how many more calls like this one the counter could take.
func (it *item) roomLeft() uint64 {
	capacity := it.check.Limit.Capacity()
	return (capacity - min(it.result.Used, capacity)) / it.cost
}

// sendRound sends the round's items, one transaction for each shard, and reads their outcomes.
func (a *attempt) sendRound(mode chargeMode, now time.Time) error {
	a.splitRound()
	// A charge can be given back only by its expiry. That takes a little longer to get, so it is
	// left out where the call is one transaction that will stand.
	mayGiveBack := len(a.round) < len(a.items) || len(a.parts) > 1 || a.deniedOnError || a.fallback != nil
	for _, it := range a.round {
		it.op.Cost = it.cost
		if it.op.Action != script.Charge {
			continue
		}
		if mode == lookOnly {
			it.op.Cost = 0
		}
		it.op.Provisional = mode == chargeProvisionally && it.cost > 0
		it.op.WantExpiry = it.op.Cost > 0 && (mayGiveBack || it.check.ReleaseOn != "")
	}

	deadline := a.limiter.giveUpTime(a.deadline, now)
	a.waiter.expect(len(a.parts), deadline, a)
	for i := range a.parts {
		p := &a.parts[i]
		p.job = batch.Job{
			Transaction: script.Transaction{Ops: p.job.Ops},
			Done:        a.waiter.jobDone, Context: a.ctx, Deadline: deadline, Siblings: len(a.parts) - 1,
		}
		p.items[0].shard.batcher.Submit(&p.job, now)
	}
	if !a.waiter.wait() {
		return errAbandoned
	}
	return a.readRound()
}

// splitRound puts the round's items in parts. Refunds go first, so that the checks of the same call see them.
func (a *attempt) splitRound() {
	a.parts = a.parts[:0]
	var partOfShard map[shard]int
	if len(a.round) > maxSearchedParts {
		partOfShard = map[shard]int{}
	}
	for _, refunds := range [...]bool{true, false} {
		for _, it := range a.round {
			if (it.op.Action == script.Refund) == refunds {
				p := a.partFor(it.shard, partOfShard)
				p.items = append(p.items, it)
				p.job.Ops = append(p.job.Ops, &it.op)
			}
		}
	}
}

// maxSearchedParts is the most parts for which a search is quicker than a map.
const maxSearchedParts = 16

// partFor returns the part of a shard, and adds it if there is none. index is nil for a small round.
func (a *attempt) partFor(s shard, index map[shard]int) *part {
	if index == nil {
		for i := range a.parts {
			if a.parts[i].items[0].shard == s {
				return &a.parts[i]
			}
		}
	} else if i, found := index[s]; found {
		return &a.parts[i]
	} else {
		index[s] = len(a.parts)
	}

	// Reuse the buffers of an earlier round.
	a.parts = slices.Grow(a.parts, 1)[:len(a.parts)+1]
	p := &a.parts[len(a.parts)-1]
	p.items = p.items[:0]
	p.job.Ops = p.job.Ops[:0]
	return p
}

// readRound updates the items from the finished parts, and returns the first error.
func (a *attempt) readRound() error {
	sharded := a.limiter.isSharded()
	var firstErr error
	for i := range a.parts {
		p := &a.parts[i]
		switch err := p.job.Err; {
		case err == nil:
			for _, it := range p.items {
				it.readOutcome()
				if sharded {
					a.limiter.fullCounters.update(it)
				}
			}
		case errors.Is(err, script.ErrUnreachable):
			a.oneKeyAtATime = true
			a.route()
		case errors.Is(err, batch.ErrExpired):
			firstErr = cmp.Or(firstErr, ErrTimeout)
		default:
			firstErr = cmp.Or(firstErr, err)
			for _, it := range p.items {
				it.unconfirmed = it.op.Cost > 0 && !errors.Is(err, store.ErrNotRun)
			}
		}
	}
	return firstErr
}

// finishLate is called twice for an abandoned attempt, in either order: when the store answers, and
// when the caller has its verdict or its error. The second call settles.
func (a *attempt) finishLate() {
	if !a.halfFinished.Swap(true) {
		return
	}
	defer a.limiter.abandoned.Add(-1)
	err := a.readRound()
	a.updateVerdict()
	a.settleUndecided(err == nil && !a.selectUnpaid(false))
}
