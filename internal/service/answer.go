package service

import (
	"strconv"
	"time"

	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// RetryAfterHeader is on every denial, unless the call can never fit.
const RetryAfterHeader = "Retry-After"

// tighter reports whether check a says more to a client than check b: it is over and has the
// longer wait, or else has less remaining.
func (d *decision) tighter(a, b int) bool {
	switch ra, rb := &d.call.Results[a], &d.call.Results[b]; {
	case ra.Over != rb.Over:
		return ra.Over
	case ra.Over:
		return ra.Retry > rb.Retry
	}
	return d.remaining(a) < d.remaining(b)
}

func (d *decision) tightest(from, to int) int {
	best := from
	for i := from + 1; i < to; i++ {
		if d.tighter(i, best) {
			best = i
		}
	}
	return best
}

func (d *decision) remaining(check int) uint64 {
	capacity := d.call.Checks[check].Limit.Capacity()
	return capacity - min(d.call.Results[check].Used, capacity)
}

func (d *decision) status(check int) Status {
	result := &d.call.Results[check]
	status := Status{Over: result.Over, Limit: d.limitOf[check], Remaining: d.remaining(check), Reset: seconds(result.Reset)}
	switch {
	case result.Over && result.Retry == limiter.Never: // 0 would invite another try at once
		status.Reset = seconds(status.Limit.Window())
	case d.call.Denied && result.Retry > 0 || result.Over:
		status.Reset = seconds(result.Retry)
	}
	return status
}

func seconds(wait time.Duration) uint64 { return uint64((wait + time.Second - 1) / time.Second) }

func (d *decision) answerFromResults() {
	var forHeaders, denier *target
	for i := range d.targets {
		t := &d.targets[i]
		status := &d.answer.Statuses[t.index]
		*status = d.status(t.shown)
		if t.shadow() {
			if status.Over && d.answer.ShadowDeniedBy == "" {
				d.answer.ShadowDeniedBy = d.ruleName(t)
			}
			status.Over = false
			continue
		}
		if t.settings.ResponseHeaders && (forHeaders == nil || d.tighter(t.shown, forHeaders.shown)) {
			forHeaders = t
		}
		if status.Over && (denier == nil || d.moreToBlame(t.shown, denier.shown)) {
			denier = t
		}
	}

	if forHeaders != nil {
		status, names := &d.answer.Statuses[forHeaders.index], &d.opts.HeaderNames
		d.addHeader(names.Limit, d.call.Checks[forHeaders.shown].Limit.Capacity())
		d.addHeader(names.Remaining, status.Remaining)
		d.addHeader(names.Reset, status.Reset)
	}
	d.answer.ReleaseToken = d.call.Token
	if d.call.Denied {
		d.deny(denier, d.call.RetryAfter)
	}
}

// moreToBlame compares two checks that are over. A quota denies only together with all the others.
func (d *decision) moreToBlame(a, b int) bool {
	if roleA, roleB := d.call.Checks[a].Role, d.call.Checks[b].Role; roleA != roleB {
		return roleA == limiter.Enforced
	}
	return d.tighter(a, b)
}

// answerByPolicy answers a call that the store could not decide. It returns false if the answer is an error.
func (d *decision) answerByPolicy() bool {
	var denier *target
	allowed := true
	for i := range d.targets {
		t := &d.targets[i]
		t.shown = t.from
		switch policy := t.settings.OnStoreError; {
		case t.shadow() || policy == descriptors.PolicyAllow:
		case policy == descriptors.PolicyDeny && d.call.Checks[t.from].Kind != limiter.Refund:
			d.answer.Statuses[t.index].Over = true
			if denier == nil {
				denier = t
			}
		default:
			allowed = false
		}
	}
	if denier != nil {
		d.deny(denier, time.Second)
	}
	return allowed || denier != nil
}

func (d *decision) deny(by *target, retryAfter time.Duration) {
	if d.opts.ShadowMode {
		d.opts.Metrics.Overturned.Add(1)
		d.answer.ShadowDeniedBy = d.ruleName(by)
		return
	}
	d.answer.OverLimit, d.answer.DeniedBy = true, d.ruleName(by)
	wait := seconds(d.limitOf[by.shown].Window())
	if retryAfter != limiter.Never {
		wait = max(seconds(retryAfter), 1)
		d.addHeader(RetryAfterHeader, wait)
	}
	if response := by.settings.DenyResponse; response != nil {
		limit := d.call.Checks[by.shown].Limit.Capacity()
		d.answer.Body = descriptors.Expand(response.Body, wait, limit)
		for _, h := range response.Headers {
			d.answer.Headers = append(d.answer.Headers, descriptors.Header{Name: h.Name, Value: descriptors.Expand(h.Value, wait, limit)})
		}
	}
}

func (d *decision) addHeader(name string, value uint64) {
	d.answer.Headers = append(d.answer.Headers, descriptors.Header{Name: name, Value: strconv.FormatUint(value, 10)})
}

// ruleName never holds a request's values: it goes into access logs.
func (d *decision) ruleName(t *target) string {
	switch name := d.limitOf[t.shown].Name; {
	case name != "":
		return name
	case t.rule == nil:
		return "override"
	}
	return d.live.stats.Path(t.rule)
}
