package telemetry

import (
	"maps"
	"time"

	dto "github.com/prometheus/client_model/go"
)

// Snapshot is a copy of the counts, for exporters outside this package. The counts are read one after
// another while calls go on, so they may disagree with each other by a few calls.
type Snapshot struct {
	Totals
	// Series lists the series that have counted at least one hit.
	Series []SeriesSnapshot
}

// Totals holds the counts that belong to no rule.
type Totals struct {
	// Calls is the number of calls. ResponseTimes splits it by duration, the fastest bucket first.
	Calls         uint64
	ResponseTimes []Bucket
	// These are copies of the fields of Metrics with the same names.
	StoreErrors, ServiceErrors, Overturned uint64

	Loads Loads
	// UnknownDomains counts descriptors by the escaped name of their unknown domain.
	UnknownDomains map[string]uint64
}

// Bucket counts the calls that took longer than its lower bound, up to the lower bound of the next bucket.
type Bucket struct {
	LowerBoundSeconds float64
	Calls             uint64
}

// Loads summarizes the attempts to load the limits.
type Loads struct {
	Applied, Failed uint64
	// LastFailed reports whether the most recent attempt failed.
	LastFailed bool
	// LastApplied and Version describe the limits in force.
	LastApplied time.Time
	Version     string
}

// SeriesSnapshot is a copy of one Series.
type SeriesSnapshot struct {
	// Domain and Levels are escaped for use in metric names. Levels is shared, and must not be modified.
	Domain string
	Levels []string
	Costs  Costs
}

// Snapshot copies the current counts.
func (m *Metrics) Snapshot() Snapshot {
	return Snapshot{Totals: m.totals(), Series: m.rules.Load().snapshot()}
}

func (m *Metrics) totals() Totals {
	var metric dto.Metric
	_ = m.responseTime.Write(&metric) // Writing a histogram never fails.
	histogram := metric.GetHistogram()
	totals := Totals{
		Calls:         histogram.GetSampleCount(),
		ResponseTimes: splitBuckets(histogram, m.unitsPerSecond),
		StoreErrors:   m.StoreErrors.Load(),
		ServiceErrors: m.ServiceErrors.Load(),
		Overturned:    m.Overturned.Load(),
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	totals.Loads = m.loads
	totals.UnknownDomains = maps.Clone(m.unknownDomains)
	return totals
}

// splitBuckets turns the cumulative buckets of Prometheus into disjoint ones. The last has no upper bound.
func splitBuckets(histogram *dto.Histogram, unitsPerSecond float64) []Bucket {
	var buckets []Bucket
	var lowerBound float64
	var fasterCalls uint64
	for _, cumulative := range histogram.GetBucket() {
		buckets = append(buckets, Bucket{LowerBoundSeconds: lowerBound, Calls: cumulative.GetCumulativeCount() - fasterCalls})
		lowerBound = cumulative.GetUpperBound() / unitsPerSecond
		fasterCalls = cumulative.GetCumulativeCount()
	}
	return append(buckets, Bucket{LowerBoundSeconds: lowerBound, Calls: histogram.GetSampleCount() - fasterCalls})
}

func (r *Rules) snapshot() []SeriesSnapshot {
	active := r.activeSeries()
	snapshots := make([]SeriesSnapshot, len(active))
	for i, s := range active {
		snapshots[i] = SeriesSnapshot{Domain: s.domain, Levels: s.levels, Costs: s.costs()}
	}
	return snapshots
}
