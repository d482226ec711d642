package service

import (
	"context"
	"errors"

	"rls/internal/descriptors"
	"rls/internal/limiter"
	"rls/internal/telemetry"
)

// recordResults adds a decided call to the metrics. The answer does not depend on it.
func (d *decision) recordResults() {
	for i := range d.targets {
		t := &d.targets[i]
		c := t.tightest()
		if c.result.Unknown {
			continue
		}
		if c.check.Kind != limiter.Refund {
			cost := min(c.check.Cost, descriptors.MaxCount)
			usedBefore := c.result.Used
			if c.result.Charged {
				usedBefore -= min(cost, usedBefore)
			}
			hit := d.opts.Metrics.Hit(cost, usedBefore, c.check.Limit.Capacity())
			if t.secondary {
				d.seriesOf(t).CountShadowLimit(hit)
			} else {
				d.seriesOf(t).Count(hit, t.shadow, d.call.Cached)
			}
		}
		if c.result.Over && d.call.Denied && !t.shadow {
			d.opts.Metrics.Activity.Denied(c.check.Key, d.domain, t.entries)
		}
	}
}

func (d *decision) seriesOf(t *target) *telemetry.Series {
	if t.rule == nil {
		return d.live.stats.OverrideSeries(t.lastNode, t.entries)
	}
	return d.live.stats.Series(t.rule, t.entries)
}

func (s *Service) storeState() telemetry.StoreState {
	stats := s.opts.Limiter.Stats()
	return telemetry.StoreState{
		Up: s.opts.Limiter.Err() == nil, Mode: string(stats.Mode), Backlog: stats.Backlog,
		Dropped: stats.Dropped, Unconfirmed: stats.Unconfirmed, Released: stats.Released, Damaged: stats.Damaged,
		Local: (*telemetry.LocalState)(stats.Local),
	}
}

// recordFailure counts a call that the limiter could not decide.
func (s *Service) recordFailure(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
		s.opts.Metrics.Late.Add(1)
	case errors.Is(err, limiter.ErrTimeout):
		s.opts.Metrics.CountUndecided(telemetry.StoreTooSlow)
	case errors.Is(err, limiter.ErrOverloaded):
		s.opts.Metrics.CountUndecided(telemetry.Overloaded)
	default:
		s.opts.Metrics.CountUndecided(telemetry.StoreFailed)
	}
}

func (s *Service) recordsState() telemetry.RecordsState {
	var state telemetry.RecordsState
	if registry := s.opts.Clients; registry != nil {
		state.InStep = registry.Err() == nil
		state.Parts = registry.Size()
	}
	if penalties := s.opts.Penalties; penalties != nil {
		state.Penalties = penalties.Imposed.Load()
		state.DroppedDenials = penalties.Dropped.Load()
	}
	return state
}
