package clients

import (
	"container/heap"
	"context"
	"time"
)

const (
	// retention is how long a part is kept after it was removed or has expired. Until then it stops a replica that
	// was cut off from bringing an older revision back.
	retention = 7 * 24 * time.Hour
	// repeatWindow is how long after the end of a penalty the next one counts as a repeat.
	repeatWindow = 24 * time.Hour
)

// cleaner finds the parts to forget. They are purged in Redis, and leave every table through the stream.
type cleaner struct {
	nextShard int
	lastSweep time.Time
	// penalties also holds some that have since been replaced or purged.
	penalties penaltyHeap
}

func (c *cleaner) note(it item, id partID) {
	if s := state(it.value); id.is(Penalty, "") && s.isSet() {
		heap.Push(&c.penalties, penaltyEnd{expiry: s.expiry(), field: it.field})
	}
}

func (f *follower) clean(ctx context.Context) error {
	excess := f.popExcessPenalties()
	items := append(f.sweep(), excess...)
	if items == nil {
		return nil
	}
	if err := f.storage.purge(ctx, items); err != nil {
		for _, it := range excess {
			f.cleaner.note(it, partID(Penalty))
		}
		return err
	}
	return f.catchUp(ctx)
}

// sweep returns the parts of one shard that ended long enough ago. It takes a shard a second.
func (f *follower) sweep() (old []item) {
	c := &f.cleaner
	now := f.opts.Clock()
	if now.Sub(c.lastSweep).Abs() < time.Second {
		return nil
	}
	c.lastSweep = now
	c.nextShard = (c.nextShard + 1) % shardCount
	for client, record := range f.table.recordsOfShard(c.nextShard) {
		for id, s := range record.parts() {
			keep := retention
			if id.is(Penalty, "") && s.isSet() {
				keep = repeatWindow
			}
			if ended := s.endedAt(); !ended.IsZero() && now.Sub(ended) > keep {
				old = append(old, item{field: fieldOf(client, id), value: string(s)})
			}
		}
	}
	return old
}

// popExcessPenalties returns the penalties above the most that are kept, those nearest their end first.
func (f *follower) popExcessPenalties() (excess []item) {
	penalties := &f.cleaner.penalties
	for penalties.Len() > 0 {
		next := (*penalties)[0]
		client, id, _ := parseField(next.field)
		s := f.table.state(client, id)
		if s.isSet() && s.expiry() == next.expiry {
			if int(f.table.penalties.Load())-len(excess) <= f.opts.MaxPenalties {
				break
			}
			excess = append(excess, item{field: next.field, value: string(s)})
		}
		heap.Pop(penalties)
	}
	return excess
}

type penaltyEnd struct {
	expiry int64
	field  string
}

// penaltyHeap implements heap.Interface. The field breaks ties, so that all replicas choose the same penalties.
type penaltyHeap []penaltyEnd

func (h penaltyHeap) Len() int      { return len(h) }
func (h penaltyHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h penaltyHeap) Less(i, j int) bool {
	return h[i].expiry < h[j].expiry || h[i].expiry == h[j].expiry && h[i].field < h[j].field
}
func (h *penaltyHeap) Push(end any) { *h = append(*h, end.(penaltyEnd)) }

func (h *penaltyHeap) Pop() any {
	last := len(*h) - 1
	end := (*h)[last]
	(*h)[last] = penaltyEnd{}
	*h = (*h)[:last]
	return end
}
