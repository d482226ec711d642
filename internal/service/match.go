package service

import (
	"math"
	"slices"

	"rls/internal/descriptors"
)

// match turns the request's descriptors into targets.
func (d *decision) match() {
	var exempt, unmatched bool
	for i := range d.req.Descriptors {
		desc := &d.req.Descriptors[i]
		if isRelease(desc) {
			continue
		}
		if d.domain == nil {
			d.opts.Metrics.CountUnknownDomain(d.req.Domain, desc.Entries)
			continue
		}
		m := d.domain.Match(desc.Entries, d.identity)
		d.identity = m.Identity
		d.warnOfProxies(&m)
		switch {
		case m.Rule != nil && m.Rule.Exempt:
			exempt = true
			d.live.stats.Series(m.Rule, desc.Entries).Exempt.Add(1)
		case desc.HasOverride && desc.Override.Valid():
			d.addOverride(i, m.Last)
		case m.Rule == nil:
			unmatched = true
			d.live.stats.CountUnmatched(d.domain, desc.Entries)
		default:
			d.addRule(i, m.Rule)
		}
	}

	if exempt {
		d.dropTargets()
	}
	if d.dropReplaced() {
		unmatched = true
	}
	d.targets = slices.DeleteFunc(d.targets, func(t target) bool { return len(t.counters) == 0 })
	// In quota mode, as in envoyproxy/ratelimit, a descriptor with no limit is a quota that always has room.
	d.enforceNothing = d.opts.QuotaMode && unmatched
}

func (d *decision) addRule(index int, rule *descriptors.Node) {
	t := d.addTarget(index, rule, rule.Settings)
	for i := range rule.Limits {
		if limit := &rule.Limits[i]; limit.Unlimited {
			t.status.Remaining = math.MaxUint32
		} else {
			d.addCounter(t, limit)
		}
	}
}

// addOverride adds a descriptor that brings its own limit. It counts on the same counter as a rule with that window would.
// last is the last node that the descriptor selected.
func (d *decision) addOverride(index int, last *descriptors.Node) {
	t := d.addTarget(index, nil, last.Settings)
	t.lastNode = last
	d.identity = d.domain.Identity(t.descriptor.Entries, last, d.identity)
	d.addCounter(t, &t.descriptor.Override)
}

// addCounter adds a limit to a target whose identity is in d.identity.
func (d *decision) addCounter(t *target, limit *descriptors.Limit) {
	key := d.opts.Limiter.Key(d.identity, limiterLimit(limit, t.settings.Algorithm))
	t.counters = append(t.counters, counter{limit: limit, key: key})
}

// dropReplaced takes out the limits that others replace, and reports whether that left a descriptor with none.
func (d *decision) dropReplaced() (emptied bool) {
	replaced := d.replacedNames()
	if replaced == nil {
		return false
	}
	for i := range d.targets {
		t := &d.targets[i]
		hadCounters := len(t.counters) > 0
		t.counters = slices.DeleteFunc(t.counters, func(c counter) bool { return replaced[c.limit.Name] })
		emptied = emptied || hadCounters && len(t.counters) == 0
	}
	return emptied
}

// replacedNames leaves out what shadow rules replace, since they must not lift a limit that is enforced.
func (d *decision) replacedNames() map[string]bool {
	var names map[string]bool
	for i := range d.targets {
		rule := d.targets[i].rule
		if rule == nil || rule.Shadow {
			continue
		}
		for j := range rule.Limits {
			for _, name := range rule.Limits[j].Replaces {
				if names == nil {
					names = map[string]bool{}
				}
				names[name] = true
			}
		}
	}
	return names
}
