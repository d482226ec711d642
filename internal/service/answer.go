package service

import (
	"slices"
	"strconv"
	"time"

	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// RetryAfterHeader is on every denial, unless the call can never fit or retry_after is off.
const RetryAfterHeader = "Retry-After"

// policyRetryAfter is the wait of a call that on_store_error denies.
const policyRetryAfter = time.Second

// remaining is 0 on a counter that is over, even if a smaller cost would still fit. Envoy's headers
// describe the status with the least remaining, and that must be the one that denied.
func (c *counter) remaining() uint64 {
	if c.result.Over {
		return 0
	}
	capacity := c.check.Limit.Capacity()
	return capacity - min(c.result.Used, capacity)
}

// isTighterThan reports whether c matters more to a client: it is over and has the longer wait, or
// else it has less remaining.
func (c *counter) isTighterThan(other *counter) bool {
	switch {
	case c.result.Over != other.result.Over:
		return c.result.Over
	case c.result.Over:
		return c.result.Retry > other.result.Retry
	}
	return c.remaining() < other.remaining()
}

// tightest returns the counter that the target's status reports.
func (t *target) tightest() *counter {
	tightest := &t.counters[0]
	for i := 1; i < len(t.counters); i++ {
		if c := &t.counters[i]; c.isTighterThan(tightest) {
			tightest = c
		}
	}
	return tightest
}

func (c *counter) status(callDenied bool) Status {
	if c.result.Unknown {
		return Status{}
	}
	reset := c.result.Reset
	if c.result.Over || callDenied && c.result.Retry > 0 {
		reset = c.result.Retry
	}
	if reset == limiter.Never {
		reset = c.limit.Window() // 0 would invite another try at once
	}
	return Status{Over: c.result.Over, Limit: c.limit, Remaining: c.remaining(), Reset: seconds(reset)}
}

// seconds rounds up.
func seconds(wait time.Duration) uint64 {
	whole := uint64(wait / time.Second)
	if wait%time.Second > 0 {
		whole++
	}
	return whole
}

// answerFromResults answers a call that the limiter has decided.
func (d *decision) answerFromResults() {
	var forHeaders, denier *target
	for i := range d.targets {
		t := &d.targets[i]
		c := t.tightest()
		t.status = c.status(d.call.Denied)
		if t.shadow {
			if t.status.Over && d.answer.ShadowDeniedBy == "" {
				d.answer.ShadowDeniedBy = t.nameOf(c.limit)
			}
			t.status.Over = false
			continue
		}
		if t.settings.ResponseHeaders && !c.result.Unknown && (forHeaders == nil || c.isTighterThan(forHeaders.tightest())) {
			forHeaders = t
		}
		if t.status.Over && (denier == nil || c.isMoreToBlameThan(denier.tightest())) {
			denier = t
		}
	}

	d.reportStatuses()
	if forHeaders != nil {
		names := &d.opts.HeaderNames
		d.addHeader(names.Limit, forHeaders.tightest().check.Limit.Capacity())
		d.addHeader(names.Remaining, forHeaders.status.Remaining)
		d.addHeader(names.Reset, forHeaders.status.Reset)
	}
	d.answer.ReleaseToken = d.call.Token
	d.answer.HoldsSlot = d.call.HoldsSlot
	if d.call.Denied {
		d.deny(denier, denier.tightest().limit, d.call.RetryAfter)
	}
}

// reportStatuses gives each descriptor the status of its tightest target. A shadow target shows only if the
// descriptor has no other. The targets of one descriptor are next to each other.
func (d *decision) reportStatuses() {
	var shown *target
	for i := range d.targets {
		t := &d.targets[i]
		if shown == nil || shown.reported != t.reported || t.mattersMoreThan(shown) {
			shown = t
			*t.reported = t.status
		}
	}
}

func (t *target) mattersMoreThan(other *target) bool {
	if t.shadow != other.shadow {
		return other.shadow
	}
	return t.tightest().isTighterThan(other.tightest())
}

// isMoreToBlameThan compares two counters that are over. An enforced one comes before a quota, which
// denies only together with all the others.
func (c *counter) isMoreToBlameThan(other *counter) bool {
	if c.check.Role != other.check.Role {
		return c.check.Role == limiter.Enforced
	}
	return c.isTighterThan(other)
}

// answerByPolicy answers a call that the limiter could not decide, as on_store_error says. It
// returns false if the answer is an error.
func (d *decision) answerByPolicy() bool {
	var denier *target
	for i := range d.targets {
		if t := &d.targets[i]; deniesOnStoreError(*t) {
			t.status.Over = true
			t.reported.Over = true
			if denier == nil {
				denier = t
			}
		}
	}
	if denier != nil {
		d.deny(denier, denier.counters[0].limit, policyRetryAfter)
		return true
	}
	return !slices.ContainsFunc(d.targets, func(t target) bool {
		return !t.shadow && t.settings.OnStoreError != descriptors.PolicyAllow
	})
}

// deniesOnStoreError is false for a refund, which is never over the limit. Its caller gets an error.
func deniesOnStoreError(t target) bool {
	return t.settings.OnStoreError == descriptors.PolicyDeny && !t.shadow && !t.descriptor.Refund
}

func (d *decision) deny(by *target, limit *descriptors.Limit, retryAfter time.Duration) {
	if d.opts.ShadowMode {
		d.opts.Metrics.Overturned.Add(1)
		d.answer.ShadowDeniedBy = by.nameOf(limit)
		return
	}
	d.answer.OverLimit = true
	d.answer.DeniedBy = by.nameOf(limit)

	wait := seconds(limit.Window())
	if retryAfter != limiter.Never {
		wait = max(seconds(retryAfter), 1)
		if by.settings.RetryAfter {
			d.addHeader(RetryAfterHeader, wait)
		}
	}
	if response := by.settings.DenyResponse; response != nil {
		capacity := limiterLimit(limit, by.settings).Capacity()
		d.answer.Body = descriptors.Expand(response.Body, wait, capacity)
		for _, h := range response.Headers {
			d.answer.Headers = append(d.answer.Headers, descriptors.Header{Name: h.Name, Value: descriptors.Expand(h.Value, wait, capacity)})
		}
	}
}

func (d *decision) addHeader(name string, value uint64) {
	d.answer.Headers = append(d.answer.Headers, descriptors.Header{Name: name, Value: strconv.FormatUint(value, 10)})
}

// nameOf names one of the target's limits for denied_by. The name never holds a request's values,
// since it goes into access logs.
func (t *target) nameOf(limit *descriptors.Limit) string {
	if limit.Name != "" {
		return limit.Name
	}
	if t.rule == nil {
		return "override"
	}
	return t.rule.Path()
}
