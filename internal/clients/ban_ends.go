package clients

import (
	"math"
	"sync/atomic"
	"time"
)

// banEnds knows whether any ban of one key is in force. Any goroutine may ask, but only one at a time may write.
type banEnds struct {
	// counts has the number of bans that end at each time, in Unix milliseconds.
	counts map[int64]int
	// latest is the largest key of counts, or 0.
	latest atomic.Int64
}

func endOf(ban state) int64 {
	if expiry := ban.expiry(); expiry != 0 {
		return expiry
	}
	return math.MaxInt64
}

// replace notes that a ban has changed. Either state may be one that is not set.
func (b *banEnds) replace(before, after state) {
	if after.isSet() {
		b.add(endOf(after))
	}
	if before.isSet() {
		b.remove(endOf(before))
	}
}

func (b *banEnds) add(end int64) {
	if b.counts == nil {
		b.counts = map[int64]int{}
	}
	b.counts[end]++
	b.latest.Store(max(b.latest.Load(), end))
}

func (b *banEnds) remove(end int64) {
	b.counts[end]--
	if b.counts[end] > 0 {
		return
	}
	delete(b.counts, end)
	if end < b.latest.Load() {
		return
	}
	var latest int64
	for other := range b.counts {
		latest = max(latest, other)
	}
	b.latest.Store(latest)
}

// exist reports whether there is a ban, in force or expired.
func (b *banEnds) exist() bool { return b.latest.Load() > 0 }

func (b *banEnds) anyInForce(now func() time.Time) bool {
	return b.exist() && b.latest.Load() > now().UnixMilli()
}
