package telemetry

import (
	"fmt"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/statsd_exporter/pkg/mapper"
)

// Mapping is a statsd_exporter mapping file. envoyproxy/ratelimit makes its Prometheus metrics by
// running its statsd names through one, and dashboards depend on the result.
type Mapping struct {
	mu     sync.Mutex
	mapper mapper.MetricMapper
}

// LoadMapping reads a mapping file.
func LoadMapping(path string) (*Mapping, error) {
	m := &Mapping{mapper: mapper.MetricMapper{Logger: slog.New(slog.DiscardHandler)}}
	if err := m.mapper.InitFromFile(path); err != nil {
		return nil, fmt.Errorf("reading the metrics mapping: %w", err)
	}
	return m, nil
}

// nameTimer gives the response time its name, labels and buckets, and returns its units in a second.
func (m *Mapping) nameTimer(opts *prometheus.HistogramOpts) float64 {
	rule, labels, found := m.mapper.GetMapping(responseTimeStat, mapper.MetricTypeObserver)
	if !found {
		return 1
	}
	opts.Name, opts.ConstLabels = mapper.EscapeMetricName(rule.Name), labels
	if rule.HistogramOptions != nil && len(rule.HistogramOptions.Buckets) > 0 {
		opts.Buckets = rule.HistogramOptions.Buckets
	}
	if rule.Scale.Set {
		return 1000 * rule.Scale.Val
	}
	return 1000
}

func (m *Mapping) collect(counts map[string]uint64, out sink) {
	m.mu.Lock()
	defer m.mu.Unlock()
	type series struct {
		desc *prometheus.Desc
		sum  uint64
	}
	mapped := map[string]series{}
	for stat, n := range counts {
		name := stat
		rule, labels, found := m.mapper.GetMapping(stat, mapper.MetricTypeCounter)
		if found && rule.Action == mapper.ActionTypeDrop {
			continue
		} else if found {
			name = rule.Name
		}
		d := prometheus.NewDesc(mapper.EscapeMetricName(name), "Mapped from a statsd name.", nil, labels)
		mapped[d.String()] = series{d, mapped[d.String()].sum + n}
	}
	for _, s := range mapped {
		out.counter(s.desc, s.sum)
	}
}
