package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rls/internal/bodyreader"
	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/envoy/model"
	"rls/internal/service"
)

// sending records whether a descriptor reaches a rule in any call. Filters with different domains often share a list,
// and each then sends the descriptors that are meant for the others too.
type sending struct {
	reaches bool
	// domain and form are those of the first call.
	domain *descriptors.Domain
	form   []descriptors.Template
}

func (c *checker) recordSending(d *model.Descriptor, domain *descriptors.Domain, form []descriptors.Template, misses bool) {
	if c.sendings[d] == nil {
		c.sendings[d] = &sending{domain: domain, form: form}
	}
	if !misses {
		c.sendings[d].reaches = true
	}
}

// source records whether an action's source has a value on any route. A shared list may read metadata that only some
// routes have.
type source struct {
	// best is the entry with the best chance of a value, and route is where it was seen.
	best  model.Entry
	route *model.Route
}

// chances lists the presences from the worst to the best.
var chances = []model.Presence{model.Never, model.Unchecked, model.Sometimes, model.Always}

func (c *checker) recordSources(route *model.Route, entries []model.Entry) {
	for _, e := range entries {
		seen := c.sources[e.Action]
		if seen == nil || seen.isWorseThan(e, route) {
			c.sources[e.Action] = &source{best: e, route: route}
		}
	}
}

func (s *source) isWorseThan(e model.Entry, route *model.Route) bool {
	if e.Presence != s.best.Presence {
		return slices.Index(chances, e.Presence) > slices.Index(chances, s.best.Presence)
	}
	// A route on which the body reader runs tells more of why there is no value than one that switches it off.
	return e.Action.Name == bodyreader.Namespace && len(s.route.Readers) == 0 && len(route.Readers) > 0
}

// ruleUse records the descriptors that reach a rule.
type ruleUse struct {
	// beforeRequest is the first that Envoy asks about before the request, and so can deny it.
	beforeRequest *model.Descriptor
	afterRequest  *model.Descriptor
	// counted is set if any of them can add to the rule's count.
	counted bool
	// released is set if some route gives the rule's slots back.
	released bool
}

func (c *checker) useOf(rule *descriptors.Node) *ruleUse {
	if c.rules[rule] == nil {
		c.rules[rule] = new(ruleUse)
	}
	return c.rules[rule]
}

func (u *ruleUse) add(d *model.Descriptor) {
	isFree := d.Cost.GetNumber() != nil && d.Cost.GetNumber().GetValue() == 0
	if !isFree && !d.Cost.GetIsNegativeHits() {
		u.counted = true
	}
	if d.OnStreamDone {
		u.afterRequest = cmp.Or(u.afterRequest, d)
	} else {
		u.beforeRequest = cmp.Or(u.beforeRequest, d)
	}
}

// checkDescriptors reports the descriptors that work on no route.
func (c *checker) checkDescriptors() {
	for _, d := range c.model.Descriptors {
		if d.Withheld != nil {
			c.reportWithheld(d)
			continue
		}
		if cost := d.Config.GetHitsAddend(); cost != nil && d.Cost == nil {
			c.errorf(c.model.Positions.At(cost), "Envoy ignores hits_addend here; move these rate_limits into a RateLimitPerRoute, under typed_per_filter_config")
		}
		for _, a := range d.Actions {
			seen := c.sources[a]
			if domain := c.factDomains[a]; domain != nil {
				c.checkFactSource(seen, domain)
			} else if seen != nil {
				c.checkSource(seen)
			}
		}
		if sent := c.sendings[d]; sent != nil && !sent.reaches {
			c.reportUnmatched(d, sent)
		}
	}
	for _, route := range c.missedRoutes {
		c.reportMissedRoute(route)
	}
}

func (c *checker) checkSource(seen *source) {
	a := seen.best.Action
	name := metadataName(a)
	if a.Source == model.Header {
		name = "the header " + a.Name
	}
	if seen.best.Presence == model.Unchecked {
		c.warnf(a.At, CodeUncheckedMetadata, "whether %s is set was not checked, since %s", name, seen.best.Why)
	}
	if seen.best.Presence != model.Never {
		return
	}
	effect := "Envoy never sends the descriptor"
	if a.Default != "" {
		effect = "all clients share the default_value"
	} else if a.Optional {
		effect = "Envoy always leaves the entry out"
	}
	where := ""
	if at := c.model.Positions.At(seen.route.Config); at.Line > 0 {
		where = fmt.Sprintf(" for the route at %s", at)
	}
	c.errorf(a.At, "%s, because %s is not set%s: %s", effect, name, where, seen.best.Why)
}

func metadataName(a *model.Action) string {
	return "the metadata " + a.Name + ":" + strings.Join(a.Path, ".")
}

func (c *checker) reportUnmatched(d *model.Descriptor, sent *sending) {
	if d.UsedLocally {
		c.warnf(d.At, CodeUnmatchedDescriptor, "the descriptor %s reaches no rule, which is harmless if it is meant for the local rate limit", describe(sent.form))
		return
	}
	c.errorf(d.At, "the descriptor %s reaches no rule: %s", describe(sent.form), c.diagnose(sent.domain.Name, sent.form))
}

