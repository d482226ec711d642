package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/statsd_exporter/pkg/mapper"
)

// Handler serves the metrics to Prometheus.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		m.responseTime, m.storeTime, m.batchSize, collector{m},
	)
	gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := registry.Gather()
		return append(families, m.rules.Load().families(m.opts.Mapping == nil)...), err
	})
	return promhttp.HandlerFor(gather, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4})
}

// collector reads the counts at each scrape. It describes nothing, since its series come and go with the limits.
type collector struct{ *Metrics }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	out := sink(ch)
	if c.opts.Mapping != nil {
		c.opts.Mapping.collect(c.dotted(), out)
	} else {
		c.collectShared(out)
	}
	c.collectOwn(out)
}

type sink chan<- prometheus.Metric

func desc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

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

func (s sink) flag(d *prometheus.Desc, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(d, value)
}

// collectShared sends the metrics that have the names and labels of envoyproxy/ratelimit.
func (c collector) collectShared(out sink) {
	unknownDomains, loads := c.locked()
	out.counter(desc("ratelimit_service_total_requests", "gRPC calls.", "grpc_method"), c.responseTimes().GetSampleCount(), grpcMethod)
	out.counter(desc("ratelimit_service_config_load_success", "Loads of the limits that were applied."), loads.good)
	out.counter(desc("ratelimit_service_config_load_error", "Loads of the limits that failed."), loads.bad)
	out.counter(desc("ratelimit_service_global_shadow_mode", "Denials that the service's shadow mode admitted."), c.Overturned.Load())
	errors := desc("ratelimit_service_should_rate_limit_error", "Calls that the store did not decide, or that were malformed.", "err_type")
	out.counter(errors, c.StoreErrors.Load(), "redis_error")
	out.counter(errors, c.ServiceErrors.Load(), "service_error")
	notFound := map[string]uint64{} // domains that differ may have one name
	for domain, n := range unknownDomains {
		notFound[mapper.EscapeMetricName(domainNotFoundStat(domain))] += n
	}
	for name, n := range notFound {
		out.counter(desc(name, "Descriptors with this unknown domain."), n)
	}
}

func (c collector) collectOwn(out sink) {
	unknownDomains, loads := c.locked()
	out.flag(desc("rls_store_up", "Whether every node of the store is answering."), c.storeUp == nil || c.storeUp())
	out.flag(desc("rls_config_last_reload_successful", "Whether the last load of the limits was applied."), !loads.failing)
	if loads.good > 0 {
		out.gauge(desc("rls_config_last_reload_success_timestamp_seconds", "When the limits in force were loaded."), float64(loads.lastGood.Unix()))
		out.gauge(desc("rls_config_info", "The version of the limits in force.", "version"), 1, loads.version)
	}
	dropped := desc("rls_dropped_calls_total", "Calls dropped uncharged: late, when the caller had gone; overload, when too many waited.", "reason")
	out.counter(dropped, c.Late.Load(), "late")
	out.counter(dropped, c.overloaded.Load(), "overload")
	out.counter(desc("rls_released_total", "Counters that got a slot back through a release token."), c.Released.Load())
	out.counter(desc("rls_panics_total", "Calls that ended in a panic."), c.Panics.Load())
	var unknown uint64
	for _, n := range unknownDomains {
		unknown += n
	}
	out.counter(desc("rls_unknown_domain_descriptors_total", "Descriptors whose domain no file has."), unknown)

	r := c.rules.Load()
	out.gauge(desc("rls_rules", "Rules in force."), float64(len(r.series)))
	unmatched := desc("rls_unmatched_descriptors_total", "Descriptors that reached no rule.", "domain")
	for domain, n := range r.unmatched {
		out.counter(unmatched, n.Load(), r.overflow[domain].domain)
	}
}
