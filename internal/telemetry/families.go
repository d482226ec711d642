package telemetry

import (
	"strconv"

	dto "github.com/prometheus/client_model/go"
)

// This file builds the Prometheus metrics that have a series for each rule. They bypass the registry,
// whose validation and sorting take seconds for 100,000 rules. That is safe because Bind has already
// made the labels valid and unique.

// ruleFamilies returns the rls_* metrics of the rules.
func (r *Rules) ruleFamilies() []*dto.MetricFamily {
	exempt := newFamily(dto.MetricType_COUNTER, "rls_exempt_total", "Descriptors that reached an exempt node.")
	limits := newFamily(dto.MetricType_GAUGE, "rls_rule_limit", "Hits that a rule allows in its window.")
	for i, bound := range r.rules {
		rule := r.tree.Rules[i]
		domainLabel := newLabel("domain", bound.series.domain)
		ruleLabel := newLabel("rule", bound.label)
		if rule.Exempt {
			addCounter(exempt, bound.series.Exempt.Load(), domainLabel, ruleLabel)
		}
		for j := range rule.Limits {
			limit := &rule.Limits[j]
			if limit.Unlimited || limit.Shadow {
				continue
			}
			windowLabel := newLabel("window_seconds", strconv.Itoa(int(limit.Window().Seconds())))
			addGauge(limits, limit.Count, domainLabel, ruleLabel, windowLabel)
		}
	}
	return []*dto.MetricFamily{exempt, limits}
}

// ratelimitFamilies returns the ratelimit_* metrics of the rules.
func (r *Rules) ratelimitFamilies() []*dto.MetricFamily {
	groups := groupByLabels(r.activeSeries())
	var families []*dto.MetricFamily
	for _, stat := range RuleStats {
		family := newFamily(dto.MetricType_COUNTER, ruleMetricPrefix+stat.Name, stat.Help)
		// over_limit is exported even at zero, so that rate() sees a rule's first denials.
		exportZero := stat.Name == overLimitStat
		for i := range groups {
			value := stat.Value(groups[i].costs)
			if value > 0 || exportZero {
				addCounter(family, value, groups[i].labels...)
			}
		}
		families = append(families, family)
	}
	return families
}

// seriesGroup is the sum of the series that have the same labels.
type seriesGroup struct {
	labels []*dto.LabelPair
	costs  Costs
}

// groupByLabels adds up series by the labels of envoyproxy/ratelimit, which name only the domain and
// the first two levels.
func groupByLabels(all []*Series) []seriesGroup {
	type groupKey struct {
		domain string
		levels [2]string
	}
	var groups []seriesGroup
	indexes := map[groupKey]int{}
	for _, series := range all {
		key := groupKey{domain: series.domain}
		copy(key.levels[:], series.levels)
		index, ok := indexes[key]
		if !ok {
			labels := []*dto.LabelPair{newLabel("domain", key.domain), newLabel("key1", key.levels[0])}
			if key.levels[1] != "" {
				labels = append(labels, newLabel("key2", key.levels[1]))
			}
			index = len(groups)
			indexes[key] = index
			groups = append(groups, seriesGroup{labels: labels})
		}
		groups[index].costs.add(series.costs())
	}
	return groups
}

func newFamily(kind dto.MetricType, name, help string) *dto.MetricFamily {
	return &dto.MetricFamily{Name: &name, Help: &help, Type: &kind}
}

func newLabel(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func addCounter(family *dto.MetricFamily, value uint64, labels ...*dto.LabelPair) {
	family.Metric = append(family.Metric, &dto.Metric{Label: labels, Counter: &dto.Counter{Value: new(float64(value))}})
}

func addGauge(family *dto.MetricFamily, value uint64, labels ...*dto.LabelPair) {
	family.Metric = append(family.Metric, &dto.Metric{Label: labels, Gauge: &dto.Gauge{Value: new(float64(value))}})
}