// diagnose says why a descriptor reaches no rule. That compares it with every domain or sibling, so only the first
// few descriptors get a diagnosis.
func (c *checker) diagnose(domainName string, form []descriptors.Template) string {
	const maxDiagnoses = 200
	c.diagnoses++
	if c.diagnoses > maxDiagnoses {
		return fmt.Sprintf("no file has a rule for it in the domain %q", domainName)
	}
	var example []descriptors.Entry
	if domain := c.tree.Domain(domainName); domain != nil {
		example = domain.Example(form)
	}
	x := c.tree.Explain(domainName, example)
	if x.Nearest == nil {
		return x.Why
	}
	return fmt.Sprintf("%s (nearest: %s at %s)", x.Why, x.Nearest.Path, x.Nearest.At)
}

// reportMissedRoute is for a route on which no descriptor reaches a rule. That is news only if one of them does
// elsewhere, because the others have been reported.
func (c *checker) reportMissedRoute(route *model.Route) {
	for _, call := range route.Calls {
		worksElsewhere := func(d *model.Descriptor) bool { return c.sendings[d] != nil && c.sendings[d].reaches }
		if slices.ContainsFunc(call.Descriptors, worksElsewhere) {
			c.warnf(cmp.Or(c.model.Positions.At(route.Config), call.DomainAt), CodeUnlimitedRoute,
				"no limit applies here, since none of the descriptors reaches a rule of the domain %q", call.Domain)
		}
	}
}

// reportWithheld reports a descriptor that is never sent. It is an error if that leaves a limit with nothing that
// reaches it, unless a switch that is meant for this turned it off.
func (c *checker) reportWithheld(d *model.Descriptor) {
	if d.UsedLocally {
		return
	}
	form := d.WrittenForm()
	message := fmt.Sprintf("Envoy never sends this descriptor, because %s", d.Withheld.Why)
	if !d.Withheld.Switch && !c.model.Incomplete {
		if rule := c.orphanedRule(d.Withheld.Domain, form); rule != nil {
			c.errorf(d.At, "the rule at %s never applies. %s", rule.At, message)
			return
		}
	}
	c.warnf(d.At, CodeUnsentDescriptor, "%s", message)
}

// orphanedRule returns a rule with a limit that a descriptor would reach, and that no sent descriptor does.
func (c *checker) orphanedRule(domainName string, form []descriptors.Template) *descriptors.Node {
	domain := c.tree.Domain(domainName)
	if domain == nil {
		return nil
	}
	for _, rule := range c.reach(domain, form) {
		if hasLimit(rule) && c.rules[rule] == nil {
			return rule
		}
	}
	return nil
}

// checkRules reports the rules that Envoy does not use, or not as they need.
func (c *checker) checkRules() {
	const maxListed = 100
	listed := 0
	if c.model.Incomplete || !slices.ContainsFunc(c.model.Proxies, hasFilter) {
		// What was not checked may be what a rule needs.
		return
	}
	for _, domain := range c.tree.Domains {
		c.checkUnusedRequests(domain)
	}
	for _, rule := range c.tree.Rules {
		use := c.rules[rule]
		switch {
		case !c.domains[rule.Domain]:
			c.warnf(rule.Domain.Root.At, CodeUnreachedDomain, "no filter of this Envoy has the domain %q", rule.Domain.Name)
		case use == nil && rule.IsRouted():
			// checkUnusedRequests has reported the cause.
		case use == nil:
			listed++
			if listed <= maxListed {
				c.warnf(rule.At, CodeUnreachedRule, "no descriptor of this Envoy reaches the rule %s%s", rule.Path(), unreachedHint(rule))
			}
		case !hasLimit(rule):
		case use.beforeRequest == nil:
			c.warnf(use.afterRequest.At, CodeNeverDenies,
				"the rule at %s is counted but never denies, since Envoy ignores the answer to apply_on_stream_done; send the descriptor before the request too", rule.At)
		case !use.counted:
			c.warnf(use.beforeRequest.At, CodeNeverCounted,
				"Envoy never adds to the rule at %s, since every hits_addend for it is 0 or negative; unless another caller reports the cost, send it with apply_on_stream_done", rule.At)
		case rule.Settings.ReleaseOn != "" && !use.released && isFacts(use.beforeRequest):
			c.errorf(use.beforeRequest.At, "the rule at %s has release_on, but no descriptor sends the metadata %s with a %s, so no slot comes back; %s",
				rule.At, facts.TokenKey, service.ReleaseStatusKey, howToRegenerate(rule.Domain))
		case rule.Settings.ReleaseOn != "" && !use.released:
			c.errorf(use.beforeRequest.At, "the rule at %s has release_on, but no route that reaches it sends its %s and %s, so no slot comes back; add a descriptor with apply_on_stream_done",
				rule.At, service.ReleaseTokenKey, service.ReleaseStatusKey)
		}
	}
}

func unreachedHint(rule *descriptors.Node) string {
	if rule.Domain.HasRoutes() && !rule.IsRouted() {
		return "; give it or a node above it requests, such as [/*]"
	}
	return ""
}
