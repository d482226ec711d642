package limiter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// ErrLocalFailed is wrapped by the error of a call that neither the store nor the local store could decide.
var ErrLocalFailed = errors.New("the call could not be decided locally")

const (
	// MaxLocalCounters is the most counters that a local store should hold.
	MaxLocalCounters = 250_000
	// quietTime is how long no call must have been decided locally for an outage to end. A store that
	// comes and goes thus has one outage, and its clients get one allowance.
	quietTime = 10 * time.Second
)

// fallback decides calls in this process when the store cannot. The package comment has the outline.
type fallback struct {
	limiter *Limiter
	// outage is the one in progress, or else the next.
	outage   atomic.Pointer[outage]
	replicas replicaCount
	waits    waitTable
	unsent   unsentHits

	decided, failed atomic.Uint64
	failureLog      rate.Sometimes

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// outage holds the local counters of one outage.
type outage struct {
	// counters is a Limiter on the local store.
	counters   *Limiter
	releasable releasableCounters
	// firstUse and lastUse are in Unix milliseconds, and 0 until the outage has begun.
	firstUse, lastUse atomic.Int64

	// inUse is held for reading by each user of counters.
	inUse  sync.RWMutex
	closed bool
}

// SetLocal says whether any check may have Local set. Until it has been called with true, local
// decisions cost nothing, and are not made. It must not be called concurrently with itself or with Close.
func (l *Limiter) SetLocal(wanted bool) {
	if f := l.fallback.Load(); f != nil {
		f.replicas.wanted.Store(wanted)
	} else if wanted && l.opts.NewLocalStore != nil {
		l.fallback.Store(l.startFallback())
	}
}

func (l *Limiter) startFallback() *fallback {
	ctx, stop := context.WithCancel(context.Background())
	f := &fallback{limiter: l, stop: stop, failureLog: rate.Sometimes{Interval: 10 * time.Second}}
	f.outage.Store(l.newOutage())
	f.replicas.limiter = l
	f.replicas.onAnswer = func() { f.endOutageIfQuiet(l.now()) }
	f.replicas.wanted.Store(true)
	f.unsent.limiter = l
	f.unsent.wake = make(chan struct{}, 1)
	f.workers.Go(func() { f.replicas.run(ctx) })
	f.workers.Go(func() { f.unsent.run(ctx) })
	return f
}

// close hands the unsent hits to the backlog, for as long as the deadline allows.
func (f *fallback) close(deadline time.Time) {
	f.stop()
	f.workers.Wait()
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	f.unsent.sendAll(ctx)
	if o := f.outage.Swap(nil); o != nil {
		o.close()
	}
}

func (l *Limiter) newOutage() *outage {
	counters := New(Options{Store: l.opts.NewLocalStore(), Timeout: l.opts.Timeout, Clock: l.opts.Clock})
	// The first run compiles the script, for which a call whose deadline is near has no time.
	_ = counters.Decide(context.Background(), &Call{Checks: []Check{standIn(Check{}, false)}})
	return &outage{counters: counters}
}

func (o *outage) close() {
	o.inUse.Lock()
	defer o.inUse.Unlock()
	o.closed = true
	_ = o.counters.Close() // memory has nothing to report
}

// withOutage calls use with the current outage, which stays open until use returns.
func (f *fallback) withOutage(use func(*outage) error) error {
	for {
		o := f.outage.Load()
		if o == nil {
			return errors.New("the service is stopping")
		}
		o.inUse.RLock()
		if !o.closed {
			defer o.inUse.RUnlock()
			return use(o)
		}
		o.inUse.RUnlock()
	}
}

// endOutage drops the local counters if every shard is answering, so that the next outage starts from zero.
func (f *fallback) endOutage() {
	ended := f.outage.Load()
	if ended == nil || ended.firstUse.Load() == 0 || f.limiter.Err() != nil {
		return
	}
	// Marking it first keeps concurrent callers from each making a new local store.
	if ended.firstUse.Swap(0) == 0 {
		return
	}
	next := f.limiter.newOutage()
	if f.outage.CompareAndSwap(ended, next) {
		go ended.close()
	} else {
		next.close()
	}
}

// onShardReturn runs when a shard's circuit breaker has closed.
func (l *Limiter) onShardReturn() {
	if f := l.fallback.Load(); f != nil {
		f.unsent.sendSoon()
	}
}

// noteVerdict is told of each call that the store has decided.
func (f *fallback) noteVerdict(call *Call, now time.Time) {
	f.waits.update(call, now)
	f.endOutageIfQuiet(now)
}

func (f *fallback) endOutageIfQuiet(now time.Time) {
	if o := f.outage.Load(); o != nil {
		lastUse := o.lastUse.Load()
		if lastUse != 0 && now.UnixMilli()-lastUse > quietTime.Milliseconds() {
			f.endOutage()
		}
	}
}

// localVerdict is what an attempt must know of a local decision, in order to settle with the store.
type localVerdict struct {
	at     time.Time
	denied bool
	// charges has one item for each check.
	charges []localCharge
}

type localCharge struct {
	owed bool
	// reset is that of the check's Result.
	reset time.Duration
}

// decide completes a verdict for which the store has given some results or none.
func (f *fallback) decide(call *Call) (*localVerdict, error) {
	now := f.limiter.now()
	local := Call{Checks: make([]Check, len(call.Checks))}
	replicas := f.replicas.lastSeen()
	for i := range call.Checks {
		local.Checks[i] = f.localCheck(&call.Checks[i], &call.Results[i], replicas, now)
	}
	err := f.withOutage(func(o *outage) error {
		o.firstUse.CompareAndSwap(0, now.UnixMilli())
		o.lastUse.Store(now.UnixMilli())
		if err := o.counters.Decide(context.Background(), &local); err != nil {
			return err
		}
		call.Token, call.HoldsSlot = o.releasable.issueToken(call.Checks, &local, now)
		return nil
	})
	if err != nil {
		f.failed.Add(1)
		f.failureLog.Do(func() {
			f.limiter.opts.Log.Error("on_store_error: local cannot count some calls, and answers them with an error", "error", err)
		})
		return nil, fmt.Errorf("%w: %w", ErrLocalFailed, err)
	}
	f.decided.Add(1)
	return adoptVerdict(call, &local, now), nil
}

// localCheck returns what the local store is asked in place of a check. It puts a remembered wait in
// the check's result, and makes the result Unknown if the local store is to give it.
func (f *fallback) localCheck(check *Check, result *Result, replicas uint64, now time.Time) Check {
	if check.Local && check.InFlight && !result.Over {
		*result = Result{Unknown: true} // Without a receipt, the store's slot is given back.
	}
	if check.Local && result.Unknown {
		f.waits.apply(check, result, now)
	}
	switch {
	case !result.Unknown:
		return standIn(*check, result.Over)
	case check.Local:
		return shareOf(*check, replicas)
	}
	ignored := standIn(*check, false)
	ignored.Role = Shadow
	return ignored
}

// standIn returns a check that counts nothing, and is always or never over. It gives a result that is
// already known its due weight in the local verdict. Its key is the zero Key.
func standIn(check Check, over bool) Check {
	limit := Limit{Window: time.Second, Count: 1}
	if over {
		limit.Count = 0
	}
	return Check{Limit: limit, Kind: Look, Role: roleOf(&check), Joined: check.Joined}
}

func isStandIn(check *Check) bool { return check.Key == Key{} }

// shareOf returns a check with this replica's share of its limit. A cost that is above the share takes
// all of it, because the call could otherwise never be admitted.
func shareOf(check Check, replicas uint64) Check {
	check.Limit.Count = (check.Limit.Count + replicas - 1) / replicas
	check.Limit.Burst = (check.Limit.Burst + replicas - 1) / replicas
	if check.Kind == Charge || check.Kind == Spent {
		check.Cost = min(check.Cost, check.Limit.Capacity())
	}
	check.ReleaseOn = "" // A local token needs no receipt.
	return check
}

// adoptVerdict puts the results of a local call in the call that it was made for.
func adoptVerdict(call, local *Call, now time.Time) *localVerdict {
	verdict := &localVerdict{at: now, charges: make([]localCharge, len(call.Checks))}
	for i := range local.Checks {
		if share := &local.Checks[i]; !isStandIn(share) {
			call.Results[i] = local.Results[i]
			// The other replicas' shares count as used, so that the rest is what this one will admit.
			call.Results[i].Used += call.Checks[i].Limit.Capacity() - share.Limit.Capacity()
		}
	}
	call.judge(local.Checks)
	call.Cached = local.Cached
	verdict.denied = call.Denied
	for i := range call.payers(local.Checks) {
		verdict.charges[i] = localCharge{owed: true, reset: call.Results[i].Reset}
	}
	return verdict
}

// fallBack decides a call locally if it asks for that. It returns nil if it has, and otherwise why
// the call has no verdict.
func (a *attempt) fallBack(call *Call, storeErr error) error {
	if a.fallback == nil || call.Denied || a.ctx.Err() != nil {
		return storeErr
	}
	verdict, err := a.fallback.decide(call)
	if err != nil {
		return errors.Join(storeErr, err)
	}
	a.local = verdict
	call.StoreErr = storeErr
	return nil
}

// settleLocalVerdict brings the store in line with a local decision. A charge that the store has made
// stays if the call owes it. One that it is known not to have made is kept for later.
//
// Requests in flight are left out, because no receipt in the store would ever release them.
func (a *attempt) settleLocalVerdict() {
	a.Denied = a.local.denied
	unsent := map[Key]*item{}
	for i := range a.items {
		it := &a.items[i]
		it.owed = a.local.charges[i].owed && !it.check.InFlight
		if !it.owed || it.check.Kind != Charge || it.applied || it.unconfirmed || !it.check.Local && !it.answered {
			continue
		}
		// A counter that is named twice pays the larger cost.
		if other := unsent[it.op.Key]; other == nil || it.check.Cost > other.check.Cost {
			unsent[it.op.Key] = it
		}
	}
	for _, it := range unsent {
		a.fallback.unsent.add(it.check, a.local.at, a.local.charges[it.index].reset)
	}
	a.settleFailure(func(*item) bool { return true })
}
