package limiter

import (
	"errors"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/limiter/script"
	"rls/internal/store"
)

// settlement brings one counter from what the store has done to what the call owes.
type settlement struct {
	job batch.Job
	// items are the call's checks on the counter. looks has a fresh look for each, in the same order.
	items []*item
	looks []*script.Op
	// record is the operation that records the spent costs, or nil.
	record *script.Op
}

// settleAndWait settles a call that has its verdict, and completes its results.
func (a *attempt) settleAndWait() {
	if a.hasDifference() {
		a.settleWithResults()
	}
	for i := range a.items {
		it := &a.items[i]
		it.result.Charged = it.check.Kind == Spent || it.check.Kind == Charge && it.owed
	}
}

// settleUndecided settles a call whose caller gets no verdict from the store. complete says that the
// store has made all the call's charges nonetheless.
func (a *attempt) settleUndecided(complete bool) {
	if a.local != nil {
		a.settleLocalVerdict()
		return
	}
	a.settleFailure(func(it *item) bool { return complete && a.survivesFailure(it) })
}

// settleFailure gives back a call's charges, except those that it owes and that keep says.
func (a *attempt) settleFailure(keep func(*item) bool) {
	for i := range a.items {
		it := &a.items[i]
		it.owed = it.owed && keep(it)
	}
	if !a.hasDifference() {
		return
	}
	for _, s := range a.planSettlements(a.deniedOnError) {
		_ = a.limiter.submitSettlement(&s.job, nil) // a shard that is down only delays it
	}
}

// survivesFailure reports whether a charge stays when the store has admitted the call, but the caller
// gets an error. The request may still go through, but nothing would ever release it.
func (a *attempt) survivesFailure(it *item) bool { return !a.deniedOnError && !it.check.InFlight }

// settleWithResults waits for the settlements, so that the results show them, and so that the
// client's next call finds them done. If they are late, the results stay as they are.
func (a *attempt) settleWithResults() {
	settlements := a.planSettlements(false)
	if len(settlements) == 0 {
		return
	}
	w := a.limiter.newWaiter()
	w.expect(len(settlements), a.limiter.giveUpTime(a.deadline, time.Now()), nil)
	for _, s := range settlements {
		s.addLooks()
		_ = a.limiter.submitSettlement(&s.job, w.jobDone) // a shard that is down only delays it
	}
	if !w.wait() {
		return
	}
	for _, s := range settlements {
		if s.job.Err == nil {
			s.updateItems()
		}
	}
	a.judge(a.checks) // a recorded cost may have lengthened the wait
}

// hasDifference reports whether any item may need a settlement. Most calls have none.
func (a *attempt) hasDifference() bool {
	for i := range a.items {
		if !a.items[i].isSettled() {
			return true
		}
	}
	return false
}

func (it *item) isSettled() bool {
	if it.op.Action == script.Refund {
		return it.applied
	}
	if it.applied {
		return it.owed
	}
	return it.spent == 0
}

// planSettlements returns what must be sent, and marks the items as settled. deniedByPolicy says
// that the request is denied although the store has not said so.
func (a *attempt) planSettlements(deniedByPolicy bool) []*settlement {
	byKey := map[Key]*settlement{}
	for i := range a.items {
		if it := &a.items[i]; !it.isSettled() {
			byKey[it.op.Key] = new(settlement)
		}
	}
	for i := range a.items {
		if s := byKey[a.items[i].op.Key]; s != nil {
			s.items = append(s.items, &a.items[i])
		}
	}

	var settlements []*settlement
	for _, s := range byKey {
		a.planSettlement(s, deniedByPolicy)
		if len(s.job.Ops) > 0 {
			settlements = append(settlements, s)
		}
	}
	for i := range a.items {
		a.items[i].markSettled()
	}
	return settlements
}

func (it *item) markSettled() {
	it.unconfirmed = false
	it.applied = it.op.Action == script.Refund || it.applied && it.owed
	if !it.applied {
		it.spent = 0
	}
}

// planSettlement adds the operations that a counter needs: the refunds that did not run, the return
// of a charge that is not owed, and the spent costs that are not recorded.
func (a *attempt) planSettlement(s *settlement, deniedByPolicy bool) {
	// A counter that is named twice was charged the larger cost, and keeps the larger one that is owed.
	var charged *item
	var kept uint64
	var spender *item
	spentUnconfirmed := false
	for _, it := range s.items {
		switch {
		case it.op.Action == script.Refund && it.unconfirmed:
			a.limiter.stats.unconfirmed.Add(1)
		case it.op.Action == script.Refund && !it.applied:
			s.add(it, script.Params{Action: script.Refund, Cost: it.cost})
		case it.op.Action == script.Refund:
		case it.unconfirmed:
			spentUnconfirmed = true
		case it.applied && (charged == nil || it.cost > charged.cost):
			charged = it
		}
		if it.op.Action == script.Charge && it.applied && it.owed {
			kept = max(kept, it.cost)
		}
		if it.check.Kind == Spent && it.spent > 0 {
			spender = it
		}
	}

	if charged != nil && charged.cost > kept {
		s.add(charged, script.Params{Action: script.Release, Cost: charged.cost - kept, ChargedExpiry: charged.expiry})
	}
	switch {
	case spender == nil || kept > 0: // any cost that is kept includes the spent ones
	case spentUnconfirmed:
		a.limiter.stats.unconfirmed.Add(1)
	default:
		s.record = s.add(spender, script.Params{
			Action:     script.Record,
			Cost:       spender.spent,
			Calendar:   spender.op.Calendar,
			Denied:     a.countsAsDenied(spender.check, spender.owed) || deniedByPolicy,
			WantExpiry: true,
		})
	}
}

func (s *settlement) add(it *item, params script.Params) *script.Op {
	op := &script.Op{Key: it.op.Key, Params: params}
	op.Limit = it.check.Limit
	op.Override = it.check.Override
	// A refund stops at zero, so it must not overtake the cost that it is for.
	s.job.Ordered = s.job.Ordered || op.Action == script.Record || op.Action == script.Refund
	s.job.Ops = append(s.job.Ops, op)
	return op
}

// addLooks asks how the counter stands for each item, once it is settled.
func (s *settlement) addLooks() {
	for _, it := range s.items {
		s.looks = append(s.looks, s.add(it, script.Params{Action: script.Charge, Need: it.op.Need}))
	}
}

// updateItems puts the settled counter in the results. Which checks are over does not change.
func (s *settlement) updateItems() {
	for i, it := range s.items {
		look := &s.looks[i].Outcome
		it.result.Used = look.Used
		if it.op.Action == script.Refund && look.Status == script.Over {
			continue // its wait would be that of a check, and not for the next hit to expire
		}
		it.readWait(look)
		if s.record != nil && it.check.Kind == Spent {
			it.expiry = s.record.Expiry
		}
	}
}

// submitSettlement puts a job of one key in its shard's backlog, and counts it if it is lost. It
// returns an error if the shard is down, and the job must wait for it. done may be nil.
func (l *Limiter) submitSettlement(job *batch.Job, done func()) error {
	job.Done = func() {
		switch {
		case errors.Is(job.Err, store.ErrNotRun):
			l.stats.dropped.Add(1)
		case job.Err != nil:
			l.stats.unconfirmed.Add(1)
		}
		if done != nil {
			done()
		}
	}
	op := job.Ops[0]
	batcher := l.shardOf(op.Key, op.Limit, true).batcher
	batcher.Settle(job)
	return batcher.Err()
}
