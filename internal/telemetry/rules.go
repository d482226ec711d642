package telemetry

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"rls/internal/descriptors"
)

const (
	// maxPerValueSeries bounds the number of per-value series. Once it is reached, a hit with new values
	// is counted on the rule's own series.
	maxPerValueSeries = 10_000
	// levelSeparator joins levels in a map key. Escaping ensures that no level contains it.
	levelSeparator = "\n"
)

// Rules holds the series of one tree. Metrics.Bind creates it.
type Rules struct {
	metrics *Metrics
	tree    *descriptors.Tree
	rules   []boundRule            // indexed by Node.Index
	domains map[string]boundDomain // keyed by Domain.Name

	mu       sync.RWMutex // guards perValue
	perValue map[perValueKey]*Series
}

// boundRule is what Bind works out in advance for one rule.
type boundRule struct {
	series *Series
	// label is the value of the "rule" label. It is unique within the domain.
	label string
	// perValue reports whether hits are counted on per-value series.
	perValue bool
}

// boundDomain holds the counters of one domain that belong to no rule.
type boundDomain struct {
	// label is the value of the "domain" label.
	label     string
	unmatched *atomic.Uint64
	// overflow counts the limit overrides that do not get a per-value series.
	overflow *Series
}

type perValueKey struct {
	// parent is nil for a limit override.
	parent         *Series
	domain, levels string
}

// Series returns the series on which to count a descriptor that reached a rule.
func (r *Rules) Series(rule *descriptors.Node, entries []descriptors.Entry) *Series {
	bound := &r.rules[rule.Index]
	if !bound.perValue {
		return bound.series
	}
	levels := slices.Clone(bound.series.levels)
	showValues(levels, rule.Lineage(), entries)
	key := perValueKey{parent: bound.series, domain: rule.Domain.Name, levels: strings.Join(levels, levelSeparator)}
	return r.perValueSeries(key, bound.series)
}

// OverrideSeries returns the series on which to count a descriptor that carries its own limit. last is the last
// node that it selected. The series is named after the nodes as far as they go, and then after the descriptor's keys.
func (r *Rules) OverrideSeries(last *descriptors.Node, entries []descriptors.Entry) *Series {
	overflow := r.domains[last.Domain.Name].overflow
	if len(entries) == 0 {
		return overflow
	}
	lineage := last.Lineage()
	levels := make([]string, min(len(entries), descriptors.MaxDepth))
	for i := range levels {
		if i < len(lineage) {
			levels[i] = escapeName(lineage[i].ReferenceName())
		} else {
			levels[i] = escapeRequestText(entries[i].Key)
		}
	}
	showValues(levels, lineage, entries)
	return r.perValueSeries(perValueKey{domain: last.Domain.Name, levels: strings.Join(levels, levelSeparator)}, overflow)
}

// showValues renames the levels for which detailed_metric or value_to_metric asks for the request's value. No
// other value may reach a metric, because /metrics needs no token and a value may be a secret.
func showValues(levels []string, lineage []*descriptors.Node, entries []descriptors.Entry) {
	detailed := len(lineage) > 0 && lineage[len(lineage)-1].DetailedMetric
	// envoyproxy/ratelimit writes an empty value as "key_" in this one case, and as "key" otherwise.
	alwaysUnderscore := detailed && !slices.ContainsFunc(lineage, func(n *descriptors.Node) bool { return n.ShareThreshold })
	for i, node := range lineage {
		if node.ShareThreshold || !detailed && !node.ValueToMetric {
			continue
		}
		entry := entries[i]
		value := escapeRequestText(node.Domain.KeyType(entry.Key).Normalize(entry.Value))
		levels[i] = escapeRequestText(entry.Key)
		if value != "" || alwaysUnderscore {
			levels[i] += "_" + value
		}
	}
}

// perValueSeries finds or creates the series for key. It returns fallback if there is no room for another.
func (r *Rules) perValueSeries(key perValueKey, fallback *Series) *Series {
	r.mu.RLock()
	series := r.perValue[key]
	full := len(r.perValue) >= maxPerValueSeries
	r.mu.RUnlock()
	if series != nil {
		return series
	}
	if full {
		return fallback
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.perValue[key] == nil {
		// The string may point into the request, and would keep all of it in memory.
		key.levels = strings.Clone(key.levels)
		r.perValue[key] = &Series{domain: fallback.domain, levels: strings.Split(key.levels, levelSeparator), parent: key.parent}
	}
	return r.perValue[key]
}

// CountUnmatched counts a descriptor that matched no rule of a known domain.
func (r *Rules) CountUnmatched(domain *descriptors.Domain, entries []descriptors.Entry) {
	r.domains[domain.Name].unmatched.Add(1)
	r.metrics.Activity.recordUnmatched(domain.Name, domain, entries)
}

// Rules returns the series of the tree that was bound last.
func (m *Metrics) Rules() *Rules { return m.rules.Load() }

// Tree returns the tree that the series belong to. It is nil before the first Bind.
func (r *Rules) Tree() *descriptors.Tree { return r.tree }

// Admitted returns the cost that was within a rule's limit, or the number of descriptors that it exempted.
func (r *Rules) Admitted(rule *descriptors.Node) uint64 {
	s := r.rules[rule.Index].series
	return s.within.Load() + s.perValueWithin.Load() + s.Exempt.Load()
}

// Denied returns the cost that was over a rule's limit.
func (r *Rules) Denied(rule *descriptors.Node) uint64 {
	s := r.rules[rule.Index].series
	return s.over.Load() + s.perValueOver.Load()
}

// activeSeries returns the series that have counted at least one hit.
func (r *Rules) activeSeries() []*Series {
	all := make([]*Series, 0, len(r.rules))
	for i := range r.rules {
		all = append(all, r.rules[i].series)
	}
	r.mu.RLock()
	for _, series := range r.perValue {
		all = append(all, series)
	}
	r.mu.RUnlock()
	for _, domain := range r.domains {
		all = append(all, domain.overflow)
	}
	return slices.DeleteFunc(all, func(s *Series) bool { return s.total.Load() == 0 })
}
