// Package telemetry counts what the service does, once, and shows it to Prometheus, statsd and the
// status page. It also sets up traces. Its memory is bounded whatever clients send.
package telemetry

import (
	"cmp"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"rls/internal/descriptors"
)

// maxUnknownDomains is how many unknown domains are counted by name.
const maxUnknownDomains = 100

// Options configure Metrics. The zero value works.
type Options struct {
	// NearLimitRatio is the share of a limit above which a hit counts as near it; 0 means 0.8.
	NearLimitRatio float32
	// Milliseconds puts milliseconds in the response time histogram, in spite of its name.
	Milliseconds bool
	// Mapping, if not nil, names the metrics that envoyproxy/ratelimit has too.
	Mapping *Mapping
}

// Metrics is all that the service counts.
type Metrics struct {
	StoreErrors   atomic.Uint64
	ServiceErrors atomic.Uint64
	// Late is the calls whose caller had gone before they were decided.
	Late atomic.Uint64
	// Overturned is the denials that the service's shadow mode admitted.
	Overturned atomic.Uint64
	// Released is the counters that got a slot back.
	Released atomic.Uint64
	Panics   atomic.Uint64
	Activity Activity

	opts       Options
	overloaded atomic.Uint64
	rules      atomic.Pointer[Rules]
	storeUp    func() bool

	responseTime  prometheus.Histogram
	responseScale float64 // the histogram's units in a second
	storeTime     prometheus.Histogram
	batchSize     prometheus.Histogram

	mu             sync.Mutex
	unknownDomains map[string]uint64
	loads          loads
}

type loads struct {
	good, bad uint64
	lastGood  time.Time
	version   string
	failing   bool
}

// New returns Metrics with nothing counted.
func New(opts Options) *Metrics {
	opts.NearLimitRatio = cmp.Or(opts.NearLimitRatio, 0.8)
	m := &Metrics{opts: opts, unknownDomains: map[string]uint64{}}
	m.rules.Store(new(Rules))

	quick := []float64{.0001, .00025, .0005, .001, .0025}
	response := prometheus.HistogramOpts{
		Name: "ratelimit_service_response_time_seconds", Help: "Time to answer a gRPC call.",
		ConstLabels: prometheus.Labels{"grpc_method": grpcMethod}, Buckets: append(quick, prometheus.DefBuckets...),
	}
	m.responseScale = 1
	if opts.Milliseconds {
		m.responseScale = 1000
	}
	if opts.Mapping != nil {
		m.responseScale = opts.Mapping.nameTimer(&response)
	}
	m.responseTime = prometheus.NewHistogram(response)
	m.storeTime = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "rls_store_duration_seconds", Help: "Time of a batch's round trip to the store.",
		Buckets: append(quick, .005, .01, .025, .1, .25, 1),
	})
	m.batchSize = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "rls_store_batch_calls", Help: "Calls in a batch.", Buckets: prometheus.ExponentialBuckets(1, 2, 9),
	})
	return m
}

// ObserveCall counts a gRPC call.
func (m *Metrics) ObserveCall(took time.Duration) {
	m.responseTime.Observe(took.Seconds() * m.responseScale)
}

// ObserveBatch counts a round trip to the store.
func (m *Metrics) ObserveBatch(calls int, took time.Duration) {
	m.batchSize.Observe(float64(calls))
	m.storeTime.Observe(took.Seconds())
}

// WatchStore says where to ask for the store's state. It must be called before any scrape.
func (m *Metrics) WatchStore(up func() bool) { m.storeUp = up }

// CountStoreError counts a call that was left to on_store_error.
func (m *Metrics) CountStoreError(overloaded bool) {
	m.StoreErrors.Add(1)
	if overloaded {
		m.overloaded.Add(1)
	}
}

// CountLoad counts an attempt to load a version of the limits.
func (m *Metrics) CountLoad(version string, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.loads.failing = !ok; ok {
		m.loads.good, m.loads.lastGood, m.loads.version = m.loads.good+1, time.Now(), version
	} else {
		m.loads.bad++
	}
}

// CountUnknownDomain counts a descriptor whose domain no file has.
func (m *Metrics) CountUnknownDomain(domain string, entries []descriptors.Entry) {
	m.Activity.unmatched(domain, nil, entries)
	name := requestPart(domain)
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, known := m.unknownDomains[name]; !known && len(m.unknownDomains) >= maxUnknownDomains {
		name = overflowPart
	}
	m.unknownDomains[strings.Clone(name)]++
}

// Hit is a cost, sorted by where it falls against its limit, as envoyproxy/ratelimit sorts it.
type Hit struct{ cost, within, near, over uint64 }

// Hit sorts a cost that found its counter at before.
func (m *Metrics) Hit(cost, before, limit uint64) Hit {
	cost = min(cost, 1<<53)
	hit, after := Hit{cost: cost}, before+cost
	if after <= limit {
		hit.within = cost
	} else {
		hit.over = after - max(before, limit)
	}
	near := uint64(math.Floor(float64(float32(limit) * m.opts.NearLimitRatio)))
	if from, to := max(before, near), min(after, limit); to > from {
		hit.near = to - from
	}
	return hit
}
