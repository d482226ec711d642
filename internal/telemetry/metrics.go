// Package telemetry counts what the service does, and serves the counts to Prometheus and the status
// page. Other exporters read them through Snapshot. The package also sets up tracing.
//
// Its memory use is bounded, whatever clients send.
package telemetry

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"rls/internal/descriptors"
)

const (
	// DefaultNearLimitRatio is used when Options.NearLimitRatio is zero.
	DefaultNearLimitRatio = 0.8
	// GRPCMethod is the method whose calls are counted and timed.
	GRPCMethod = "ShouldRateLimit"

	// maxUnknownDomains is how many unknown domains are counted by name. The rest share one counter.
	maxUnknownDomains = 100
)

// fastBuckets are the histogram buckets, in seconds, below the smallest default bucket of Prometheus.
var fastBuckets = []float64{.0001, .00025, .0005, .001, .0025}

// Options configure Metrics. The zero value works.
type Options struct {
	// NearLimitRatio is the share of a limit above which a hit counts as near the limit.
	NearLimitRatio float32
	// Milliseconds makes the response time histogram hold milliseconds, although its name says seconds.
	Milliseconds bool
	// Mapping, if not nil, replaces the built-in ratelimit_* metrics.
	Mapping Mapping
}

// Mapping gives the ratelimit_* metrics names and labels of the operator's choice.
type Mapping interface {
	// ResponseTimeHistogram returns the options to use in place of the built-in ones, and how many of
	// the histogram's units make a second.
	ResponseTimeHistogram(builtIn prometheus.HistogramOpts) (opts prometheus.HistogramOpts, unitsPerSecond float64)
	// Collect sends the counters of a snapshot. Scrapes may call it concurrently.
	Collect(snapshot Snapshot, out chan<- prometheus.Metric)
}

// Metrics holds everything that the service counts. It is safe for concurrent use.
type Metrics struct {
	// StoreErrors counts the calls that the store failed to decide.
	StoreErrors atomic.Uint64
	// ServiceErrors counts the calls that were malformed, or that came before any limits were loaded.
	ServiceErrors atomic.Uint64
	// Late counts the calls whose caller had gone before they were decided.
	Late atomic.Uint64
	// Unread counts the calls whose caller had gone before they were read. Any cost in them is lost.
	Unread atomic.Uint64
	// Overturned counts the denials that the service's shadow mode turned into admissions.
	Overturned atomic.Uint64
	// Panics counts the calls that ended in a panic.
	Panics   atomic.Uint64
	Activity Activity
	Requests Requests
	Records  Records

	BodyReader BodyReader

	opts       Options
	undecided  [len(undecidedLabels)]atomic.Uint64
	rules      atomic.Pointer[Rules]
	storeState func() StoreState

	responseTime   prometheus.Histogram
	unitsPerSecond float64 // of responseTime
	storeTime      prometheus.Histogram
	batchSize      prometheus.Histogram
	// callTime has the same calls as responseTime, but always in seconds and in the built-in buckets.
	// Unless an option changes responseTime, the two are one histogram, so a call is observed only once.
	callTime prometheus.Histogram

	mu             sync.Mutex // guards the fields below
	unknownDomains map[string]uint64
	loads          Loads
}

// New returns Metrics with nothing counted.
func New(opts Options) *Metrics {
	opts.NearLimitRatio = cmp.Or(opts.NearLimitRatio, DefaultNearLimitRatio)
	responseTime, unitsPerSecond := responseTimeHistogram(opts)
	m := &Metrics{
		opts:           opts,
		unknownDomains: map[string]uint64{},
		responseTime:   prometheus.NewHistogram(responseTime),
		unitsPerSecond: unitsPerSecond,
		storeTime: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "rls_store_duration_seconds",
			Help:    "Time of a batch's round trip to the store.",
			Buckets: slices.Concat(fastBuckets, []float64{.005, .01, .025, .1, .25, 1}),
		}),
		batchSize: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "rls_store_batch_calls",
			Help:    "Calls in a batch.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 9),
		}),
	}
	m.callTime = m.responseTime
	if opts.Mapping != nil || opts.Milliseconds {
		m.callTime = prometheus.NewHistogram(builtInResponseTime())
	}
	m.rules.Store(new(Rules))
	return m
}

func builtInResponseTime() prometheus.HistogramOpts {
	return prometheus.HistogramOpts{
		Name:        "ratelimit_service_response_time_seconds",
		Help:        "Time to answer a call.",
		ConstLabels: prometheus.Labels{"grpc_method": GRPCMethod},
		Buckets:     slices.Concat(fastBuckets, prometheus.DefBuckets),
	}
}

func responseTimeHistogram(opts Options) (histogram prometheus.HistogramOpts, unitsPerSecond float64) {
	histogram = builtInResponseTime()
	switch {
	case opts.Mapping != nil:
		return opts.Mapping.ResponseTimeHistogram(histogram)
	case opts.Milliseconds:
		return histogram, 1000
	default:
		return histogram, 1
	}
}

// ObserveCall records a call, over gRPC or /json, and how long it took.
func (m *Metrics) ObserveCall(took time.Duration) {
	m.responseTime.Observe(took.Seconds() * m.unitsPerSecond)
	if m.callTime != m.responseTime {
		m.callTime.Observe(took.Seconds())
	}
}

// ObserveBatch records a round trip to the store.
func (m *Metrics) ObserveBatch(calls int, took time.Duration) {
	m.batchSize.Observe(float64(calls))
	m.storeTime.Observe(took.Seconds())
}

// CountLoad counts a version of the limits that was put in force.
func (m *Metrics) CountLoad(version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loads.LastFailed = false
	m.loads.Applied++
	m.loads.LastApplied = time.Now()
	m.loads.Version = version
}

// CountRefusedLoad counts an attempt to load the limits that was refused, wholly or in part.
func (m *Metrics) CountRefusedLoad() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.loads.LastFailed = true
	m.loads.Failed++
}

// CountUnknownDomain counts a descriptor whose domain is in no limit file.
func (m *Metrics) CountUnknownDomain(domain string, entries []descriptors.Entry) {
	m.Activity.recordUnmatched(domain, nil, entries)
	name := escapeRequestText(domain)
	m.mu.Lock()
	defer m.mu.Unlock()
	_, counted := m.unknownDomains[name]
	if !counted && len(m.unknownDomains) >= maxUnknownDomains {
		name = overflowName
	}
	m.unknownDomains[strings.Clone(name)]++
}
