package limiter

import (
	"cmp"
	"context"
)

// decideApart decides a call whose counters no one script can reach. Each place takes what it has
// room for, and gives it back if the call as a whole is not admitted. For that instant other calls
// may be refused early, but none is admitted over a limit.
func (l *Limiter) decideApart(ctx context.Context, call *Call, steps []step) error {
	parts := make([]step, len(steps))
	for i, s := range steps {
		s.terms.stamped = true
		if s.terms.role == Quota { // only the whole call shows whether all its quotas are over
			s.terms.role = Shadow
		}
		parts[i] = s
	}
	err := l.scatter(ctx, parts)
	for i, s := range parts {
		s.terms = steps[i].terms
		steps[i] = s
	}
	if err == nil {
		call.conclude(steps)
	}

	// A counter that is named twice has paid the larger cost, and keeps the larger one that stands.
	type balance struct {
		from        *step
		taken, owed uint64
	}
	balances := make(map[Key]balance, len(steps))
	for i := range steps {
		if s := &steps[i]; s.stamp != 0 && s.terms.take > 0 {
			b := balances[s.key]
			b.from, b.taken = s, max(b.taken, s.terms.take)
			if err == nil && call.Results[i].Charged {
				b.owed = max(b.owed, s.terms.take)
			}
			balances[s.key] = b
		}
	}
	var returns []step
	for key, b := range balances {
		if b.taken > b.owed {
			returns = append(returns, giveBack(key, b.from.terms.limit, b.taken-b.owed, b.from.stamp))
		}
	}
	// If this fails the hits stay until they expire, like those of a lost reply, and the verdict stands.
	if len(returns) == 0 || l.scatter(context.WithoutCancel(ctx), returns) != nil || err != nil {
		return err
	}

	after := make(map[Key]*step, len(returns))
	for i := range returns {
		after[returns[i].key] = &returns[i]
	}
	for i := range steps {
		if s, r := after[steps[i].key], &call.Results[i]; s != nil {
			r.Used = s.used
			if !r.Over {
				r.Reset = s.reset
			}
		}
	}
	return nil
}

func giveBack(key Key, limit Limit, hits, stamp uint64) step {
	return step{key: key, endsGroup: true, terms: terms{limit: limit, role: Shadow, refund: hits, stamp: stamp}}
}

// scatter runs each step at its place, all at once. After an error, those that did run have their answers.
func (l *Limiter) scatter(ctx context.Context, steps []step) error {
	type part struct {
		job
		lane    *lane
		origins []int
		group   int // of its latest step
	}
	var parts []*part
	byPlace := make(map[place]*part, len(steps))
	group := 0
	for i := range steps {
		at := l.placeOf(&steps[i])
		p := byPlace[at]
		if p == nil {
			p = &part{lane: at.lane}
			byPlace[at] = p
			parts = append(parts, p)
		} else {
			p.steps[len(p.steps)-1].endsGroup = p.group != group
		}
		p.steps, p.origins, p.group = append(p.steps, steps[i]), append(p.origins, i), group
		if steps[i].endsGroup {
			group++
		}
	}

	for _, p := range parts {
		p.lane.start(ctx, &p.job, len(parts))
	}
	var first error
	for _, p := range parts {
		if err := p.wait(); err != nil {
			first = cmp.Or(first, err)
			continue
		}
		for i, origin := range p.origins {
			steps[origin] = p.steps[i]
		}
	}
	return first
}
