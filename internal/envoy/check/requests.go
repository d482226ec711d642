package check

import (
	"fmt"
	"slices"
	"strings"

	"rls/internal/bodyreader"
	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/envoy/model"
)

// isFacts reports whether a descriptor is the one that holds a request's facts, from which rls derives the others.
func isFacts(d *model.Descriptor) bool {
	return len(d.Actions) > 0 && d.Actions[0].Key == facts.InputsKey
}

// howToRegenerate is the end of every message about a descriptor of facts.
func howToRegenerate(domain *descriptors.Domain) string {
	return fmt.Sprintf("run rls envoy --domain %q, and update Envoy from its output", domain.Name)
}

// judgeFacts is judge for the descriptor of a request's facts.
func (c *checker) judgeFacts(v *visit, d *model.Descriptor) *outcome {
	key := outcomeKey{descriptor: d, filter: v.call.Filter, domain: v.domain}
	entries := v.call.Entries(d)
	if c.outcomes[key] == nil {
		c.outcomes[key] = c.reachRoutedRules(v.domain, d)
		c.checkFacts(v, d, entries)
	}
	// Whether a claim or the body has a value depends on the route.
	var needed []model.Entry
	for _, input := range c.inputsOf(v.domain) {
		if i := slices.IndexFunc(entries, func(e model.Entry) bool { return e.Key == input.String() }); i >= 0 {
			needed = append(needed, entries[i])
			c.factDomains[entries[i].Action] = v.domain
		}
	}
	c.recordSources(v.route, needed)
	return c.outcomes[key]
}

func (c *checker) inputsOf(domain *descriptors.Domain) []descriptors.Source {
	inputs, cached := c.inputs[domain]
	if !cached {
		inputs = domain.Inputs()
		c.inputs[domain] = inputs
	}
	return inputs
}

func (c *checker) reachRoutedRules(domain *descriptors.Domain, d *model.Descriptor) *outcome {
	c.getsFacts[domain] = true
	result := new(outcome)
	for rule := range domain.Root.Below {
		if rule.IsRule() && rule.IsRouted() {
			result.rules = append(result.rules, rule)
			c.recordReach(result, d, rule)
		}
	}
	return result
}

// checkFacts judges what is the same on every route.
func (c *checker) checkFacts(v *visit, d *model.Descriptor, entries []model.Entry) {
	if !v.domain.HasRoutes() {
		c.errorf(d.At, "this descriptor reaches no rule, because no node of the domain %q has requests", v.domain.Name)
		return
	}
	fix := howToRegenerate(v.domain)
	for _, e := range entries {
		if e.Presence != model.Always && !e.Action.Optional && e.Action.Default == "" {
			c.errorf(e.Action.At, "no limit applies to a request that has no %s, because Envoy then drops the descriptor; %s", e.Key, fix)
		}
	}
	for _, fault := range requestLineFaults(d) {
		c.errorf(d.At, "rls cannot tell which rules apply, because the descriptor %s; %s", fault, fix)
	}
	for _, input := range c.inputsOf(v.domain) {
		if entries[0].Varies || !facts.ListsInput(entries[0].Value, input) {
			c.errorf(d.At, "the rules that need %s are skipped, because this Envoy does not send it; %s", input, fix)
		} else if fault := inputFault(d, input); fault != "" {
			c.errorf(d.At, "the rules that need %s do not hold, because the descriptor lists it but %s; %s", input, fault, fix)
		}
	}
	// A sidecar's caller always chooses the address, which matters only to limits by address.
	if address := actionFor(d, facts.AddressKey); address != nil && (!v.chain.Sidecar || limitsByAddress(v.domain)) {
		c.checkChosenAddress(v, address)
	}
	c.checkShare(d.At, d.Enabled, "send this descriptor for")
}

// requestLineFaults returns what is wrong with the entries that every request has.
func requestLineFaults(d *model.Descriptor) (faults []string) {
	for key, header := range map[string]string{facts.MethodKey: ":method", facts.HostKey: ":authority", facts.PathKey: ":path"} {
		if !sendsHeader(d, key, header) {
			faults = append(faults, fmt.Sprintf("does not have the header %s as %s", header, key))
		}
	}
	if actionFor(d, facts.AddressKey) == nil {
		faults = append(faults, "has no "+facts.AddressKey)
	}
	slices.Sort(faults)
	return faults
}

