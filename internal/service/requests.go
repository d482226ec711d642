package service

import (
	"sync"

	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/suggest"
	"rls/internal/telemetry"
)

var derivations = sync.Pool{New: func() any { return new(descriptors.Derivation) }}

// matchRequest matches the descriptors that the domain's routes derive from a request's facts. They share the
// cost and the status of the descriptor that brought the facts.
func (d *decision) matchRequest(request *descriptors.Request, from source) {
	if !d.domain.HasRoutes() {
		d.warnOfNoRoutes("no node of the domain has requests")
	}
	d.answer.ForFacts = true
	x := d.newDerivation()
	d.domain.Derive(request, x)
	for _, source := range addRequestStandings(&d.records, d.domain, x, &d.standing) {
		d.reportMissingSource(source)
	}
	d.noteBan(from)
	if x.Refusal.Reason != "" {
		d.refusal = x.Refusal
		d.refused = from.reported
	}
	for _, skip := range x.Skipped {
		if skip.Reason == descriptors.SkippedUnavailable {
			d.reportMissingSource(skip.Key.From)
		}
	}
	d.matchDerived(x, from)
}

// newDerivation returns an empty derivation. The entries of earlier ones stay valid, since targets point into them.
func (d *decision) newDerivation() *descriptors.Derivation {
	if d.derivation == nil {
		d.derivation = derivations.Get().(*descriptors.Derivation)
	} else {
		d.derivation.Next()
	}
	d.derivation.Attributes = &d.records
	return d.derivation
}

func (d *decision) matchDerived(x *descriptors.Derivation, from source) {
	for _, derived := range x.Descriptors {
		if d.matchCount > MaxDescriptors {
			return
		}
		from.entries = derived.Entries
		from.keepsHits = derived.KeepsHits
		from.replacesNothing = derived.ReplacesNothing
		d.matchDescriptor(from, false)
	}
}

// warnOfNoRoutes is for an Envoy that sends the facts of requests to a domain that has no use for them.
func (d *decision) warnOfNoRoutes(cause string) {
	d.noRoutesWarning.Do(func() {
		d.opts.Log.Warn("Envoy asks about whole requests, and all are admitted, because "+cause, "domain", suggest.Quote(d.req.Domain))
	})
}

func (d *decision) reportMissingSource(source descriptors.Source) {
	missing := telemetry.MissingSource{Domain: d.domain.Name, Source: source}
	if isNews := d.opts.Metrics.Requests.CountSkipped(missing); isNews {
		d.opts.Log.Warn("rules are skipped, because the caller does not supply a source that they need; "+
			"unless the limits have only just changed, update Envoy from the output of rls envoy",
			"domain", missing.Domain, "source", source.String())
	}
}

// isRefused reports whether the call is denied without being counted.
func (d *decision) isRefused() bool { return d.refusal.AppliesTo(d.exempt) }

// refuse denies the call. There is no Retry-After, because the same request would be refused again.
func (d *decision) refuse() {
	d.opts.Metrics.Requests.CountRefused(telemetry.Refusal{Domain: d.domain.Name, Reason: d.refusal.Reason})
	if d.opts.ShadowMode {
		d.opts.Metrics.Overturned.Add(1)
		d.answer.ShadowDeniedBy = d.refusal.Name()
		return
	}
	*d.refused = Status{Over: true}
	d.answer.OverLimit = true
	d.answer.DeniedBy = d.refusal.Name()
	d.answer.Body = d.refusal.Message() + "\n"
}

// withoutFacts cuts a request's facts down to their first entry. The others hold raw credentials and body fields,
// which must not be shown or echoed.
func withoutFacts(entries []descriptors.Entry) []descriptors.Entry {
	if facts.IsDescriptor(entries) {
		return entries[:1]
	}
	return entries
}
