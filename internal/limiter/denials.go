package limiter

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// denialTTL is the longest that a denial is cached, and so how late a refund or a reset may be seen.
	denialTTL = 250 * time.Millisecond
	// At denialRefreshAge one call goes to the store again, while the rest are still answered from
	// the cache. A flood therefore never reaches the store all at once.
	denialRefreshAge = 200 * time.Millisecond
	// minConsecutiveDenials is how many denials in quick succession start the caching. A client that
	// is denied once, gets a hit back and tries again is still answered by the store.
	minConsecutiveDenials = 3

	denialStripes    = 64
	denialsPerStripe = 128
	// maxCachedChecks bounds the memory of one cached denial.
	maxCachedChecks = 16
)

// denialCache answers calls that keep being denied, without asking the store.
type denialCache struct {
	now  func() time.Time
	seed maphash.Seed
	// Each stripe has its own lock.
	stripes [denialStripes]denialStripe
}

type denialStripe struct {
	// size is len(denials). Calls read it to skip the lock while nothing is cached.
	size    atomic.Int32
	mu      sync.Mutex
	denials map[uint64]*denial
}

type denial struct {
	checks             []Check
	results            []Result
	retryAfter         time.Duration
	consecutiveDenials int
	// The store decided at some instant between askedAt and answeredAt. The expiry counts from
	// askedAt, so that the entry never outlives the denial. The waits count from answeredAt, so that a
	// client is never told to come back too early.
	askedAt, answeredAt time.Time
	expiresAt           time.Time
	refreshing          bool
}

func newDenialCache(clock func() time.Time) *denialCache {
	if clock == nil {
		clock = time.Now
	}
	return &denialCache{now: clock, seed: maphash.MakeSeed()}
}

// locate returns a nil stripe for a call that must not be cached.
func (c *denialCache) locate(checks []Check) (stripe *denialStripe, id uint64) {
	if len(checks) > maxCachedChecks {
		return nil, 0
	}
	for i := range checks {
		check := &checks[i]
		if check.InFlight || check.Kind == Spent || check.Kind == Refund {
			return nil, 0
		}
		id = id*31 + maphash.Bytes(c.seed, check.Key[:]) + check.Cost
	}
	return &c.stripes[id%denialStripes], id
}

// get sets the call's verdict if it is cached, and reports whether it was.
func (c *denialCache) get(call *Call, now time.Time) bool {
	stripe, id := c.locate(call.Checks)
	if stripe == nil || stripe.size.Load() == 0 {
		return false
	}
	stripe.mu.Lock()
	defer stripe.mu.Unlock()
	d := stripe.denials[id]
	if d == nil || !d.isValid(now) || !slices.Equal(d.checks, call.Checks) {
		return false
	}
	if !d.refreshing && now.Sub(d.askedAt) >= denialRefreshAge {
		d.refreshing = true
		return false
	}

	elapsed := max(now.Sub(d.answeredAt), 0)
	for _, result := range d.results {
		result.Reset = shorten(result.Reset, elapsed)
		result.Retry = shorten(result.Retry, elapsed)
		call.Results = append(call.Results, result)
	}
	call.Denied = true
	call.Cached = true
	call.RetryAfter = shorten(d.retryAfter, elapsed)
	return true
}

func (d *denial) isValid(now time.Time) bool {
	return d.consecutiveDenials >= minConsecutiveDenials && !now.Before(d.askedAt) && now.Before(d.expiresAt)
}

func shorten(wait, by time.Duration) time.Duration {
	if wait == Never {
		return Never
	}
	return max(wait-by, 0)
}

// put caches the store's denial of a call that was made at askedAt.
func (c *denialCache) put(call *Call, askedAt time.Time) {
	stripe, id := c.locate(call.Checks)
	if stripe == nil {
		return
	}
	ttl := denialTTL
	for _, result := range call.Results {
		if result.Over {
			ttl = min(ttl, result.Retry-time.Millisecond) // the store's clock drops fractions of a millisecond
		}
	}
	answeredAt := c.now()

	stripe.mu.Lock()
	defer stripe.mu.Unlock()
	d := stripe.denials[id]
	if d == nil {
		d = stripe.add(id)
	}
	if answeredAt.Sub(d.answeredAt) > denialTTL || !slices.Equal(d.checks, call.Checks) {
		d.checks = append(d.checks[:0], call.Checks...)
		d.consecutiveDenials = 0
	}
	d.consecutiveDenials++
	d.results = append(d.results[:0], call.Results...)
	d.retryAfter = call.RetryAfter
	d.askedAt = askedAt
	d.answeredAt = answeredAt
	d.expiresAt = askedAt.Add(ttl)
	d.refreshing = false
}

// add returns the entry for a new id. In a full stripe it reuses the oldest of a few random entries.
func (s *denialStripe) add(id uint64) *denial {
	if s.denials == nil {
		s.denials = map[uint64]*denial{}
	}
	var d *denial
	if len(s.denials) < denialsPerStripe {
		d = new(denial)
	} else {
		d = s.evict()
	}
	s.denials[id] = d
	s.size.Store(int32(len(s.denials)))
	return d
}

func (s *denialStripe) evict() *denial {
	const candidates = 4
	var oldestID uint64
	var oldest *denial
	seen := 0
	for id, d := range s.denials { // a map's order is random
		if oldest == nil || d.answeredAt.Before(oldest.answeredAt) {
			oldestID = id
			oldest = d
		}
		seen++
		if seen == candidates {
			break
		}
	}
	delete(s.denials, oldestID)
	return oldest
}

func (c *denialCache) clear() {
	for i := range c.stripes {
		stripe := &c.stripes[i]
		stripe.mu.Lock()
		stripe.denials = nil
		stripe.size.Store(0)
		stripe.mu.Unlock()
	}
}