func sendsHeader(d *model.Descriptor, key, header string) bool {
	a := actionFor(d, key)
	return a != nil && a.Source == model.Header && a.Name == header
}

// inputFault says what is wrong with the actions for an input. It returns "" if nothing is.
func inputFault(d *model.Descriptor, input descriptors.Source) string {
	a := actionFor(d, input.String())
	if a == nil {
		return "has no action for it"
	}
	switch input.Kind {
	case descriptors.FromHeader:
		if !sendsHeader(d, a.Key, input.Name) {
			return "takes it from something else"
		}
		if all := facts.AllHeadersPrefix + input.Name; actionFor(d, all) == nil {
			return "has no " + all + ", so a second value goes unnoticed"
		}
	case descriptors.FromClaim:
		if a.Source == model.Claim {
			return "takes it from a token that nothing has verified"
		}
		if a.Source == model.DynamicMetadata && !strings.HasSuffix("."+strings.Join(a.Path, "."), "."+input.Name) {
			return "reads " + metadataName(a) + " for it"
		}
		if actionFor(d, facts.SeveralTokensKey) == nil {
			return "has no " + facts.SeveralTokensKey + ", so a second token goes unnoticed"
		}
	case descriptors.FromBody:
		if a.Source != model.DynamicMetadata || a.Name != bodyreader.Namespace || !slices.Equal(a.Path, []string{facts.ReportKey}) {
			return "does not take it from the body reader"
		}
	}
	return ""
}

func limitsByAddress(domain *descriptors.Domain) bool {
	isAddress := func(key *descriptors.Key) bool { return key.From.Kind == descriptors.FromAddress }
	for n := range domain.Root.Below {
		if slices.ContainsFunc(n.NeededKeys(), isAddress) {
			return true
		}
	}
	return false
}

// checkFactSource is checkSource for a claim or the body that the rules of a domain need.
func (c *checker) checkFactSource(seen *source, domain *descriptors.Domain) {
	e := seen.best
	lacksReader := e.Key == facts.BodyKey && len(seen.route.Readers) == 0
	switch {
	case e.Presence == model.Never:
		c.errorf(e.Action.At, "the rules that need %s never get it: %s; %s", e.Key, e.Why, howToRegenerate(domain))
	case e.Presence != model.Unchecked:
	case lacksReader && !c.model.Incomplete:
		c.errorf(e.Action.At, "the rules that need %s never get it: there is no body reader; %s", e.Key, howToRegenerate(domain))
	case seen.route.Config.GetMatch() == nil:
		// The files show no listener, and so cannot show its JWT filter.
		c.note("whether an earlier filter sets " + metadataName(e.Action))
	default:
		c.checkSource(seen)
	}
}

// checkCountedTwice warns of a rule that a route reaches both by its requests and by a hand-written descriptor.
func (c *checker) checkCountedTwice(v *visit, d *model.Descriptor, rules []*descriptors.Node) {
	sendsFacts := func(call *model.Call) bool {
		return call.Domain == v.domain.Name && slices.ContainsFunc(call.Descriptors, isFacts)
	}
	if isFacts(d) || d.OnStreamDone || !slices.ContainsFunc(v.route.Calls, sendsFacts) {
		return
	}
	for _, rule := range rules {
		if rule.IsRouted() && hasLimit(rule) {
			c.warnf(d.At, CodeCountedTwice, "the rule at %s has requests, and this descriptor reaches it too, so a request may count twice; remove the descriptor", rule.At)
		}
	}
}

// checkUnusedRequests reports a domain that has requests, although Envoy never sends their facts. That is harmless
// if hand-written descriptors reach all the same limits.
func (c *checker) checkUnusedRequests(domain *descriptors.Domain) {
	if !domain.HasRoutes() || !c.domains[domain] || c.getsFacts[domain] {
		return
	}
	const cause = "this Envoy never sends the descriptor " + facts.InputsKey
	for rule := range domain.Root.Below {
		if rule.IsRouted() && hasLimit(rule) && c.rules[rule] == nil {
			c.errorf(rule.At, "this rule never applies, because its routes are in requests and %s; %s", cause, howToRegenerate(domain))
			return
		}
	}
	c.warnf(domain.Root.At, CodeUnusedRequests, "requests have no effect, because %s; %s", cause, howToRegenerate(domain))
}
