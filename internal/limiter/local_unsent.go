package limiter

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/limiter/script"
)

const (
	// maxUnsentRuns bounds the memory of unsentHits.
	maxUnsentRuns = 2 * MaxLocalCounters
	unsentStripes = 256
	// runsPerWindow is how finely hits are timed. A hit expires at most that part of its window late.
	runsPerWindow = 50
	// unsentInterval is the time between two passes over the hits.
	unsentInterval = time.Second
	// pacedBacklog is the length of a backlog at which a pass waits, to leave room for costs and releases.
	pacedBacklog = 2000
)

// unsentHits keeps the hits that were admitted locally, until their shard can take them.
//
// They do not wait in the backlog, because an operation for each call would fill that within seconds.
// Here the hits of a counter add up, and those that have expired are dropped.
type unsentHits struct {
	limiter *Limiter
	stripes [unsentStripes]unsentStripe
	// runs counts those of all counters.
	runs atomic.Int64
	wake chan struct{}
}

type unsentStripe struct {
	mu       sync.Mutex
	counters map[Key]*unsentCounter
}

type unsentCounter struct {
	limit    Limit
	override bool
	// runs are oldest first, and there is at least one.
	runs []hitRun
}

// hitRun is hits that came close together. Its times are in Unix milliseconds.
type hitRun struct {
	hits   uint64
	lastAt int64
	// closesAt is when a new run must begin.
	closesAt int64
}

// lock returns the stripe of a key, locked.
func (u *unsentHits) lock(key Key) *unsentStripe {
	stripe := &u.stripes[key[0]]
	stripe.mu.Lock()
	return stripe
}

// add keeps the cost of a check. reset is that of its result, so that no run spans two fixed windows.
func (u *unsentHits) add(check *Check, at time.Time, reset time.Duration) {
	stripe := u.lock(check.Key)
	defer stripe.mu.Unlock()
	counter := stripe.counters[check.Key]
	if counter != nil {
		if last := &counter.runs[len(counter.runs)-1]; at.UnixMilli() < last.closesAt {
			last.hits = min(last.hits+check.Cost, script.MaxCount)
			last.lastAt = max(last.lastAt, at.UnixMilli())
			return
		}
	}
	if u.runs.Load() >= maxUnsentRuns {
		u.limiter.stats.dropped.Add(1)
		return
	}

	if counter == nil {
		if stripe.counters == nil {
			stripe.counters = map[Key]*unsentCounter{}
		}
		counter = &unsentCounter{limit: check.Limit, override: check.Override}
		stripe.counters[check.Key] = counter
	}
	length := check.Limit.Window / runsPerWindow
	if check.Limit.Algorithm == Fixed {
		length = reset
	}
	counter.runs = append(counter.runs, hitRun{hits: check.Cost, lastAt: at.UnixMilli(), closesAt: at.Add(length).UnixMilli()})
	u.runs.Add(1)
}

// cancel takes back a counter's latest hits.
func (u *unsentHits) cancel(key Key, hits uint64) {
	stripe := u.lock(key)
	defer stripe.mu.Unlock()
	counter := stripe.counters[key]
	if counter == nil {
		return
	}
	for i := len(counter.runs) - 1; i >= 0 && hits > 0; i-- {
		taken := min(hits, counter.runs[i].hits)
		counter.runs[i].hits -= taken
		hits -= taken
	}
}

// sendBeforeRefunds puts the hits of each counter that has a Refund in the backlog. A refund stops at
// zero, so it must not overtake them.
func (u *unsentHits) sendBeforeRefunds(checks []Check) {
	for i := range checks {
		if check := &checks[i]; check.Kind == Refund {
			stripe := u.lock(check.Key)
			u.send(stripe, check.Key)
			stripe.mu.Unlock()
		}
	}
}

// send moves a counter's hits to the backlog. The caller holds the stripe's lock.
func (u *unsentHits) send(stripe *unsentStripe, key Key) {
	counter := stripe.counters[key]
	if counter == nil {
		return
	}
	for _, run := range counter.runs {
		if run.hits == 0 {
			continue
		}
		job := &batch.Job{Ordered: true}
		if u.limiter.opts.Clock == nil {
			job.ReportedAt = time.UnixMilli(run.lastAt)
		}
		params := script.Params{Action: script.Record, Limit: counter.limit, Cost: run.hits, Override: counter.override}
		job.Ops = []*script.Op{{Key: key, Params: params}}
		_ = u.limiter.submitSettlement(job, nil) // a shard that is down only delays it
	}
	// The runs are counted until they are in the backlog, so that Stats never shows neither.
	u.runs.Add(-int64(len(counter.runs)))
	delete(stripe.counters, key)
}

func (u *unsentHits) sendSoon() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

func (u *unsentHits) run(ctx context.Context) {
	ticker := time.NewTicker(unsentInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-u.wake:
		}
		u.sendAll(ctx)
	}
}

// sendAll makes one pass. It sends the hits whose shard is answering, as fast as the store takes them.
func (u *unsentHits) sendAll(ctx context.Context) {
	for i := range u.stripes {
		if u.runs.Load() == 0 || ctx.Err() != nil {
			return
		}
		u.sendStripe(&u.stripes[i])
		for u.limiter.sendableBacklog() > pacedBacklog && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
}

func (u *unsentHits) sendStripe(stripe *unsentStripe) {
	now := u.limiter.now()
	stripe.mu.Lock()
	defer stripe.mu.Unlock()
	for key, counter := range stripe.counters {
		u.runs.Add(-int64(counter.dropExpired(now)))
		switch {
		case len(counter.runs) == 0:
			delete(stripe.counters, key)
		case u.limiter.shardOf(key, counter.limit, true).batcher.Err() == nil:
			u.send(stripe, key)
		}
	}
	if len(stripe.counters) == 0 {
		stripe.counters = nil // A map never shrinks.
	}
}

// dropExpired drops the runs that the script would no longer count, and returns how many they were.
func (c *unsentCounter) dropExpired(now time.Time) (dropped int) {
	for dropped < len(c.runs) && c.expiryOf(c.runs[dropped]) <= float64(now.UnixMilli()) {
		dropped++
	}
	c.runs = c.runs[dropped:]
	return dropped
}

// expiryOf is a float, because a large bucket that refills slowly would overflow an integer.
func (c *unsentCounter) expiryOf(run hitRun) float64 {
	windows := 1.0
	if c.limit.Algorithm == TokenBucket {
		windows = max(float64(c.limit.Burst)/float64(max(c.limit.Count, 1)), 1)
	}
	return max(float64(run.lastAt)+windows*float64(c.limit.Window.Milliseconds()), float64(run.closesAt))
}
