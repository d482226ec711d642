package service

import (
	"math"
	"slices"

	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
)

// match turns the request's descriptors into targets.
func (d *decision) match() {
	for i := range d.req.Descriptors {
		desc := &d.req.Descriptors[i]
		from := source{entries: desc.Entries, descriptor: desc, reported: &d.answer.Statuses[i]}
		switch {
		case isRelease(desc):
		case d.domain == nil:
			d.opts.Metrics.CountUnknownDomain(d.req.Domain, withoutFacts(desc.Entries))
			if facts.IsDescriptor(desc.Entries) {
				d.warnOfNoRoutes("no limit file has the domain")
			}
		case desc.Facts != nil:
			d.matchRequest(desc.Facts, from)
		case facts.IsDescriptor(desc.Entries):
			d.matchRequest(d.facts.Read(d.domain, desc.Entries), from)
		default:
			d.matchHandWritten(from)
		}
	}

	d.exempt = d.exempt || d.standing.Exempt
	if d.exempt {
		d.dropTargets()
	}
	d.dropReplaced()
	// In quota mode, as in envoyproxy/ratelimit, a descriptor with no limit is a quota that always has room.
	d.enforceNothing = d.opts.QuotaMode && d.unmatched
}

// matchHandWritten matches a descriptor that the caller sent, with the keys from records filled in.
func (d *decision) matchHandWritten(from source) {
	d.addStandings(from)
	hasOwnLimit := from.descriptor.HasOverride && from.descriptor.Override.Valid()
	if d.domain.HasAttributes() && !hasOwnLimit {
		x := d.newDerivation()
		d.domain.Complete(from.entries, x)
		if len(x.Descriptors) > 0 {
			d.matchDerived(x, from)
			return
		}
	}
	d.matchDescriptor(from, hasOwnLimit)
}

func (d *decision) matchDescriptor(from source, hasOwnLimit bool) {
	d.matchCount++
	m := d.domain.Match(from.entries, d.identity)
	d.identity = m.Identity
	d.warnOfProxies(&m)
	switch {
	case m.Rule != nil && m.Rule.Exempt:
		d.exempt = true
		d.live.stats.Series(m.Rule, from.entries).Exempt.Add(1)
	case hasOwnLimit:
		d.addOverride(from, m.Last)
	case m.Rule == nil:
		d.unmatched = true
		d.live.stats.CountUnmatched(d.domain, from.entries)
	default:
		d.addRule(from, m.Rule)
	}
}

func (d *decision) addRule(from source, rule *descriptors.Node) {
	firstTarget := len(d.targets)
	var enforced *target
	for i := range rule.Limits {
		limit := &rule.Limits[i]
		// A shadow limit must not lift one that is enforced.
		if !rule.Shadow && !limit.Shadow && !from.replacesNothing {
			d.replace(limit.Replaces)
		}
		switch {
		case limit.Unlimited:
			from.reported.Remaining = math.MaxUint32
		case !limit.Shadow:
			if enforced == nil {
				enforced = d.addTarget(from, rule, rule.Settings)
				enforced.shadow = rule.Shadow
			}
			d.addCounter(enforced, d.records.Limit(from.entries, rule, limit))
		}
	}
	for i := range rule.Limits {
		if limit := &rule.Limits[i]; limit.Shadow && !limit.Unlimited {
			t := d.addTarget(from, rule, rule.Settings)
			t.shadow = true
			t.secondary = len(d.targets) > firstTarget+1
			d.addCounter(t, d.records.Limit(from.entries, rule, limit))
		}
	}
}

// addOverride adds a descriptor that brings its own limit. It counts on the same counter as a rule with that window would.
// last is the last node that the descriptor selected.
func (d *decision) addOverride(from source, last *descriptors.Node) {
	t := d.addTarget(from, nil, last.Settings)
	t.lastNode = last
	d.identity = d.domain.Identity(from.entries, last, d.identity)
	d.addCounter(t, &from.descriptor.Override)
}

// addCounter adds a limit to a target whose identity is in d.identity.
func (d *decision) addCounter(t *target, limit *descriptors.Limit) {
	t.counters = append(t.counters, counter{limit: limit, key: d.counterKey(d.identity, limit, t.settings)})
}

func (d *decision) replace(names []string) {
	for _, name := range names {
		if d.replaced == nil {
			d.replaced = map[string]bool{}
		}
		d.replaced[name] = true
	}
}

// dropReplaced takes out the limits that others replace. A descriptor that is left with none counts as unmatched.
func (d *decision) dropReplaced() {
	if d.replaced == nil {
		return
	}
	for i := range d.targets {
		t := &d.targets[i]
		t.counters = slices.DeleteFunc(t.counters, func(c counter) bool { return d.replaced[c.limit.Name] })
		d.unmatched = d.unmatched || len(t.counters) == 0 && !t.secondary
	}
	d.targets = slices.DeleteFunc(d.targets, func(t target) bool { return len(t.counters) == 0 })
}
