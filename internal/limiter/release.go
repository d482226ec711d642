package limiter

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/limiter/script"
)

// issueToken stores a receipt for an admitted call, and sets the token that releases it.
//
// If the receipt cannot be stored in time, the call is admitted with no token, and keeps its hits.
// But a request in flight cannot be counted without a token, so such a call fails.
func (a *attempt) issueToken() error {
	lines := a.receiptLines()
	if len(lines) == 0 {
		return nil
	}
	var random [16]byte
	rand.Read(random[:])
	token := hex.EncodeToString(random[:])

	keep := &script.Op{Key: a.limiter.keys.receiptKey(token), Receipt: script.EncodeReceipt(lines)}
	keep.Action = script.KeepReceipt
	for _, line := range lines {
		keep.ChargedExpiry = max(keep.ChargedExpiry, line.Expiry)
	}
	inFlight := slices.ContainsFunc(a.checks, func(c Check) bool { return c.InFlight })
	err := a.limiter.sendAndWait(a.ctx, a.deadline, keep)
	if err == nil {
		a.Token = token
		a.HoldsSlot = inFlight
		return nil
	}
	if !inFlight {
		return nil
	}
	return err
}

// receiptLines returns a line for each counter of an admitted call that has ReleaseOn and was charged.
func (a *attempt) receiptLines() []script.ReceiptLine {
	var lines []script.ReceiptLine
	var lineOfKey map[Key]int
	for i := range a.items {
		it := &a.items[i]
		if it.check.ReleaseOn == "" || a.Denied || !it.result.Charged || it.expiry == 0 {
			continue
		}
		if lineOfKey == nil {
			lineOfKey = map[Key]int{}
		}
		if line, found := lineOfKey[it.op.Key]; found {
			lines[line].Hits = max(lines[line].Hits, it.cost)
			continue
		}
		lineOfKey[it.op.Key] = len(lines)
		lines = append(lines, script.ReceiptLine{Key: it.op.Key, Limit: it.check.Limit, Hits: it.cost, Expiry: it.expiry, ReleaseOn: it.check.ReleaseOn})
	}
	return lines
}

// sendAndWait sends operations on one key to its shard, and waits for them. deadline may be zero.
func (l *Limiter) sendAndWait(ctx context.Context, deadline time.Time, ops ...*script.Op) error {
	now := time.Now()
	w := l.newWaiter()
	job := &batch.Job{
		Transaction: script.Transaction{Ops: ops},
		Done:        w.jobDone, Context: ctx, Deadline: l.giveUpTime(deadline, now),
	}
	w.expect(1, job.Deadline, nil)
	l.shardOf(ops[0].Key, ops[0].Limit, true).batcher.Submit(job, now)
	if !w.wait() || errors.Is(job.Err, batch.ErrExpired) {
		return ErrTimeout
	}
	return job.Err
}

// Release spends a token. It calls applies with the ReleaseOn of each check that the token's call
// charged, and gives that charge back if it returns true. An unknown, used or expired token gives
// back nothing.
//
// An error says that the release is not done yet. It then waits in the backlog, and applies is
// called later, on another goroutine.
func (l *Limiter) Release(ctx context.Context, token string, applies func(releaseOn string) bool) error {
	if f := l.fallback.Load(); f != nil && strings.HasPrefix(token, localTokenPrefix) {
		return f.release(token, applies)
	}
	now := time.Now()
	w := l.newWaiter()
	w.expect(1, l.giveUpTime(answerDeadline(ctx, now), now), nil)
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

// giveBack releases the hits of receipt lines, and calls done when all have finished.
func (l *Limiter) giveBack(lines []script.ReceiptLine, done func(error)) {
	jobs := make([]batch.Job, len(lines))
	var unfinished atomic.Int32
	unfinished.Store(int32(len(lines)) + 1)
	finishOne := func() {
		if unfinished.Add(-1) > 0 {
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
