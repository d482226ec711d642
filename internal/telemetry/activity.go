package telemetry

import (
	"cmp"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"rls/internal/descriptors"
)

const (
	maxSightings = 256
	// Past exactPerSecond sightings in a second, one in sampleOneIn is looked at and counts for all of them.
	exactPerSecond = 200
	sampleOneIn    = 256
	// halfLife is how often counts are halved, so that a list shows who is busy now.
	halfLife = 5 * time.Minute

	maxShownEntries = 32
	maxShownBytes   = 200
)

// Activity keeps, for the status page, the clients that are denied most and the descriptors that reach no rule.
type Activity struct {
	denials, misses tally
}

// Sighting is a descriptor that was seen, with its values as their keys' types read them.
type Sighting struct {
	Domain  string              `json:"domain"`
	Entries []descriptors.Entry `json:"entries"`
	// Altered says that Entries were cut short or masked, and no longer name the same counter.
	Altered bool `json:"altered"`
	// Count is an estimate under load, and fades.
	Count uint64    `json:"count"`
	Last  time.Time `json:"last"`
}

// Denied notes a denial on a counter.
func (a *Activity) Denied(counter [16]byte, domain *descriptors.Domain, entries []descriptors.Entry) {
	if weight := a.denials.sample(); weight > 0 {
		a.denials.add(maphash.Comparable(seed, counter), weight, domain.Name, domain, entries)
	}
}

var (
	seed    = maphash.MakeSeed()
	started = time.Now()
)

// unmatched takes descriptors that differ only past the entry where they fell off as one mistake.
func (a *Activity) unmatched(name string, domain *descriptors.Domain, entries []descriptors.Entry) {
	weight := a.misses.sample()
	if weight == 0 {
		return
	}
	var h maphash.Hash
	h.SetSeed(seed)
	_, _ = h.WriteString(name)
	if domain != nil {
		_, _ = h.WriteString(domain.Match(entries, nil).Last.Path())
	}
	for _, e := range entries {
		maphash.WriteComparable(&h, e.Key)
	}
	a.misses.add(h.Sum64(), weight, name, domain, entries)
}

// MostDenied returns up to n clients, the most denied first.
func (a *Activity) MostDenied(n int) []Sighting { return a.denials.top(n, byCount) }

// RecentUnmatched returns the latest example of up to n kinds of unmatched descriptor, the newest first.
func (a *Activity) RecentUnmatched(n int) []Sighting {
	return a.misses.top(n, func(a, b Sighting) int { return b.Last.Compare(a.Last) })
}

func byCount(a, b Sighting) int { return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last)) }

// tally counts the most frequent of an endless stream in bounded memory.
type tally struct {
	recent atomic.Int64 // since second
	second atomic.Int64

	mu        sync.Mutex
	sightings map[uint64]Sighting
	halved    time.Time
}

// sample returns how many sightings this one stands for: 0 if it is passed over.
func (t *tally) sample() uint64 {
	if now := int64(time.Since(started) / time.Second); t.second.Load() != now {
		t.second.Store(now)
		t.recent.Store(0)
	}
	switch {
	case t.recent.Load() < exactPerSecond:
		t.recent.Add(1)
		return 1
	case rand.N(sampleOneIn) == 0:
		return sampleOneIn
	}
	return 0
}

func (t *tally) add(id, weight uint64, name string, domain *descriptors.Domain, entries []descriptors.Entry) {
	s := newSighting(name, domain, entries)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sightings == nil {
		t.sightings, t.halved = map[uint64]Sighting{}, s.Last
	}
	t.fade()
	if len(t.sightings) >= maxSightings {
		ids := slices.SortedFunc(maps.Keys(t.sightings), func(a, b uint64) int { return byCount(t.sightings[a], t.sightings[b]) })
		for _, rare := range ids[maxSightings/2:] {
			delete(t.sightings, rare)
		}
	}
	s.Count = t.sightings[id].Count + weight
	t.sightings[id] = s
}

func (t *tally) fade() {
	halvings := time.Since(t.halved) / halfLife
	if halvings == 0 {
		return
	}
	t.halved = t.halved.Add(halvings * halfLife)
	for id, s := range t.sightings {
		s.Count = max(s.Count>>halvings, 1)
		if t.sightings[id] = s; time.Since(s.Last) > time.Hour {
			delete(t.sightings, id)
		}
	}
}

func (t *tally) top(n int, order func(a, b Sighting) int) []Sighting {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fade()
	all := slices.SortedFunc(maps.Values(t.sightings), order)
	return all[:min(n, len(all))]
}

func newSighting(name string, domain *descriptors.Domain, entries []descriptors.Entry) Sighting {
	s := Sighting{Last: time.Now(), Altered: len(entries) > maxShownEntries}
	s.Domain = s.show(name)
	for _, e := range entries[:min(len(entries), maxShownEntries)] {
		if domain != nil {
			e.Value = domain.KeyType(e.Key).Read(e.Value)
		}
		if strings.Contains(e.Value, "@") { // an e-mail address under a key that has no such type
			e.Value, s.Altered = descriptors.HashEmail(e.Value), true
		}
		s.Entries = append(s.Entries, descriptors.Entry{Key: s.show(e.Key), Value: s.show(e.Value)})
	}
	return s
}

// show returns a copy, so that a sighting does not keep a whole request in memory.
func (s *Sighting) show(text string) string {
	shown := strings.ToValidUTF8(text[:min(len(text), maxShownBytes)], "\uFFFD")
	s.Altered = s.Altered || shown != text
	return strings.Clone(shown)
}
