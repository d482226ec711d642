package telemetry

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"rls/internal/descriptors"
)

// recently is how long a missing source stays on the status page after its last skip. The log repeats its
// warning no more often than that.
const recently = 10 * time.Minute

// Requests counts the requests that were refused, and those for which rules were skipped. Its labels all come from
// the limit files, so clients cannot add series. The zero value is ready to use.
type Requests struct {
	mu      sync.Mutex
	refused map[Refusal]uint64
	skipped map[MissingSource]*Skips
}

// Refusal is a reason for which a domain denies requests without counting them.
type Refusal struct {
	Domain string
	Reason descriptors.RefusalReason
}

// MissingSource is a source that a domain's rules need, and that a caller does not supply.
type MissingSource struct {
	Domain string             `json:"domain"`
	Source descriptors.Source `json:"source"`
}

// Skips says how often rules were skipped for want of one source.
type Skips struct {
	MissingSource
	Count uint64    `json:"count"`
	Last  time.Time `json:"last"`

	lastNews time.Time
}

// CountRefused counts a request that was denied without being counted.
func (r *Requests) CountRefused(refusal Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refused == nil {
		r.refused = map[Refusal]uint64{}
	}
	r.refused[refusal]++
}

// CountSkipped counts a skip, and reports whether it is time to log one.
func (r *Requests) CountSkipped(missing MissingSource) (isNews bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.skipped == nil {
		r.skipped = map[MissingSource]*Skips{}
	}
	skips := r.skipped[missing]
	if skips == nil {
		skips = &Skips{MissingSource: missing}
		r.skipped[missing] = skips
	}
	skips.Count++
	skips.Last = time.Now()
	isNews = skips.Last.Sub(skips.lastNews) > recently
	if isNews {
		skips.lastNews = skips.Last
	}
	return isNews
}

// RecentSkips returns the sources that were missing in the last ten minutes, sorted.
func (r *Requests) RecentSkips() []Skips {
	r.mu.Lock()
	defer r.mu.Unlock()
	var recent []Skips
	for _, skips := range r.skipped {
		if time.Since(skips.Last) < recently {
			recent = append(recent, *skips)
		}
	}
	slices.SortFunc(recent, func(a, b Skips) int {
		return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Source.String(), b.Source.String()))
	})
	return recent
}

func (r *Requests) collect(out sink) {
	refused := desc("rls_refused_requests_total", "Requests that were denied because they cannot be read with certainty.", "domain", "reason")
	skipped := desc("rls_skipped_rules_total", "Times that rules were skipped, because the caller does not supply a source.", "domain", "source")
	r.mu.Lock()
	defer r.mu.Unlock()
	for refusal, count := range r.refused {
		out.counter(refused, count, escapeName(refusal.Domain), string(refusal.Reason))
	}
	for missing, skips := range r.skipped {
		out.counter(skipped, skips.Count, escapeName(missing.Domain), missing.Source.String())
	}
}
