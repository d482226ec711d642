package telemetry

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"rls/internal/descriptors"
)

const (
	// maxValueSeries bounds the series that are named after requests' values. Past it, hits count
	// only on their rule's own series.
	maxValueSeries = 10_000
	maxValueBytes  = 128
	overflowPart   = "_other"
)

// Series is the counts of one rule, or of one rule and some request values.
type Series struct {
	// Exempt is calls; the others are costs.
	Exempt                     atomic.Uint64
	total, within, near, over  atomic.Uint64
	overFromMemory, overShadow atomic.Uint64

	domain string
	parts  []string // one for each level
	// rule is the series of the rule, for one that is named after values. It is counted too, for the status page.
	rule *Series
	// These are what of within and over was counted through such series.
	withinByValues, overByValues atomic.Uint64
}

// Count adds a hit.
func (s *Series) Count(hit Hit, shadow, fromMemory bool) {
	s.total.Add(hit.cost)
	addUnlessZero(&s.within, hit.within)
	addUnlessZero(&s.near, hit.near)
	addUnlessZero(&s.over, hit.over)
	if shadow {
		addUnlessZero(&s.overShadow, hit.over)
	}
	if fromMemory {
		addUnlessZero(&s.overFromMemory, hit.over)
	}
	if s.rule != nil {
		s.rule.withinByValues.Add(hit.within)
		s.rule.overByValues.Add(hit.over)
	}
}

func addUnlessZero(counter *atomic.Uint64, n uint64) {
	if n != 0 {
		counter.Add(n)
	}
}

// Rules is the series of one tree.
type Rules struct {
	metrics *Metrics
	tree    *descriptors.Tree
	// These go by a rule's Index.
	series   []*Series
	paths    []string
	names    []string // for the label rule
	byValues []bool

	unmatched map[string]*atomic.Uint64 // by domain
	overflow  map[string]*Series        // by domain, for overrides past maxValueSeries

	mu     sync.RWMutex
	valued map[valuedName]*Series
}

type valuedName struct {
	rule          *Series
	domain, parts string
}

// Bind makes the series for a tree's rules. Those that the last tree had too keep their counts.
func (m *Metrics) Bind(tree *descriptors.Tree) *Rules {
	old, n := m.rules.Load(), len(tree.Rules)
	if old.tree == tree {
		return old
	}
	r := &Rules{
		metrics: m, tree: tree, series: make([]*Series, n), paths: make([]string, n), names: make([]string, n), byValues: make([]bool, n),
		unmatched: map[string]*atomic.Uint64{}, overflow: map[string]*Series{}, valued: map[valuedName]*Series{},
	}
	b := binder{Rules: r, known: make(map[[2]string]*Series, len(old.series)), kept: map[*Series]bool{}}
	for i, s := range old.series {
		b.known[[2]string{s.domain, old.paths[i]}] = s
	}
	domains := map[string]bool{}
	for _, d := range tree.Domains {
		domain := unique(domains, rulePart(d.Name))
		b.named = map[string]bool{}
		b.bind(d.Root, domain, nil, false)
		if r.unmatched[d.Name], r.overflow[d.Name] = old.unmatched[d.Name], old.overflow[d.Name]; r.overflow[d.Name] == nil || r.overflow[d.Name].domain != domain {
			r.unmatched[d.Name], r.overflow[d.Name] = new(atomic.Uint64), &Series{domain: domain, parts: []string{overflowPart}}
		}
	}
	old.mu.RLock()
	for name, s := range old.valued {
		if s.rule == nil || b.kept[s.rule] {
			r.valued[name] = s
		}
	}
	old.mu.RUnlock()
	m.rules.Store(r)
	return r
}

type binder struct {
	*Rules
	known map[[2]string]*Series
	kept  map[*Series]bool // of the rules that count by values
	named map[string]bool  // in this domain
}

// unique tells apart names that look alike once they are spelled for metrics, as a:b and a|b do.
func unique(taken map[string]bool, name string) string {
	for i, first := 2, name; taken[name]; i++ {
		name = fmt.Sprintf("%s_%d", first, i)
	}
	taken[name] = true
	return name
}

func (b *binder) bind(parent *descriptors.Node, domain string, above []string, byValues bool) {
	taken := make(map[string]bool, len(parent.Children))
	for _, n := range parent.Children {
		parts, byValues := append(slices.Clip(above), unique(taken, rulePart(n.Joined()))), byValues || n.ValueToMetric

		if n.IsRule() {
			path := n.Path()
			s := b.known[[2]string{domain, path}]
			if s == nil || !slices.Equal(s.parts, parts) {
				s = &Series{domain: domain, parts: parts}
			}
			b.series[n.Index], b.paths[n.Index], b.names[n.Index] = s, path, unique(b.named, strings.Join(parts, "."))
			if b.byValues[n.Index] = (byValues || n.DetailedMetric) && !n.Exempt; b.byValues[n.Index] {
				b.kept[s] = true
			}
		}
		if len(n.Children) > 0 {
			b.bind(n, domain, parts, byValues)
		}
	}
}

