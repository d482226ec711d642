package service

import (
	"math"
	"slices"

	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// match turns the request's descriptors into the checks of one call.
func (d *decision) match() {
	domain := d.live.tree.Domain(d.req.Domain)
	var exempt, unmatched bool
	var replaced map[string]bool
	for i := range d.req.Descriptors {
		desc := &d.req.Descriptors[i]
		if isRelease(desc) {
			continue
		}
		if domain == nil {
			d.opts.Metrics.CountUnknownDomain(d.req.Domain, desc.Entries)
			continue
		}
		m := domain.Match(desc.Entries, d.identity)
		d.identity = m.Identity
		d.warnOfProxies(&m)
		switch {
		case m.Rule != nil && m.Rule.Exempt:
			exempt = true
			d.live.stats.Series(d.req.Domain, m.Rule, desc.Entries).Exempt.Add(1)
		case desc.HasOverride && desc.Override.Valid():
			d.identity = domain.Identity(desc.Entries, d.identity)
			d.addCheck(d.addTarget(i, nil, m.Last.Settings), &desc.Override)
		case m.Rule == nil:
			unmatched = true
			d.live.stats.CountUnmatched(domain, desc.Entries)
		default:
			t := d.addTarget(i, m.Rule, m.Rule.Settings)
			for j := range m.Rule.Limits {
				d.addCheck(t, &m.Rule.Limits[j])
			}
			replaced = noteReplaced(replaced, m.Rule)
		}
	}

	if exempt {
		d.dropTargets()
	}
	if replaced != nil {
		unmatched = d.dropReplaced(replaced) || unmatched
	}
	d.targets = slices.DeleteFunc(d.targets, func(t target) bool { return t.from == t.to })
	if d.opts.QuotaMode && unmatched {
		// As in envoyproxy/ratelimit, a descriptor with no limit is then a quota that always has room.
		for i := range d.call.Checks {
			d.call.Checks[i].Role = limiter.Shadow
		}
	}
}

// noteReplaced passes over a shadow rule, which must not lift a limit that is enforced.
func noteReplaced(replaced map[string]bool, by *descriptors.Node) map[string]bool {
	for i := 0; i < len(by.Limits) && !by.Shadow; i++ {
		for _, name := range by.Limits[i].Replaces {
			if replaced == nil {
				replaced = map[string]bool{}
			}
			replaced[name] = true
		}
	}
	return replaced
}

func (d *decision) addTarget(index int, rule *descriptors.Node, settings *descriptors.Settings) *target {
	n := len(d.call.Checks)
	d.targets = append(d.targets, target{index: index, rule: rule, settings: settings, from: n, to: n})
	return &d.targets[len(d.targets)-1]
}

// addCheck adds a limit to the latest target, whose identity is in d.identity.
func (d *decision) addCheck(t *target, limit *descriptors.Limit) {
	desc := &d.req.Descriptors[t.index]
	if limit.Unlimited {
		d.answer.Statuses[t.index].Remaining = math.MaxUint32
		return
	}
	check := limiter.Check{
		Limit:     limiterLimit(limit, t.settings.Algorithm),
		Cost:      uint64(max(d.req.Hits, 1)),
		Joined:    t.to > t.from,
		Volatile:  t.settings.ReleaseOn == descriptors.ReleaseAlways,
		ReleaseOn: string(t.settings.ReleaseOn),
	}
	check.Key = d.opts.Limiter.Key(d.identity, check.Limit)
	if desc.HasHits {
		check.Cost = desc.Hits
	}
	switch {
	case desc.Refund:
		check.Kind = limiter.Refund
	case check.Cost == 0:
		check.Kind = limiter.Look
	case desc.HasHits && check.Cost > 1 && t.settings.Cost == descriptors.Postpaid:
		check.Kind = limiter.Spent
	}
	switch {
	case t.shadow():
		check.Role = limiter.Shadow
	case d.opts.QuotaMode || t.rule != nil && t.rule.Quota:
		check.Role = limiter.Quota
	}
	d.call.Checks, d.limitOf = append(d.call.Checks, check), append(d.limitOf, limit)
	t.to++
}

func limiterLimit(limit *descriptors.Limit, algorithm descriptors.Algorithm) limiter.Limit {
	l := limiter.Limit{Count: limit.Count, Window: limit.Window()}
	switch algorithm {
	case descriptors.TokenBucket:
		l.Algorithm, l.Burst = limiter.TokenBucket, limit.BucketSize()
	case descriptors.Fixed:
		l.Algorithm, l.Months = limiter.Fixed, uint8(limit.Months())
	case descriptors.Sliding:
	}
	return l
}

// dropReplaced takes out the limits that others replace, and reports whether that left a descriptor with none.
func (d *decision) dropReplaced(replaced map[string]bool) (emptied bool) {
	kept := 0
	for i := range d.targets {
		t, from := &d.targets[i], kept
		for j := t.from; j < t.to; j++ {
			if !replaced[d.limitOf[j].Name] {
				d.call.Checks[kept], d.limitOf[kept] = d.call.Checks[j], d.limitOf[j]
				d.call.Checks[kept].Joined = kept > from
				kept++
			}
		}
		emptied = emptied || t.to > t.from && kept == from
		t.from, t.to = from, kept
	}
	d.call.Checks, d.limitOf = d.call.Checks[:kept], d.limitOf[:kept]
	return emptied
}
