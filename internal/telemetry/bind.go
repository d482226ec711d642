package telemetry

import (
	"slices"
	"strings"
	"sync/atomic"

	"rls/internal/descriptors"
)

// Bind creates the series for a tree's rules, and makes them the ones that are exported. A rule that
// was also in the previous tree keeps its counts.
func (m *Metrics) Bind(tree *descriptors.Tree) *Rules {
	previous := m.rules.Load()
	if previous.tree == tree {
		return previous
	}
	b := newBinder(previous, len(tree.Rules))
	domains := map[string]boundDomain{}
	domainLabels := nameSet{}
	for _, domain := range tree.Domains {
		label := domainLabels.addUnique(escapeName(domain.Name))
		b.bindChildren(domain.Root, bindScope{domain: label, ruleLabels: nameSet{}})
		domains[domain.Name] = b.domainCounters(domain.Name, label)
	}
	rules := &Rules{metrics: m, tree: tree, rules: b.rules, domains: domains, perValue: b.survivingPerValueSeries()}
	m.rules.Store(rules)
	return rules
}

// binder holds the working state of one call to Bind.
type binder struct {
	previous       *Rules
	previousSeries map[ruleKey]*Series

	rules []boundRule
	// perValueParents has the series of the new rules that count per value.
	perValueParents map[*Series]bool
}

// ruleKey identifies a rule across reloads.
type ruleKey struct{ domain, path string }

// bindScope is what a node takes from its domain and its ancestors.
type bindScope struct {
	domain string
	// ruleLabels has the labels that are already used in the domain.
	ruleLabels    nameSet
	levels        []string
	valueToMetric bool
}

func newBinder(previous *Rules, ruleCount int) *binder {
	b := &binder{
		previous:        previous,
		previousSeries:  make(map[ruleKey]*Series, len(previous.rules)),
		rules:           make([]boundRule, ruleCount),
		perValueParents: map[*Series]bool{},
	}
	for i, rule := range previous.rules {
		b.previousSeries[ruleKey{rule.series.domain, previous.tree.Rules[i].Path()}] = rule.series
	}
	return b
}

// bindChildren binds every rule below parent.
func (b *binder) bindChildren(parent *descriptors.Node, parentScope bindScope) {
	siblings := make(nameSet, len(parent.Children))
	for _, node := range parent.Children {
		scope := parentScope
		scope.levels = append(slices.Clip(scope.levels), siblings.addUnique(escapeName(node.ReferenceName())))
		scope.valueToMetric = scope.valueToMetric || node.ValueToMetric
		if node.IsRule() {
			b.bindRule(node, scope)
		}
		if len(node.Children) > 0 {
			b.bindChildren(node, scope)
		}
	}
}

func (b *binder) bindRule(rule *descriptors.Node, scope bindScope) {
	path := rule.Path()
	series := b.previousSeries[ruleKey{scope.domain, path}]
	if series == nil || !slices.Equal(series.levels, scope.levels) {
		series = &Series{domain: scope.domain, levels: scope.levels}
	}
	perValue := (scope.valueToMetric || rule.DetailedMetric) && !rule.Exempt
	if perValue {
		b.perValueParents[series] = true
	}
	b.rules[rule.Index] = boundRule{
		series:   series,
		label:    scope.ruleLabels.addUnique(strings.Join(scope.levels, ".")),
		perValue: perValue,
	}
}

// domainCounters returns the previous counters of a domain if its label is unchanged, or else new ones.
func (b *binder) domainCounters(name, label string) boundDomain {
	if previous, ok := b.previous.domains[name]; ok && previous.label == label {
		return previous
	}
	return boundDomain{
		label:     label,
		unmatched: new(atomic.Uint64),
		overflow:  &Series{domain: label, levels: []string{overflowName}},
	}
}

// survivingPerValueSeries returns the previous per-value series of limit overrides, and of the rules
// that still count per value.
func (b *binder) survivingPerValueSeries() map[perValueKey]*Series {
	surviving := map[perValueKey]*Series{}
	b.previous.mu.RLock()
	defer b.previous.mu.RUnlock()
	for key, series := range b.previous.perValue {
		if series.parent == nil || b.perValueParents[series.parent] {
			surviving[key] = series
		}
	}
	return surviving
}
