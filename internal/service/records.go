package service

import (
	"context"
	"slices"
	"time"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// BanName is the value of denied_by for a call that a ban denies.
const BanName = "ban"

// addStandings adds the bans and exemptions of a hand-written descriptor's entries.
func (d *decision) addStandings(from source) {
	if d.records.IsEmpty() {
		return
	}
	for _, e := range from.entries {
		d.records.AddStanding(&d.standing, e)
	}
	d.noteBan(from)
}

func (d *decision) noteBan(from source) {
	if d.standing.Banned && d.banned == nil {
		d.banned = from.reported
	}
}

// addRequestStandings adds the bans and exemptions of every value that a request supplies. It returns the sources
// that it needed and the caller does not supply.
func addRequestStandings(records *clients.Lookup, domain *descriptors.Domain, x *descriptors.Derivation, standing *clients.Standing) (missing []descriptors.Source) {
	if records.IsEmpty() {
		return nil
	}
	for _, derived := range x.Descriptors {
		for _, e := range derived.Entries {
			if !domain.Key(e.Key).IsSupplied() {
				records.AddStanding(standing, e)
			}
		}
	}
	for key, hasBans := range records.KeysWithStandings() {
		switch value := x.Supplied(key); value.State {
		case descriptors.Present:
			records.AddStanding(standing, descriptors.Entry{Key: key.Name, Value: value.Text})
		case descriptors.Unavailable:
			missing = append(missing, key.From)
		case descriptors.Unreadable:
			// A second value would otherwise get round a ban on the first.
			if hasBans && x.Refusal.Reason == "" && !domain.CountsUnreadable(key.Name) {
				x.Refusal = descriptors.Refusal{Reason: descriptors.RefusedUnreadable, Key: key}
			}
		default:
		}
	}
	return missing
}

func (d *decision) isBanned() bool { return d.standing.Banned && !d.exempt }

// applyOnlyRefunds is for a call that is denied before any limit is asked. A refund applies whatever the verdict.
func (d *decision) applyOnlyRefunds(ctx context.Context) {
	d.targets = slices.DeleteFunc(d.targets, func(t target) bool { return !t.descriptor.Refund })
	if len(d.targets) == 0 {
		return
	}
	if err := d.charge(ctx); err != nil {
		d.recordFailure(ctx, err)
	}
}

// denyBanned denies the call, and charges nothing.
func (d *decision) denyBanned() {
	d.opts.Metrics.Records.Banned.Add(1)
	if d.opts.ShadowMode {
		d.opts.Metrics.Overturned.Add(1)
		d.answer.ShadowDeniedBy = BanName
		return
	}
	*d.banned = Status{Over: true}
	d.answer.OverLimit = true
	d.answer.DeniedBy = BanName
	if ends := d.standing.BanEnds; !ends.IsZero() && d.domain.Root.Settings.RetryAfter {
		d.addHeader(RetryAfterHeader, max(seconds(max(ends.Sub(d.opts.Clients.Now()), 0)), 1))
	}
}

// countPenalties reports each limit that has denied the call to its rule's penalty. A spent cost is left out,
// because its request has usually been served.
func (d *decision) countPenalties() {
	// A local denial is by one replica's share of the limit, so the client may be within the limit itself.
	if !d.answer.OverLimit || d.opts.Penalties == nil || d.call.Degraded() {
		return
	}
	for i := range d.targets {
		t := &d.targets[i]
		if t.rule == nil || t.rule.Penalty == nil || t.shadow {
			continue
		}
		if c := t.tightest(); c.result.Over && c.check.Kind != limiter.Spent {
			d.opts.Penalties.Denied(t.rule, c.limit, t.entries)
		}
	}
}

// anchored returns a limit whose fixed windows count from an anchor, unless that is zero.
func anchored(limit limiter.Limit, anchor time.Time) limiter.Limit {
	if !anchor.IsZero() && limit.Algorithm == limiter.Fixed {
		_, offset := anchor.Zone()
		limit.Anchor = anchor.UnixMilli()
		limit.AnchorOffset = int32(offset)
	}
	return limit
}
