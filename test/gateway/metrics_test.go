//go:build gateway

package gateway

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"rls/internal/testenv"
)

const (
	// servicePrefix starts every name that Envoy Gateway's statsd mapping gives.
	servicePrefix = "ratelimit_service_"
	rulePrefix    = servicePrefix + "rate_limit_"
)

// samples holds the value of each series, by its name and labels as Prometheus writes them.
type samples map[string]float64

// scrape reads a path of the container's port named metrics.
func (p *pod) scrape(t *testing.T, path string) samples {
	t.Helper()
	scraped := samples{}
	for line := range strings.Lines(mustGet(t, p.url(p.namedPort(t, "metrics"), path), nil).body) {
		space := strings.LastIndex(line, " ")
		if strings.HasPrefix(line, "#") || space < 0 {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		testenv.Must(t, err)
		scraped[line[:space]] = value
	}
	return scraped
}

// completedCalls is how many of the proxy's calls the rate limit service has answered.
func (s *stack) completedCalls(t *testing.T) float64 {
	t.Helper()
	return s.proxy.scrape(t, "/stats/prometheus")[`envoy_cluster_upstream_rq_completed{envoy_cluster_name="ratelimit_cluster"}`]
}

// testMetrics compares what the services have counted for all the scenarios so far, and for one more.
func (r *rig) testMetrics(t *testing.T) {
	sc := scenario{
		policy: policy{name: "metrics", rules: []string{
			"{clientSelectors: [{sourceCIDR: {type: Distinct, value: 0.0.0.0/0}}], limit: {requests: 2, unit: Day}}",
		}},
		steps: []step{
			{from: "192.0.2.1", want: admitted(twoPerDay, 1)},
			{from: "192.0.2.1", want: admitted(twoPerDay, 0)},
			{from: "192.0.2.1", want: denied(twoPerDay)},
		},
	}
	r.enforce(t, sc.policy)
	r.play(t, sc)
	const route = "httproute/default/metrics/rule/0/match/0/*"
	const labels = `{domain="default/eg/http",key1="` + route + "_" + route + `",key2="masked_remote_address_0_0_0_0/0"}`
	want := samples{
		rulePrefix + "total_hits" + labels:   3,
		rulePrefix + "within_limit" + labels: 2,
		rulePrefix + "near_limit" + labels:   1,
		rulePrefix + "over_limit" + labels:   1,
	}

	// The reference publishes its counts every ten seconds.
	var fromReference, fromRLS samples
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		fromReference = serviceSamples(r.reference.service.scrape(t, "/metrics"))
		fromRLS = serviceSamples(r.rls.service.scrape(t, "/metrics"))
		if maps.Equal(fromReference, fromRLS) {
			break
		}
	}
	// Each service also has metrics about its own process, under other names.
	allow(t, processMetrics)
	if diff := cmp.Diff(fromReference, fromRLS); diff != "" {
		t.Errorf("the metrics differ (-reference +rls):\n%s", diff)
	}
	for series, value := range want {
		if fromRLS[series] != value {
			t.Errorf("%s is %v, want %v", series, fromRLS[series], value)
		}
	}
	t.Logf("compared %d series", len(fromReference))
}

// serviceSamples returns the series that the mapping names. It leaves out the routes on which the
// services get or admit different requests. The series that are not about one rule depend on timing,
// so only their names and labels are kept.
func serviceSamples(all samples) samples {
	skipped := []string{markerPrefix}
	for _, sc := range ruleScenarios {
		if slices.ContainsFunc(sc.steps, func(s step) bool { return s.rls != nil }) {
			skipped = append(skipped, "/"+sc.policy.name+"/")
		}
	}
	kept := samples{}
	for series, value := range all {
		isSkipped := slices.ContainsFunc(skipped, func(text string) bool { return strings.Contains(series, text) })
		switch {
		case isSkipped:
		case strings.HasPrefix(series, rulePrefix):
			kept[series] = value
		case strings.HasPrefix(series, servicePrefix):
			kept[series] = 0
		}
	}
	return kept
}
