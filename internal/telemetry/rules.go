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

// Series returns the series on which to count a descriptor. rule is the rule that it matched, or nil if
// the descriptor carries a limit override.
func (r *Rules) Series(domain string, rule *descriptors.Node, entries []descriptors.Entry) *Series {
	if rule != nil && !r.rules[rule.Index].perValue {
		return r.rules[rule.Index].series
	}
	key := perValueKey{domain: domain}
	var fallback *Series
	if rule == nil {
		fallback = r.domains[domain].overflow
	} else {
		key.parent = r.rules[rule.Index].series
		fallback = key.parent
	}
	if len(entries) == 0 {
		return fallback
	}
	key.levels = r.perValueLevels(domain, rule, entries)
	return r.perValueSeries(key, fallback)
}

// perValueLevels returns the levels of a descriptor's per-value series, joined by levelSeparator.
func (r *Rules) perValueLevels(domain string, rule *descriptors.Node, entries []descriptors.Entry) string {
	var lineage []*descriptors.Node
	if rule != nil {
		lineage = rule.Lineage()
	}
	detailed := rule != nil && rule.DetailedMetric
	// envoyproxy/ratelimit writes an empty value as "key_" in this one case, and as "key" otherwise.
	alwaysUnderscore := detailed && !slices.ContainsFunc(lineage, func(n *descriptors.Node) bool { return n.ShareThreshold })

	levels := make([]string, min(len(entries), descriptors.MaxDepth))
	for i := range levels {
		showValue := rule == nil || !lineage[i].ShareThreshold && (detailed || lineage[i].ValueToMetric)
		if !showValue {
			levels[i] = r.rules[rule.Index].series.levels[i]
			continue
		}
		entry := entries[i]
		value := escapeRequestText(r.tree.Domain(domain).KeyType(entry.Key).Normalize(entry.Value))
		levels[i] = escapeRequestText(entry.Key)
		if value != "" || alwaysUnderscore {
			levels[i] += "_" + value
		}
	}
	return strings.Join(levels, levelSeparator)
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
		// The strings may point into the request, and would keep all of it in memory.
		key.domain = strings.Clone(key.domain)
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
