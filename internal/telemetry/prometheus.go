package telemetry

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/statsd_exporter/pkg/mapper"
)

const ruleMetricPrefix = "ratelimit_service_rate_limit_"

// Handler serves the metrics to Prometheus. Those named ratelimit_* have the names and labels of
// envoyproxy/ratelimit, and those named rls_* exist only here.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		m.responseTime, m.storeTime, m.batchSize, collector{m},
	)
	gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := registry.Gather()
		rules := m.rules.Load()
		families = append(families, rules.ruleFamilies()...)
		if m.opts.Mapping == nil {
			families = append(families, rules.ratelimitFamilies()...)
		}
		return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool { return len(f.GetMetric()) == 0 }), err
	})
	return promhttp.HandlerFor(gather, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4})
}

// collector reads the counts at each scrape.
type collector struct{ *Metrics }

// Describe sends nothing, because the set of series changes with the limits.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	totals := c.totals()
	rules := c.rules.Load()
	if c.opts.Mapping != nil {
		c.opts.Mapping.Collect(Snapshot{Totals: totals, Series: rules.snapshot()}, out)
	} else {
		collectRatelimitTotals(out, totals)
	}
	collectCallTime(out, c.callTime)
	collectLoads(out, totals.Loads)
	collectMatching(out, rules, totals.UnknownDomains)
	c.Requests.collect(out)
	c.Records.collect(out)
	c.BodyReader.collect(out)
	c.collectFailures(out)
	if c.storeState != nil {
		collectStore(out, c.storeState())
	}
}

// collectRatelimitTotals sends the ratelimit_* metrics that belong to no rule.
func collectRatelimitTotals(out sink, totals Totals) {
	out.counter(desc("ratelimit_service_total_requests", "Calls, over gRPC or /json.", "grpc_method"), totals.Calls, GRPCMethod)
	out.counter(desc("ratelimit_service_config_load_success", "Loads of the limits that were applied."), totals.Loads.Applied)
	out.counter(desc("ratelimit_service_config_load_error", "Loads of the limits that failed."), totals.Loads.Failed)
	out.counter(desc("ratelimit_service_global_shadow_mode", "Denials that the service's shadow mode admitted."), totals.Overturned)
	errors := desc("ratelimit_service_should_rate_limit_error", "Calls that the store did not decide, or that were malformed.", "err_type")
	out.counter(errors, totals.StoreErrors, "redis_error")
	out.counter(errors, totals.ServiceErrors, "service_error")

	// The domain is part of the metric's name, and different domains may escape to the same name.
	notFound := map[string]uint64{}
	for domain, count := range totals.UnknownDomains {
		notFound[mapper.EscapeMetricName(ruleMetricPrefix+domain+"_domain_not_found")] += count
	}
	for name, count := range notFound {
		out.counter(desc(name, "Descriptors with this unknown domain."), count)
	}
}

// collectCallTime sends a copy of the histogram under a name that no mapping or flag changes. The
// alerts and the dashboard rely on its unit.
func collectCallTime(out sink, callTime prometheus.Histogram) {
	var metric dto.Metric
	_ = callTime.Write(&metric) // Writing a histogram never fails.
	histogram := metric.GetHistogram()
	buckets := map[float64]uint64{}
	for _, bucket := range histogram.GetBucket() {
		buckets[bucket.GetUpperBound()] = bucket.GetCumulativeCount()
	}
	description := desc("rls_call_duration_seconds", "Time to answer a call.")
	out <- prometheus.MustNewConstHistogram(description, histogram.GetSampleCount(), histogram.GetSampleSum(), buckets)
}

func collectLoads(out sink, loads Loads) {
	out.boolGauge(desc("rls_config_last_reload_successful", "Whether the last load of the limits was applied."), !loads.LastFailed)
	if loads.Applied > 0 {
		out.gauge(desc("rls_config_last_reload_success_timestamp_seconds", "When the limits in force were loaded."), float64(loads.LastApplied.Unix()))
		out.gauge(desc("rls_config_info", "The version of the limits in force.", "version"), 1, loads.Version)
	}
}

// collectMatching sends the number of rules, and the counts of descriptors that matched none of them.
func collectMatching(out sink, rules *Rules, unknownDomains map[string]uint64) {
	out.gauge(desc("rls_rules", "Rules in force."), float64(len(rules.rules)))
	unmatched := desc("rls_unmatched_descriptors_total", "Descriptors that reached no rule.", "domain")
	for _, domain := range rules.domains {
		out.counter(unmatched, domain.unmatched.Load(), domain.label)
	}
	var unknown uint64
	for _, count := range unknownDomains {
		unknown += count
	}
	out.counter(desc("rls_unknown_domain_descriptors_total", "Descriptors whose domain no file has."), unknown)
}

func desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// sink adds typed helpers to the channel that Collect writes to.
type sink chan<- prometheus.Metric

func (s sink) send(d *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	metric, err := prometheus.NewConstMetric(d, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(d, err)
	}
	s <- metric
}

func (s sink) counter(d *prometheus.Desc, value uint64, labels ...string) {
	s.send(d, prometheus.CounterValue, float64(value), labels)
}

func (s sink) gauge(d *prometheus.Desc, value float64, labels ...string) {
	s.send(d, prometheus.GaugeValue, value, labels)
}

func (s sink) boolGauge(d *prometheus.Desc, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(d, value)
}
