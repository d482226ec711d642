package limiter

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// floodLife is the longest that a denial is answered from memory, and so how late a slot that
	// is given back may be seen.
	floodLife = 250 * time.Millisecond
	// floodRefresh is the age at which one call goes to the store again while the rest are still
	// answered from memory, so that a flood never arrives all at once.
	floodRefresh = 200 * time.Millisecond
	// floodStrikes is how many denials in quick succession make a flood. A client that is denied,
	// gets a slot back and tries again is answered by the store.
	floodStrikes = 3

	floodShards    = 64
	floodShardSize = 128
	floodMaxChecks = 16
)

// floodMemory answers calls that keep being denied. It holds at most floodShards*floodShardSize of them.
type floodMemory struct {
	now    func() time.Duration
	seed   maphash.Seed
	shards [floodShards]floodShard
}

type floodShard struct {
	size    atomic.Int32 // of denials, so that calls skip the lock while there is no flood
	mu      sync.Mutex
	denials map[uint64]*denial
}

type denial struct {
	checks     []Check
	results    []Result
	retryAfter time.Duration
	strikes    int
	// The store decided at some instant between asked and answered. Measuring until from the first
	// and the waits from the second errs on the safe side of both.
	asked, answered, until time.Duration
	refreshing             bool
}

func newFloodMemory(clock func() time.Time) *floodMemory {
	m := &floodMemory{now: uptime, seed: maphash.MakeSeed()}
	if clock != nil {
		m.now = func() time.Duration { return time.Duration(clock().UnixNano()) }
	}
	return m
}

// locate returns nil for a call that may not be remembered.
func (m *floodMemory) locate(checks []Check) (*floodShard, uint64) {
	if len(checks) > floodMaxChecks {
		return nil, 0
	}
	var id uint64
	for i := range checks {
		c := &checks[i]
		if c.Volatile || c.Kind == Spent || c.Kind == Refund {
			return nil, 0
		}
		id = id*31 + maphash.Bytes(m.seed, c.Key[:]) + c.Cost
	}
	return &m.shards[id%floodShards], id
}

// recall answers the call, if it can.
func (m *floodMemory) recall(call *Call, now time.Duration) bool {
	shard, id := m.locate(call.Checks)
	if shard == nil || shard.size.Load() == 0 {
		return false
	}
	shard.mu.Lock()
	defer shard.mu.Unlock()
	d := shard.denials[id]
	if d == nil || d.strikes < floodStrikes || now < d.asked || now >= d.until || !slices.Equal(d.checks, call.Checks) {
		return false
	}
	if !d.refreshing && now-d.asked >= floodRefresh {
		d.refreshing = true
		return false
	}

	passed := max(now-d.answered, 0)
	for _, r := range d.results {
		r.Reset, r.Retry = shorten(r.Reset, passed), shorten(r.Retry, passed)
		call.Results = append(call.Results, r)
	}
	call.Denied, call.Remembered, call.RetryAfter = true, true, shorten(d.retryAfter, passed)
	return true
}

func shorten(wait, by time.Duration) time.Duration {
	if wait == Never {
		return Never
	}
	return max(wait-by, 0)
}

// remember notes a denial that the store gave to a call made at asked.
func (m *floodMemory) remember(call *Call, asked time.Duration) {
	shard, id := m.locate(call.Checks)
	if shard == nil {
		return
	}
	life := floodLife
	for _, r := range call.Results {
		if r.Over {
			life = min(life, r.Retry-time.Millisecond) // the store's clock drops fractions of a millisecond
		}
	}
	answered := m.now()

	shard.mu.Lock()
	defer shard.mu.Unlock()
	d := shard.denials[id]
	if d == nil {
		d = shard.add(id)
	}
	if answered-d.answered > floodLife || !slices.Equal(d.checks, call.Checks) {
		d.checks, d.strikes = append(d.checks[:0], call.Checks...), 0
	}
	d.results, d.retryAfter = append(d.results[:0], call.Results...), call.RetryAfter
	d.asked, d.answered, d.until, d.refreshing = asked, answered, asked+life, false
	d.strikes++
}

// add makes room for id, in a full shard by reusing the oldest of a few denials picked at random.
func (s *floodShard) add(id uint64) *denial {
	if s.denials == nil {
		s.denials = map[uint64]*denial{}
	}
	var d *denial
	if len(s.denials) < floodShardSize {
		d = new(denial)
	} else {
		var victim uint64
		picks := 4
		for otherID, other := range s.denials {
			if d == nil || other.answered < d.answered {
				victim, d = otherID, other
			}
			if picks--; picks == 0 {
				break
			}
		}
		delete(s.denials, victim)
	}
	s.denials[id] = d
	s.size.Store(int32(len(s.denials)))
	return d
}

func (m *floodMemory) clear() {
	for i := range m.shards {
		s := &m.shards[i]
		s.mu.Lock()
		s.denials = nil
		s.size.Store(0)
		s.mu.Unlock()
	}
}
