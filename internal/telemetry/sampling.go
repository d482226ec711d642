package telemetry

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The first exactPerSecond events of each second are all recorded. After that, one in sampleOneIn
	// is recorded, with a weight that makes up for the others.
	exactPerSecond = 200
	sampleOneIn    = 256

	// maxSamples bounds the size of a sampleTable.
	maxSamples = 256
	// halfLife is how often counts are halved, so that the table shows who is busy now.
	halfLife = 5 * time.Minute
	// maxSampleAge is how long a sample is kept after it was last seen.
	maxSampleAge = time.Hour
)

var processStart = time.Now()

// sampler picks the events to record, so that a flood of them costs little. It takes no lock; a race at
// the start of a second only changes how many events are recorded exactly.
type sampler struct {
	second   atomic.Int64 // since processStart
	recorded atomic.Int64 // in that second
}

// nextWeight counts an event, and returns how many events it stands for. Zero means that it is skipped.
func (s *sampler) nextWeight() uint64 {
	now := int64(time.Since(processStart) / time.Second)
	if s.second.Load() != now {
		s.second.Store(now)
		s.recorded.Store(0)
	}
	switch {
	case s.recorded.Load() < exactPerSecond:
		s.recorded.Add(1)
		return 1
	case rand.N(sampleOneIn) == 0:
		return sampleOneIn
	default:
		return 0
	}
}

// sampleTable finds the most frequent items of a stream in bounded memory. When it is full it drops its
// less frequent half, so the counts of rare items are too low.
type sampleTable struct {
	sampler sampler

	mu        sync.Mutex // guards the fields below
	samples   map[uint64]Sample
	lastDecay time.Time
}

// add stores sample as the latest example of the item id, and raises the item's count by weight.
func (t *sampleTable) add(id, weight uint64, sample Sample) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.samples == nil {
		t.samples = map[uint64]Sample{}
		t.lastDecay = sample.Last
	}
	t.decay()
	if len(t.samples) >= maxSamples {
		t.evictRareHalf()
	}
	sample.Count = t.samples[id].Count + weight
	t.samples[id] = sample
}

// top returns the first n samples in the given order.
func (t *sampleTable) top(n int, order func(a, b Sample) int) []Sample {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.decay()
	all := slices.SortedFunc(maps.Values(t.samples), order)
	return all[:min(n, len(all))]
}

// evictRareHalf deletes the less frequent half of a full table. The caller holds t.mu.
func (t *sampleTable) evictRareHalf() {
	ids := slices.SortedFunc(maps.Keys(t.samples), func(a, b uint64) int {
		return mostFrequentFirst(t.samples[a], t.samples[b])
	})
	for _, id := range ids[maxSamples/2:] {
		delete(t.samples, id)
	}
}

// decay halves the counts once for each halfLife that has passed, and deletes the samples that are too
// old. The caller holds t.mu.
func (t *sampleTable) decay() {
	halvings := time.Since(t.lastDecay) / halfLife
	if halvings == 0 {
		return
	}
	t.lastDecay = t.lastDecay.Add(halvings * halfLife)
	for id, sample := range t.samples {
		if time.Since(sample.Last) > maxSampleAge {
			delete(t.samples, id)
			continue
		}
		sample.Count = max(sample.Count>>halvings, 1)
		t.samples[id] = sample
	}
}

func mostFrequentFirst(a, b Sample) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), newestFirst(a, b))
}

func newestFirst(a, b Sample) int { return b.Last.Compare(a.Last) }
