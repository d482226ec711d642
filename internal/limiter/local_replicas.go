package limiter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

const (
	heartbeatInterval = time.Second
	// heartbeatTag is hashed where a counter's key has its algorithm, so no counter has the heartbeat's key.
	heartbeatTag = 0x81
)

// heartbeatLimit's window is how long a replica that has died is still counted.
var heartbeatLimit = Limit{Window: 10 * time.Second, Count: script.MaxCount}

// replicaCount learns how many replicas share the store.
//
// Each replica keeps one hit on an ordinary sliding counter. A heartbeat releases the last hit and
// records a new one in the same transaction, so the counter's hits are the number of replicas.
type replicaCount struct {
	limiter *Limiter
	// onAnswer is called after each heartbeat that the store has answered.
	onAnswer func()
	// wanted is false while no limit is local.
	wanted atomic.Bool
	seen   atomic.Uint64

	// expiry is that of this replica's hit, or 0 if it has none.
	expiry uint64
	// readings are the latest counts, of which the largest holds. After an outage the counter is too
	// low until every replica has had its turn.
	readings [3]uint64
	// doubtfulBeats is how many more readings may include a stray hit. A heartbeat that got no reply may have been
	// recorded all the same, and nothing releases its hit.
	doubtfulBeats int
	// ceiling caps those readings. It is the count from before the doubt, or 0 if there was none.
	ceiling uint64
}

// lastSeen is 1 for a replica that has never reached the store.
func (r *replicaCount) lastSeen() uint64 { return max(r.seen.Load(), 1) }

func (r *replicaCount) run(ctx context.Context) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		if r.wanted.Load() {
			r.beat(ctx)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			if r.expiry != 0 {
				_ = r.limiter.sendAndWait(context.Background(), time.Time{}, r.releaseOp()) // or else the hit expires
			}
			return
		}
	}
}

func (r *replicaCount) beat(ctx context.Context) {
	record := r.op(script.Params{Action: script.Record, WantExpiry: true})
	ops := []*script.Op{record}
	if r.expiry != 0 {
		ops = []*script.Op{r.releaseOp(), record}
	}
	err := r.limiter.sendAndWait(ctx, time.Time{}, ops...)
	switch {
	case err == nil:
		r.expiry = record.Expiry
		r.noteReading(record.Used)
		r.onAnswer()
	case !errors.Is(err, store.ErrNotRun):
		r.expiry = 0 // The hit may be gone, and a second release could take that of another replica.
		if r.doubtfulBeats == 0 {
			r.ceiling = r.seen.Load()
		}
		r.doubtfulBeats = int(heartbeatLimit.Window/heartbeatInterval) + 1
	}
}

func (r *replicaCount) noteReading(count uint64) {
	if r.doubtfulBeats > 0 {
		r.doubtfulBeats--
		count = min(count, cmp.Or(r.ceiling, count))
	}
	copy(r.readings[1:], r.readings[:])
	r.readings[0] = count
	r.seen.Store(slices.Max(r.readings[:]))
}

func (r *replicaCount) releaseOp() *script.Op {
	return r.op(script.Params{Action: script.Release, ChargedExpiry: r.expiry})
}

func (r *replicaCount) op(params script.Params) *script.Op {
	params.Limit = heartbeatLimit
	params.Cost = 1
	return &script.Op{Key: r.limiter.keys.hash(append([]byte("replicas"), heartbeatTag)), Params: params}
}
