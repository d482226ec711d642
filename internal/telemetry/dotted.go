package telemetry

import (
	"maps"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

const (
	grpcMethod        = "ShouldRateLimit"
	responseTimeStat  = "ratelimit_server." + grpcMethod + ".response_time"
	ruleStatPrefix    = "ratelimit.service.rate_limit."
	serviceStatPrefix = "ratelimit.service."
)

func domainNotFoundStat(domain string) string { return ruleStatPrefix + domain + ".domain_not_found" }

// ruleStats are a series' counts under the names of envoyproxy/ratelimit.
var ruleStats = [...]struct {
	name, help string
	read       func(*Series) uint64
}{
	{"total_hits", "Cost asked for.", func(s *Series) uint64 { return s.total.Load() }},
	{"within_limit", "Cost that had room.", func(s *Series) uint64 { return s.within.Load() }},
	{"near_limit", "Cost that fell between the near-limit ratio and the limit.", func(s *Series) uint64 { return s.near.Load() }},
	{"over_limit", "Cost that fell above the limit.", func(s *Series) uint64 { return s.over.Load() }},
	{"shadow_mode", "Cost above the limit of a shadow rule.", func(s *Series) uint64 { return s.overShadow.Load() }},
	{"over_limit_with_local_cache", "Cost above the limit that was refused from memory.", func(s *Series) uint64 { return s.overFromMemory.Load() }},
}

// dotted returns the counters of envoyproxy/ratelimit that are not 0, by their statsd names.
func (m *Metrics) dotted() map[string]uint64 {
	unknownDomains, loads := m.locked()
	counts := map[string]uint64{
		serviceStatPrefix + "config_load_success":                  loads.good,
		serviceStatPrefix + "config_load_error":                    loads.bad,
		serviceStatPrefix + "global_shadow_mode":                   m.Overturned.Load(),
		serviceStatPrefix + "call.should_rate_limit.redis_error":   m.StoreErrors.Load(),
		serviceStatPrefix + "call.should_rate_limit.service_error": m.ServiceErrors.Load(),
		"ratelimit_server." + grpcMethod + ".total_requests":       m.responseTimes().GetSampleCount(),
	}
	for domain, n := range unknownDomains {
		counts[domainNotFoundStat(domain)] = n
	}
	for s := range m.rules.Load().active {
		prefix := ruleStatPrefix + s.domain + "." + strings.Join(s.parts, ".") + "."
		for _, stat := range ruleStats {
			if n := stat.read(s); n > 0 {
				counts[prefix+stat.name] += n
			}
		}
	}
	maps.DeleteFunc(counts, func(_ string, n uint64) bool { return n == 0 })
	return counts
}

func (m *Metrics) locked() (unknownDomains map[string]uint64, _ loads) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.unknownDomains), m.loads
}

func (m *Metrics) responseTimes() *dto.Histogram {
	var metric dto.Metric
	_ = m.responseTime.Write(&metric) // a histogram's never fails
	return metric.GetHistogram()
}
