package telemetry

import (
	"hash/maphash"
	"strings"
	"time"

	"rls/internal/descriptors"
)

// These bound the size of a Sample.
const (
	maxSampleEntries   = 32
	maxSampleTextBytes = 200
)

var hashSeed = maphash.MakeSeed()

// Activity tracks, for the status page, the clients that are denied most and the descriptors that match
// no rule. The zero value is ready to use.
type Activity struct {
	denied, unmatched sampleTable
}

// Sample is a descriptor that the service has seen. Its values are normalized by their keys' types.
type Sample struct {
	Domain  string              `json:"domain"`
	Entries []descriptors.Entry `json:"entries"`
	// Altered reports that the descriptor was truncated or masked, so it no longer names the same counter.
	Altered bool `json:"altered"`
	// Count is how often it was seen. It is an estimate under load, and it decays over time.
	Count uint64    `json:"count"`
	Last  time.Time `json:"last"`
}

// Denied records that the counter with the given key denied a descriptor.
func (a *Activity) Denied(counter [16]byte, domain *descriptors.Domain, entries []descriptors.Entry) {
	weight := a.denied.sampler.nextWeight()
	if weight == 0 {
		return
	}
	a.denied.add(maphash.Comparable(hashSeed, counter), weight, newSample(domain.Name, domain, entries))
}

// recordUnmatched records a descriptor that matched no rule. domain is nil if the domain is unknown.
//
// Descriptors that have the same keys and stop matching at the same node share one sample, because they
// most likely come from the same mistake in the configuration.
func (a *Activity) recordUnmatched(domainName string, domain *descriptors.Domain, entries []descriptors.Entry) {
	weight := a.unmatched.sampler.nextWeight()
	if weight == 0 {
		return
	}
	var id maphash.Hash
	id.SetSeed(hashSeed)
	_, _ = id.WriteString(domainName)
	if domain != nil {
		_, _ = id.WriteString(domain.Match(entries, nil).Last.Path())
	}
	for _, entry := range entries {
		maphash.WriteComparable(&id, entry.Key)
	}
	a.unmatched.add(id.Sum64(), weight, newSample(domainName, domain, entries))
}

// MostDenied returns up to n clients, the most denied first.
func (a *Activity) MostDenied(n int) []Sample { return a.denied.top(n, mostFrequentFirst) }

// RecentUnmatched returns the latest example of up to n kinds of unmatched descriptor, the newest first.
func (a *Activity) RecentUnmatched(n int) []Sample { return a.unmatched.top(n, newestFirst) }

// newSample copies a descriptor into a form that is safe to keep and to display.
func newSample(domainName string, domain *descriptors.Domain, entries []descriptors.Entry) Sample {
	sample := Sample{Domain: displayText(domainName), Last: time.Now()}
	sample.Altered = sample.Domain != domainName || len(entries) > maxSampleEntries
	for _, entry := range entries[:min(len(entries), maxSampleEntries)] {
		if domain != nil {
			entry.Value = domain.KeyType(entry.Key).Normalize(entry.Value)
		}
		// Mask what looks like an e-mail address, even if its key is not declared to hold one.
		if strings.Contains(entry.Value, "@") {
			entry.Value = descriptors.HashEmail(entry.Value)
			sample.Altered = true
		}
		shown := descriptors.Entry{Key: displayText(entry.Key), Value: displayText(entry.Value)}
		if shown != entry {
			sample.Altered = true
		}
		sample.Entries = append(sample.Entries, shown)
	}
	return sample
}

// displayText truncates text and makes it valid UTF-8. It returns a copy, so that a sample does not keep
// a whole request in memory.
func displayText(text string) string {
	truncated := text[:min(len(text), maxSampleTextBytes)]
	return strings.Clone(strings.ToValidUTF8(truncated, "\uFFFD"))
}
