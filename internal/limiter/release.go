package limiter

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"sync/atomic"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/limiter/script"
)

// issueToken stores a receipt for an admitted call, and sets the token that releases it.
//
// If the receipt cannot be stored in time, the call stays admitted and gets no token. It then keeps
// its hits, except those on counters of requests in flight, which nothing else would give back.
func (a *attempt) issueToken() {
	lines, inFlight := a.receiptLines()
	if len(lines) == 0 {
		return
	}
	var random [16]byte
	rand.Read(random[:])
	token := hex.EncodeToString(random[:])

	keep := &script.Op{Key: a.limiter.keys.receiptKey(token), Receipt: script.EncodeReceipt(lines)}
	keep.Action = script.KeepReceipt
	for _, line := range lines {
		keep.ChargedExpiry = max(keep.ChargedExpiry, line.Expiry)
	}
	if err := a.limiter.runEach(a.ctx, []*script.Op{keep}); err != nil {
		a.limiter.giveBack(inFlight, nil)
		return
	}
	a.Token = token
}

// receiptLines returns a line for each counter that has ReleaseOn and was charged, and apart from
// that the lines of those that count requests in flight.
func (a *attempt) receiptLines() (all, inFlight []script.ReceiptLine) {
	var lineOfKey map[Key]int
	for i := range a.items {
		it := &a.items[i]
		if it.check.ReleaseOn == "" || !it.result.Charged || it.expiry == 0 {
			continue
		}
		if lineOfKey == nil {
			lineOfKey = map[Key]int{}
		}
		if line, found := lineOfKey[it.op.Key]; found {
			all[line].Hits = max(all[line].Hits, it.cost)
			continue
		}
		lineOfKey[it.op.Key] = len(all)
		all = append(all, script.ReceiptLine{Key: it.op.Key, Limit: it.check.Limit, Hits: it.cost, Expiry: it.expiry, ReleaseOn: it.check.ReleaseOn})
	}
	for i := range a.items {
		it := &a.items[i]
		if line, found := lineOfKey[it.op.Key]; found && it.check.InFlight {
			inFlight = append(inFlight, all[line])
			delete(lineOfKey, it.op.Key)
		}
	}
	return all, inFlight
}

// Release spends a token. It gives back what the token's call charged to each check whose ReleaseOn
// satisfies applies. An unknown, used or expired token gives back nothing.
//
// An error says that the release is not done yet. It then waits in the backlog, and applies is
// called later, on another goroutine.
func (l *Limiter) Release(ctx context.Context, token string, applies func(releaseOn string) bool) error {
	w := l.newWaiter()
	w.expect(1, l.giveUpTime(ctx, time.Now()), nil)
	var releaseErr error
	finish := func(err error) {
		releaseErr = err
		w.jobDone()
	}

	take := &script.Op{Key: l.keys.receiptKey(token), Params: script.Params{Action: script.TakeReceipt}}
	job := &batch.Job{Transaction: script.Transaction{Ops: []*script.Op{take}}}
	err := l.submitSettlement(job, func() {
		if job.Err != nil {
			finish(job.Err)
			return
		}
		lines, err := script.DecodeReceipt(take.Receipt)
		if err != nil {
			l.noteDamage(take.Key)
		}
		lines = slices.DeleteFunc(lines, func(line script.ReceiptLine) bool { return !applies(line.ReleaseOn) })
		l.giveBack(lines, finish)
	})
	if err != nil {
		return err
	}
	if !w.wait() {
		return ErrTimeout
	}
	return releaseErr
}

// giveBack releases the hits of receipt lines. If done is not nil, it is called when all have finished.
func (l *Limiter) giveBack(lines []script.ReceiptLine, done func(error)) {
	jobs := make([]batch.Job, len(lines))
	var unfinished atomic.Int32
	unfinished.Store(int32(len(lines)) + 1)
	finishOne := func() {
		if unfinished.Add(-1) > 0 || done == nil {
			return
		}
		var err error
		for i := range jobs {
			err = cmp.Or(err, jobs[i].Err)
		}
		done(err)
	}

	for i, line := range lines {
		job := &jobs[i]
		params := script.Params{Action: script.Release, Limit: line.Limit, Cost: line.Hits, ChargedExpiry: line.Expiry}
		job.Ops = []*script.Op{{Key: line.Key, Params: params}}
		_ = l.submitSettlement(job, func() { // a shard that is down only delays it
			if job.Err == nil {
				l.stats.released.Add(1)
			}
			finishOne()
		})
	}
	finishOne()
}
