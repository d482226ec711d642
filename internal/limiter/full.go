package limiter

import (
	"encoding/binary"
	"sync/atomic"

	"rls/internal/limiter/script"
)

// fullCounters remembers which counters had no room when they were last seen. A cross-shard call
// that has one of them will probably be denied, so it charges nothing until it has looked.
//
// It is only a hint, and no verdict rests on it. So it is a fixed table with no lock, in which a
// counter simply replaces any other that has the same position.
type fullCounters struct {
	fingerprints [1 << 14]atomic.Uint64
}

// locate uses the key's own bits, which are a hash already.
func (f *fullCounters) locate(key *Key) (position *atomic.Uint64, fingerprint uint64) {
	index := binary.LittleEndian.Uint64(key[:8]) % uint64(len(f.fingerprints))
	return &f.fingerprints[index], binary.LittleEndian.Uint64(key[8:])
}

func (f *fullCounters) hasAny(checks []Check) bool {
	for i := range checks {
		position, fingerprint := f.locate(&checks[i].Key)
		if checks[i].Role != Shadow && position.Load() == fingerprint {
			return true
		}
	}
	return false
}

// update notes whether the item's counter has room for the same check again.
func (f *fullCounters) update(it *item) {
	if it.op.Action != script.Charge {
		return
	}
	position, fingerprint := f.locate(&it.op.Key)
	full := it.result.Used+it.op.Need > it.check.Limit.Capacity()
	known := position.Load() == fingerprint
	switch {
	case full && !known:
		position.Store(fingerprint)
	case known && !full:
		position.Store(0)
	}
}
