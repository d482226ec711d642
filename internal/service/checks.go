package service

import (
	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// addChecks adds a target's counters to the limiter's call, as one group.
func (d *decision) addChecks(t *target) {
	kind, cost := d.costOf(t)
	releaseOn := t.settings.ReleaseOn
	if t.keepsHits {
		releaseOn = ""
	}
	for i := range t.counters {
		c := &t.counters[i]
		check := limiter.Check{
			Key:       c.key,
			Limit:     anchored(limiterLimit(c.limit, t.settings), t.anchor),
			Cost:      cost,
			Kind:      kind,
			Role:      d.roleOf(t),
			Joined:    i > 0,
			Calendar:  t.settings.Cost == descriptors.Calendar,
			InFlight:  releaseOn == descriptors.ReleaseAlways,
			Override:  t.rule == nil,
			Local:     t.settings.OnStoreError == descriptors.PolicyLocal,
			ReleaseOn: string(releaseOn),
		}
		d.call.Checks = append(d.call.Checks, check)
	}
}

func (d *decision) costOf(t *target) (kind limiter.Kind, cost uint64) {
	desc := t.descriptor
	cost = uint64(max(d.req.Hits, 1))
	if desc.HasHits {
		cost = desc.Hits
	}
	switch {
	case desc.Refund:
		return limiter.Refund, cost
	case cost == 0:
		return limiter.Look, cost
	case desc.HasHits && cost > 1 && t.settings.Cost != descriptors.Prepaid:
		return limiter.Spent, cost
	}
	return limiter.Charge, cost
}

func (d *decision) roleOf(t *target) limiter.Role {
	switch {
	case t.shadow || d.enforceNothing:
		return limiter.Shadow
	case d.opts.QuotaMode || t.rule != nil && t.rule.Quota:
		return limiter.Quota
	}
	return limiter.Enforced
}

func limiterLimit(limit *descriptors.Limit, settings *descriptors.Settings) limiter.Limit {
	l := limiter.Limit{Count: limit.Count, Window: limit.Window(), Months: uint8(limit.Months())}
	switch settings.AlgorithmOf(limit) {
	case descriptors.Sliding:
		l.Algorithm = limiter.Sliding
	case descriptors.Fixed:
		l.Algorithm = limiter.Fixed
		l.Zone = settings.ZoneOf(limit)
	case descriptors.TokenBucket:
		l.Algorithm = limiter.TokenBucket
		l.Burst = limit.BucketSize()
	}
	return l
}

// counterKey returns the counter of a limit for a descriptor with this identity. It may write past the length of
// identity, as append does.
func (s *Service) counterKey(identity []byte, limit *descriptors.Limit, settings *descriptors.Settings) limiter.Key {
	if limit.Shadow {
		identity = descriptors.ShadowIdentity(identity)
	}
	return s.opts.Limiter.Key(identity, limiterLimit(limit, settings))
}
