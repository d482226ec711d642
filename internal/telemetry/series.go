package telemetry

import (
	"math"
	"sync/atomic"
)

// Hit is the cost of one descriptor, split into the parts that fell within, near and over its limit.
// The split is that of envoyproxy/ratelimit: a cost that crosses the limit has no part within it.
type Hit struct{ cost, within, near, over uint64 }

// Hit splits a cost, which must be small enough to be added to before. before is the value that the counter had before the cost was added.
func (m *Metrics) Hit(cost, before, limit uint64) Hit {
	hit := Hit{cost: cost}
	after := before + cost
	if after <= limit {
		hit.within = cost
	} else {
		hit.over = after - max(before, limit)
	}
	nearThreshold := uint64(math.Floor(float64(float32(limit) * m.opts.NearLimitRatio)))
	nearFrom := max(before, nearThreshold)
	nearTo := min(after, limit)
	if nearTo > nearFrom {
		hit.near = nearTo - nearFrom
	}
	return hit
}

// Series holds the counters of one rule. A per-value series holds those of one combination of request
// values instead; detailed_metric, value_to_metric and limit overrides create them.
type Series struct {
	// Exempt counts descriptors. All the other counters add up costs.
	Exempt                      atomic.Uint64
	total, within, near, over   atomic.Uint64
	overFromCache, overInShadow atomic.Uint64

	domain string
	// levels has the escaped name of each level of the descriptor.
	levels []string
	// parent is set on a per-value series that belongs to a rule. It is the rule's own series.
	parent *Series
	// These are the totals of this rule's per-value series, for the status page.
	perValueWithin, perValueOver atomic.Uint64
}

// Count adds a hit. shadow says that the rule is in shadow mode, and fromCache that the denial cache
// answered in place of the store.
func (s *Series) Count(hit Hit, shadow, fromCache bool) {
	s.total.Add(hit.cost)
	addUnlessZero(&s.within, hit.within)
	addUnlessZero(&s.near, hit.near)
	addUnlessZero(&s.over, hit.over)
	if shadow {
		addUnlessZero(&s.overInShadow, hit.over)
	}
	if fromCache {
		addUnlessZero(&s.overFromCache, hit.over)
	}
	if s.parent != nil {
		s.parent.perValueWithin.Add(hit.within)
		s.parent.perValueOver.Add(hit.over)
	}
}

// CountShadowLimit adds what a shadow limit would have denied. Another limit of the rule has counted the hit itself.
func (s *Series) CountShadowLimit(hit Hit) { addUnlessZero(&s.overInShadow, hit.over) }

// addUnlessZero saves an atomic write, which is slow when many cores share the counter.
func addUnlessZero(counter *atomic.Uint64, n uint64) {
	if n != 0 {
		counter.Add(n)
	}
}

// Costs holds the values of the counters of a Series. RuleStats describes each of them.
type Costs struct {
	Total, Within, Near, Over   uint64
	OverInShadow, OverFromCache uint64
}

func (s *Series) costs() Costs {
	return Costs{
		Total:         s.total.Load(),
		Within:        s.within.Load(),
		Near:          s.near.Load(),
		Over:          s.over.Load(),
		OverInShadow:  s.overInShadow.Load(),
		OverFromCache: s.overFromCache.Load(),
	}
}

func (c *Costs) add(other Costs) {
	c.Total += other.Total
	c.Within += other.Within
	c.Near += other.Near
	c.Over += other.Over
	c.OverInShadow += other.OverInShadow
	c.OverFromCache += other.OverFromCache
}

// RuleStat is one of the metrics that every series exports.
type RuleStat struct {
	// Name is the last part of the metric's name, in Prometheus and in statsd.
	Name  string
	Help  string
	Value func(Costs) uint64
}

const overLimitStat = "over_limit"

// RuleStats lists the metrics of a series. Their names are those of envoyproxy/ratelimit.
var RuleStats = []RuleStat{
	{"total_hits", "Cost asked for.", func(c Costs) uint64 { return c.Total }},
	{"within_limit", "Cost that had room.", func(c Costs) uint64 { return c.Within }},
	{"near_limit", "Cost that fell between the near-limit ratio and the limit.", func(c Costs) uint64 { return c.Near }},
	{overLimitStat, "Cost that fell above the limit.", func(c Costs) uint64 { return c.Over }},
	{"shadow_mode", "Cost above the limit of a shadow rule.", func(c Costs) uint64 { return c.OverInShadow }},
	{"over_limit_with_local_cache", "Cost above the limit that was refused from memory.", func(c Costs) uint64 { return c.OverFromCache }},
}
