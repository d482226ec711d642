// Package check holds Envoy's configuration against the limits. It finds descriptors that reach
// no rule, rules that no descriptor reaches, and ways for a client to get round a limit.
package check

import (
	"cmp"
	"fmt"
	"slices"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/service"
)

// Run reads a bootstrap, a config dump or Istio EnvoyFilters. A limit that cannot work is an
// error; one that a client can get round, or that nothing reaches, is a warning.
func Run(source config.Source, tree *descriptors.Tree) config.Problems {
	docs, problems := config.ReadDocuments(source)
	if len(problems) > 0 {
		return problems
	}
	c := checker{tree: tree, reached: map[*descriptors.Node]bool{}, seen: map[config.Problem]bool{}}
	c.unwrapped = map[*config.Value]string{}
	for _, doc := range docs {
		c.walk(doc, scope{})
	}
	if len(c.filters) == 0 {
		c.report(descriptors.Position{File: source.Name}, false, "there is no envoy.filters.http.ratelimit filter in it, so Envoy never calls rls")
		return c.problems
	}

	for _, f := range c.filters {
		c.domain(f.Get("domain"))
		c.failingOpen(f)
	}
	for _, l := range c.lists {
		for _, f := range c.filtersOf(l) {
			c.checkList(l, f)
		}
	}
	c.unreached()
	c.problems.Sort()
	return c.problems
}

type checker struct {
	inventory
	tree     *descriptors.Tree
	reached  map[*descriptors.Node]bool // rules, and the roots of the domains in use
	problems config.Problems
	seen     map[config.Problem]bool
}

func (c *checker) report(at descriptors.Position, warning bool, format string, args ...any) {
	if p := (config.Problem{Position: at, Warning: warning, Message: fmt.Sprintf(format, args...)}); !c.seen[p] {
		c.seen[p], c.problems = true, append(c.problems, p)
	}
}

func (c *checker) errorf(at *config.Value, format string, args ...any) {
	c.report(at.At, false, format, args...)
}

func (c *checker) warnf(at *config.Value, format string, args ...any) {
	c.report(at.At, true, format, args...)
}

func (c *checker) domain(name *config.Value) *descriptors.Domain {
	domain := c.tree.Domain(name.Text())
	if domain != nil {
		c.reached[domain.Root] = true
	} else if name != nil {
		c.errorf(name, "every request is admitted, because %s", c.tree.Explain(name.Text(), nil).Why)
	}
	return domain
}

func (c *checker) checkList(l list, f filter) {
	domain := c.domain(c.domainOf(l, f))
	if domain == nil {
		return
	}
	var sent []descriptor
	typed := c.is(l.holder, perRouteType) || c.is(l.holder, filterType)
	for _, item := range l.Parts() {
		if typed || cmp.Or(item.Get("stage").Text(), "0") == cmp.Or(f.Get("stage").Text(), "0") {
			sent = append(sent, readDescriptor(item))
		}
		if cost := item.Get("hits_addend"); cost != nil && !typed {
			c.errorf(cost, "Envoy ignores hits_addend here; move these rate_limits into a RateLimitPerRoute, under typed_per_filter_config")
		}
	}

	release := slices.IndexFunc(sent, func(d descriptor) bool { return len(d.actions) > 0 && d.actions[0].Key == service.ReleaseTokenKey })
	for i, d := range sent {
		if i == release {
			c.checkRelease(d)
			continue
		}
		rules := c.reach(domain, d.form(-1))
		if len(rules) == 0 && d.Get("limit") == nil {
			c.errorf(d.Value, "the descriptor %s reaches no rule: %s", d, c.why(domain, d.form(-1)))
		}
		for _, rule := range rules {
			if rule.Settings.ReleaseOn != "" && !rule.Exempt && release < 0 {
				c.errorf(d.Value, "the rule at %s has release_on, but no descriptor here sends its %s, so no slot comes back; add one with apply_on_stream_done",
					rule.At, service.ReleaseTokenKey)
			}
		}
		if typed {
			c.checkCost(d, rules)
		}
		c.absentInputs(domain, d, sent)
		c.chosenAddress(domain, d, f)
		c.pathSpellings(domain, d, l, f)
	}
}

func (c *checker) reach(domain *descriptors.Domain, form []descriptors.Template) []*descriptors.Node {
	rules := domain.Reach(form)
	for _, rule := range rules {
		c.reached[rule] = true
	}
	return rules
}

func (c *checker) why(domain *descriptors.Domain, form []descriptors.Template) string {
	x := c.tree.Explain(domain.Name, domain.Example(form))
	if x.Nearest == nil {
		return x.Why
	}
	return fmt.Sprintf("%s (nearest: %s at %s)", x.Why, x.Nearest.Path, x.Nearest.At)
}

// checkCost warns of a cost that Envoy asks for before the request, on a rule that takes it as already spent.
func (c *checker) checkCost(d descriptor, rules []*descriptors.Node) {
	cost := d.Get("hits_addend")
	if number := cost.Get("number").Text(); cost == nil || number == "0" || number == "1" || d.Get("apply_on_stream_done").Is(true) {
		return
	}
	for _, rule := range rules {
		if rule.Settings.Cost == descriptors.Postpaid && !rule.Exempt {
			c.warnf(cost, "this cost is sent before the request, but the rule at %s records it even if the request is denied; set cost: prepaid there", rule.At)
		}
	}
}

func (c *checker) checkRelease(d descriptor) {
	if !d.Get("apply_on_stream_done").Is(true) {
		c.errorf(d.Value, "the release descriptor is sent before there is a token; add apply_on_stream_done: true")
	}
	if d.has(service.ReleaseStatusKey) && !d.has(service.ReleaseDetailsKey) {
		c.warnf(d.Value, "the release descriptor has no %s entry, so Envoy's own 504 after a timeout gives the slot back; add response.code_details",
			service.ReleaseDetailsKey)
	}
}

func (c *checker) unreached() {
	const mostListed = 100
	listed := 0
	for _, rule := range c.tree.Rules {
		switch root := rule.Domain.Root; {
		case !c.reached[root]:
			c.report(root.At, true, "no filter of this Envoy has the domain %q", rule.Domain.Name)
		case !c.reached[rule] && listed < mostListed:
			listed++
			c.report(rule.At, true, "no descriptor of this Envoy reaches the rule %s", rule.Path())
		}
	}
}
