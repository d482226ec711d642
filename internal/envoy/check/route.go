package check

import (
	"fmt"
	"slices"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/envoy/model"
)

// visit is one call of one route, with what the checks of its descriptors need.
type visit struct {
	chain  *model.Chain
	route  *model.Route
	call   *model.Call
	domain *descriptors.Domain
	// fallbacks caches the answers of hasFallbackFor.
	fallbacks map[string]bool
}

// outcome is what becomes of a descriptor in a call.
type outcome struct {
	// rules are those that it can reach.
	rules []*descriptors.Node
	// limits is set if a limit applies to it, or may: an unknown extension is given the benefit of the doubt.
	limits bool
	// misses is set if it is sent and reaches no rule.
	misses bool
	// releasable are the rules that have release_on.
	releasable []*descriptors.Node
}

type outcomeKey struct {
	descriptor *model.Descriptor
	filter     *model.Filter
	domain     *descriptors.Domain
}

// checkRoute reports whether a request of the route can be denied.
func (c *checker) checkRoute(chain *model.Chain, route *model.Route) (limits bool) {
	for _, reader := range route.Readers {
		c.checkReader(reader)
	}
	if route.HidesHostListAt != nil {
		c.warnf(*route.HidesHostListAt, CodeHiddenHostLimits,
			"this route escapes the rate_limits of its virtual host, because it has its own; in a RateLimitPerRoute set vh_rate_limits to INCLUDE, or to IGNORE if that is meant")
	}

	var holds []hold
	var sent, missed int
	hasOwnLimit := false
	for _, call := range route.Calls {
		v := &visit{chain: chain, route: route, call: call, domain: c.domain(call.Domain, call.DomainAt)}
		if v.domain == nil {
			continue
		}
		for _, d := range call.Descriptors {
			if isRelease(d) {
				continue
			}
			result := c.outcomeOf(v, d)
			c.checkCountedTwice(v, d, result.rules)
			sent++
			if result.misses {
				missed++
			}
			if result.limits && !d.OnStreamDone && call.Filter.Enforced.Fraction > 0 {
				limits = true
			}
			if result.limits && d.OnRoute {
				hasOwnLimit = true
			}
			for _, rule := range result.releasable {
				holds = append(holds, hold{filter: call.Filter, tokenKey: tokenKeyOf(call), descriptor: d, rule: rule})
			}
		}
	}
	c.checkReleases(chain, route, holds)
	if hasOwnLimit {
		c.checkPathSpellings(chain, route)
	}
	if sent > 0 && missed == sent {
		c.missedRoutes = append(c.missedRoutes, route)
	}
	return limits
}

// outcomeOf judges a descriptor once for each filter and domain, unless its entries depend on the route.
func (c *checker) outcomeOf(v *visit, d *model.Descriptor) *outcome {
	if isFacts(d) {
		return c.judgeFacts(v, d)
	}
	if d.DependsOnRoute() {
		return c.judge(v, d)
	}
	key := outcomeKey{descriptor: d, filter: v.call.Filter, domain: v.domain}
	if c.outcomes[key] == nil {
		c.outcomes[key] = c.judge(v, d)
	}
	return c.outcomes[key]
}

func (c *checker) judge(v *visit, d *model.Descriptor) *outcome {
	if hasUnknownAction(d) {
		return &outcome{limits: true}
	}
	entries := v.call.Entries(d)
	c.recordSources(v.route, entries)
	form, sent := model.Form(entries)
	if !sent {
		return new(outcome)
	}

	result := &outcome{rules: c.reach(v.domain, form), limits: d.HasLimit}
	result.misses = len(result.rules) == 0 && !d.HasLimit
	c.recordSending(d, v.domain, form, result.misses)
	if result.misses {
		return result
	}
	for _, rule := range slices.Concat(result.rules, c.reachWithout(v.domain, entries)) {
		c.recordReach(result, d, rule)
	}

	c.checkShare(d.At, d.Enabled, "send this descriptor for")
	c.checkCost(d, result.rules)
	c.checkAbsentInputs(v, d, entries)
	for _, e := range entries {
		c.checkChosenAddress(v, e.Action)
		c.checkRawValue(v.domain, e)
	}
	return result
}

// recordReach notes that a descriptor reaches a rule, for the rule and in the descriptor's outcome.
func (c *checker) recordReach(result *outcome, d *model.Descriptor, rule *descriptors.Node) {
	c.useOf(rule).add(d)
	result.limits = result.limits || hasLimit(rule)
	if rule.Settings.ReleaseOn != "" && hasLimit(rule) && !d.OnStreamDone {
		result.releasable = append(result.releasable, rule)
	}
}

func hasUnknownAction(d *model.Descriptor) bool {
	return slices.ContainsFunc(d.Actions, func(a *model.Action) bool { return a.Source == model.Unknown })
}

func hasLimit(rule *descriptors.Node) bool {
	return !rule.Exempt && slices.ContainsFunc(rule.Limits, func(limit descriptors.Limit) bool { return !limit.Unlimited })
}

type reachKey struct {
	domain *descriptors.Domain
	form   string
}

func (c *checker) reach(domain *descriptors.Domain, form []descriptors.Template) []*descriptors.Node {
	key := reachKey{domain: domain, form: fmt.Sprintf("%#v", form)}
	rules, cached := c.reaches[key]
	if !cached {
		rules = domain.Reach(form)
		c.reaches[key] = rules
	}
	return rules
}

// reachWithout returns the rules that a descriptor reaches when a source has no value. It tries each source alone, and
// each together with all later ones that the descriptor can do without.
func (c *checker) reachWithout(domain *descriptors.Domain, entries []model.Entry) []*descriptors.Node {
	var rules []*descriptors.Node
	var later []int
	for i, e := range slices.Backward(entries) {
		if _, sent := model.Form(entries, i); !sent || e.Presence == model.Always {
			continue
		}
		later = append(later, i)
		for _, absent := range [][]int{{i}, later} {
			form, _ := model.Form(entries, absent...)
			rules = append(rules, c.reach(domain, form)...)
		}
	}
	return rules
}

// checkCost warns of a cost that Envoy asks for before the request, on a rule that takes it as already spent.
func (c *checker) checkCost(d *model.Descriptor, rules []*descriptors.Node) {
	isAboveOne := d.Cost.GetFormat() != "" || d.Cost.GetNumber().GetValue() > 1
	if !isAboveOne || d.OnStreamDone || d.Cost.GetIsNegativeHits() {
		return
	}
	for _, rule := range rules {
		if rule.Settings.Cost == descriptors.Postpaid && hasLimit(rule) {
			c.warnf(c.model.Positions.At(d.Cost), CodePostpaidCost,
				"this cost is sent before the request, but the rule at %s records it even if the request is denied; set cost: prepaid there", rule.At)
		}
	}
}

// describe writes a descriptor as in "(route=login, remote_address)".
func describe(form []descriptors.Template) string {
	parts := make([]string, len(form))
	for i, t := range form {
		parts[i] = t.Key
		if !t.Varies {
			parts[i] += "=" + t.Value
		}
	}
	return "(" + strings.Join(parts, ", ") + ")"
}
