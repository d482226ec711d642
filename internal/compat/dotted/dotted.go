// Package dotted gives the service's counts the dotted statsd names of envoyproxy/ratelimit, such as
// ratelimit.service.rate_limit.DOMAIN.KEY_VALUE.total_hits.
package dotted

import (
	"maps"
	"strings"

	"rls/internal/telemetry"
)

const (
	serverPrefix  = "ratelimit_server." + telemetry.GRPCMethod + "."
	servicePrefix = "ratelimit.service."
	rulePrefix    = servicePrefix + "rate_limit."

	// ResponseTime is the name of the timer of calls.
	ResponseTime = serverPrefix + "response_time"
)

// Counters returns the counters of a snapshot by name. It leaves out those that are zero.
func Counters(snapshot telemetry.Snapshot) map[string]uint64 {
	counters := map[string]uint64{
		servicePrefix + "config_load_success":                  snapshot.Loads.Applied,
		servicePrefix + "config_load_error":                    snapshot.Loads.Failed,
		servicePrefix + "global_shadow_mode":                   snapshot.Overturned,
		servicePrefix + "call.should_rate_limit.redis_error":   snapshot.StoreErrors,
		servicePrefix + "call.should_rate_limit.service_error": snapshot.ServiceErrors,
		serverPrefix + "total_requests":                        snapshot.Calls,
	}
	maps.DeleteFunc(counters, func(_ string, count uint64) bool { return count == 0 })

	for domain, count := range snapshot.UnknownDomains {
		counters[rulePrefix+domain+".domain_not_found"] = count
	}
	for _, series := range snapshot.Series {
		prefix := rulePrefix + series.Domain + "." + strings.Join(series.Levels, ".") + "."
		for _, stat := range telemetry.RuleStats {
			count := stat.Value(series.Costs)
			if count > 0 {
				counters[prefix+stat.Name] += count
			}
		}
	}
	return counters
}