// Path is rule.Path, worked out once.
func (r *Rules) Path(rule *descriptors.Node) string { return r.paths[rule.Index] }

// Series returns where to count a descriptor that reached rule, or that brought its own limit if rule is nil.
func (r *Rules) Series(domain string, rule *descriptors.Node, entries []descriptors.Entry) *Series {
	if rule != nil && !r.byValues[rule.Index] {
		return r.series[rule.Index]
	}
	own, name := r.overflow[domain], valuedName{domain: domain}
	var lineage []*descriptors.Node
	if rule != nil {
		own, lineage = r.series[rule.Index], rule.Lineage()
		name.rule = own
	}
	// envoyproxy/ratelimit writes an empty value as key_ only here.
	keepsSeparator := rule != nil && rule.DetailedMetric && !slices.ContainsFunc(lineage, func(n *descriptors.Node) bool { return n.ShareThreshold })
	const mostLevels = 32
	parts := make([]string, min(len(entries), mostLevels))
	for i := range parts {
		if rule != nil && (lineage[i].ShareThreshold || !rule.DetailedMetric && !lineage[i].ValueToMetric) {
			parts[i] = own.parts[i]
			continue
		}
		e := entries[i]
		value := requestPart(r.tree.Domain(domain).KeyType(e.Key).Read(e.Value))
		if parts[i] = requestPart(e.Key); value != "" || keepsSeparator {
			parts[i] += "_" + value
		}
	}
	name.parts = strings.Join(parts, "\n")

	r.mu.RLock()
	s, full := r.valued[name], len(r.valued) >= maxValueSeries
	r.mu.RUnlock()
	switch {
	case s != nil:
		return s
	case full || len(parts) == 0:
		return own
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.valued[name] == nil {
		// Copies, since a piece of the request would keep all of it in memory.
		name.domain, name.parts = strings.Clone(domain), strings.Clone(name.parts)
		r.valued[name] = &Series{domain: own.domain, parts: strings.Split(name.parts, "\n"), rule: name.rule}
	}
	return r.valued[name]
}

// CountUnmatched counts a descriptor that reached no rule.
func (r *Rules) CountUnmatched(domain *descriptors.Domain, entries []descriptors.Entry) {
	r.unmatched[domain.Name].Add(1)
	r.metrics.Activity.unmatched(domain.Name, domain, entries)
}

// RuleCounts returns the tree in force, and for a rule of it the costs that were within its limit and over it.
func (m *Metrics) RuleCounts() (*descriptors.Tree, func(rule *descriptors.Node) (admitted, denied uint64)) {
	r := m.rules.Load()
	return r.tree, func(rule *descriptors.Node) (uint64, uint64) {
		s := r.series[rule.Index]
		return s.within.Load() + s.withinByValues.Load() + s.Exempt.Load(), s.over.Load() + s.overByValues.Load()
	}
}

// active yields the series that have counted a hit.
func (r *Rules) active(yield func(*Series) bool) {
	var others []*Series
	r.mu.RLock()
	for _, s := range r.valued {
		others = append(others, s)
	}
	r.mu.RUnlock()
	for _, s := range r.overflow {
		others = append(others, s)
	}
	for _, list := range [][]*Series{r.series, others} {
		for _, s := range list {
			if s.total.Load() > 0 && !yield(s) {
				return
			}
		}
	}
}

var ipv4 = regexp.MustCompile(`\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}`)

// rulePart spells a text as envoyproxy/ratelimit does in its metrics' names, and escapes what would
// break a label or a statsd line.
func rulePart(text string) string {
	if strings.Count(text, ".") >= 3 {
		text = ipv4.ReplaceAllStringFunc(text, func(addr string) string { return strings.ReplaceAll(addr, ".", "_") })
	}
	if !strings.ContainsFunc(text, func(r rune) bool { return r == ':' || r == '|' || r == utf8.RuneError || unicode.IsControl(r) }) {
		return text
	}
	var b strings.Builder
	for i, r := range text {
		switch {
		case r == ':' || r == '|':
			b.WriteByte('_')
		case r == utf8.RuneError || unicode.IsControl(r):
			fmt.Fprintf(&b, "%%%02X", text[i])
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func requestPart(text string) string { return rulePart(text[:min(len(text), maxValueBytes)]) }
