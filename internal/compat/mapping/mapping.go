// Package mapping names Prometheus metrics according to a statsd_exporter mapping file.
//
// envoyproxy/ratelimit makes its Prometheus metrics by running its statsd names through such a file.
// Dashboards depend on the result, so rls accepts the same file.
package mapping

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/statsd_exporter/pkg/mapper"

	"rls/internal/compat/dotted"
	"rls/internal/telemetry"
)

// Mapping is a loaded mapping file. It implements telemetry.Mapping.
type Mapping struct {
	mu     sync.Mutex // serializes scrapes' use of mapper
	mapper mapper.MetricMapper
}

// Load reads a mapping file.
func Load(path string) (*Mapping, error) {
	m := &Mapping{mapper: mapper.MetricMapper{Logger: slog.New(slog.DiscardHandler)}}
	if err := m.mapper.InitFromFile(path); err != nil {
		return nil, fmt.Errorf("reading the metrics mapping: %w", err)
	}
	if err := m.checkResponseTime(); err != nil {
		return nil, fmt.Errorf("the metrics mapping of the response time: %w", err)
	}
	return m, nil
}

// checkResponseTime rejects the options on which the Prometheus client would panic.
func (m *Mapping) checkResponseTime() error {
	opts, _ := m.ResponseTimeHistogram(prometheus.HistogramOpts{Name: "unmapped"})
	if _, found := opts.ConstLabels["le"]; found {
		return errors.New("a histogram cannot have the label le")
	}
	for i := 1; i < len(opts.Buckets); i++ {
		if opts.Buckets[i] <= opts.Buckets[i-1] {
			return errors.New("the buckets must increase")
		}
	}
	for _, prefix := range []string{"rls_", "go_", "process_"} {
		if strings.HasPrefix(opts.Name, prefix) {
			return fmt.Errorf("names that start with %s are taken", prefix)
		}
	}
	return prometheus.NewRegistry().Register(prometheus.NewHistogram(opts))
}

// ResponseTimeHistogram applies the file's name, labels, buckets and scale to the response time
// histogram. If the file has no rule for it, the histogram stays as it is, in seconds.
func (m *Mapping) ResponseTimeHistogram(opts prometheus.HistogramOpts) (_ prometheus.HistogramOpts, unitsPerSecond float64) {
	rule, labels, found := m.mapper.GetMapping(dotted.ResponseTime, mapper.MetricTypeObserver)
	if !found {
		return opts, 1
	}
	opts.Name = mapper.EscapeMetricName(rule.Name)
	opts.ConstLabels = labels
	if rule.HistogramOptions != nil && len(rule.HistogramOptions.Buckets) > 0 {
		opts.Buckets = rule.HistogramOptions.Buckets
	}
	unitsPerSecond = 1000 // A statsd timer is in milliseconds.
	if rule.Scale.Set {
		unitsPerSecond *= rule.Scale.Val
	}
	return opts, unitsPerSecond
}

// Collect sends the snapshot's counters under their mapped names. Counters that map to the same name
// and labels are added up.
func (m *Mapping) Collect(snapshot telemetry.Snapshot, out chan<- prometheus.Metric) {
	type series struct {
		desc *prometheus.Desc
		sum  uint64
	}
	counters := dotted.Counters(snapshot)
	m.mu.Lock()
	defer m.mu.Unlock()
	mapped := map[string]series{}
	for name, count := range counters {
		desc, ok := m.describe(name)
		if !ok {
			continue
		}
		id := desc.String()
		mapped[id] = series{desc: desc, sum: mapped[id].sum + count}
	}
	for _, s := range mapped {
		metric, err := prometheus.NewConstMetric(s.desc, prometheus.CounterValue, float64(s.sum))
		if err != nil {
			metric = prometheus.NewInvalidMetric(s.desc, err)
		}
		out <- metric
	}
}

// describe returns the Prometheus name and labels of a dotted counter, or false if the file drops it.
func (m *Mapping) describe(name string) (*prometheus.Desc, bool) {
	rule, labels, found := m.mapper.GetMapping(name, mapper.MetricTypeCounter)
	if found {
		if rule.Action == mapper.ActionTypeDrop {
			return nil, false
		}
		name = rule.Name
	}
	return prometheus.NewDesc(mapper.EscapeMetricName(name), "Mapped from a statsd name.", nil, labels), true
}
