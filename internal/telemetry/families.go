package telemetry

import (
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"
)

// families returns the metrics that have a series for each rule. They go round the registry, whose
// checks and sorting take seconds on 100,000 rules: Bind has made the labels valid and unique.
func (r *Rules) families(withShared bool) []*dto.MetricFamily {
	families := r.ownFamilies()
	if withShared {
		families = append(families, r.sharedFamilies()...)
	}
	return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool { return len(f.GetMetric()) == 0 })
}

func family(kind dto.MetricType, name, help string) *dto.MetricFamily {
	return &dto.MetricFamily{Name: &name, Help: &help, Type: &kind}
}

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func addCount(f *dto.MetricFamily, n uint64, labels []*dto.LabelPair) {
	f.Metric = append(f.Metric, &dto.Metric{Label: labels, Counter: &dto.Counter{Value: new(float64(n))}})
}

func (r *Rules) ownFamilies() []*dto.MetricFamily {
	exempt := family(dto.MetricType_COUNTER, "rls_exempt_total", "Descriptors that reached an exempt node.")
	limits := family(dto.MetricType_GAUGE, "rls_rule_limit", "Hits that a rule allows in its window.")
	for i, s := range r.series {
		rule, domain, name := r.tree.Rules[i], label("domain", s.domain), label("rule", r.names[i])
		if rule.Exempt {
			addCount(exempt, s.Exempt.Load(), []*dto.LabelPair{domain, name})
		}
		for j := range rule.Limits {
			if l := &rule.Limits[j]; !l.Unlimited {
				labels := []*dto.LabelPair{domain, name, label("window_seconds", strconv.Itoa(int(l.Window().Seconds())))}
				limits.Metric = append(limits.Metric, &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: new(float64(l.Count))}})
			}
		}
	}
	return []*dto.MetricFamily{exempt, limits}
}

// sharedFamilies have the labels of envoyproxy/ratelimit, which sum away the levels below the second.
func (r *Rules) sharedFamilies() []*dto.MetricFamily {
	type sum struct {
		labels []*dto.LabelPair
		counts [len(ruleStats)]uint64
	}
	var sums []sum
	places := map[[3]string]int{}
	for s := range r.active {
		id := [3]string{s.domain}
		copy(id[1:], s.parts)
		at, found := places[id]
		if !found {
			labels := []*dto.LabelPair{label("domain", id[0]), label("key1", id[1])}
			if id[2] != "" {
				labels = append(labels, label("key2", id[2]))
			}
			at, places[id], sums = len(sums), len(sums), append(sums, sum{labels: labels})
		}
		for i, stat := range ruleStats {
			sums[at].counts[i] += stat.read(s)
		}
	}

	families := make([]*dto.MetricFamily, len(ruleStats))
	for i, stat := range ruleStats {
		families[i] = family(dto.MetricType_COUNTER, "ratelimit_service_rate_limit_"+stat.name, stat.help)
		for _, sum := range sums {
			if sum.counts[i] > 0 || stat.name == "over_limit" { // from 0, so that rate() sees a rule's first denials
				addCount(families[i], sum.counts[i], sum.labels)
			}
		}
	}
	return families
}
