// Package check holds Envoy's configuration against the limits. Package model says what Envoy sends, and this package
// judges it. A limit that cannot work is an error. One that a client can get round, or that nothing reaches, is a
// warning, and so is whatever could not be checked.
package check

import (
	"fmt"
	"slices"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/envoy/model"
)

// Report is the outcome of a check.
type Report struct {
	Problems config.Problems
	// Notes name what files of the given kinds never show.
	Notes []string
}

// Partial reports whether something that affects the limits was not checked.
func (r Report) Partial() bool {
	isUnchecked := func(p config.Problem) bool { return slices.Contains(uncheckedCodes, p.Code) }
	return len(r.Notes) > 0 || slices.ContainsFunc(r.Problems, isUnchecked)
}

// Run checks Envoy's files together. There must be at least one.
func Run(sources []config.Source, tree *descriptors.Tree) Report {
	m, problems := model.Build(sources)
	if m == nil {
		return Report{Problems: problems}
	}
	c := checker{
		model:          m,
		tree:           tree,
		seen:           map[config.Problem]bool{},
		outcomes:       map[outcomeKey]*outcome{},
		reaches:        map[reachKey][]*descriptors.Node{},
		unknownDomains: map[string]string{},
		sendings:       map[*model.Descriptor]*sending{},
		sources:        map[*model.Action]*source{},
		rules:          map[*descriptors.Node]*ruleUse{},
		domains:        map[*descriptors.Domain]bool{},
		inputs:         map[*descriptors.Domain][]descriptors.Source{},
		getsFacts:      map[*descriptors.Domain]bool{},
		factDomains:    map[*model.Action]*descriptors.Domain{},
		notes:          slices.Clone(m.Notes),
	}
	for _, p := range slices.Concat(problems, m.Refusals) {
		c.add(p)
	}
	c.reportGaps()

	var idle []*model.Proxy
	for _, proxy := range m.Proxies {
		if !c.checkProxy(proxy) {
			idle = append(idle, proxy)
		}
	}
	c.checkDescriptors()
	c.checkRules()
	c.reportLeaks()
	c.checkIdle(idle, descriptors.Position{File: sources[0].Name})
	c.problems.Sort()
	return Report{Problems: c.problems, Notes: c.notes}
}

// checker works in two passes. The first visits every route, reports what is wrong with it, and records what it saw
// of each descriptor, action and rule. The second reports those that work on no route.
type checker struct {
	model    *model.Model
	tree     *descriptors.Tree
	problems config.Problems
	notes    []string
	seen     map[config.Problem]bool

	// These cache work that many routes share.
	outcomes map[outcomeKey]*outcome
	reaches  map[reachKey][]*descriptors.Node
	inputs   map[*descriptors.Domain][]descriptors.Source
	// unknownDomains holds the diagnosis of each domain that no file has.
	unknownDomains map[string]string

	// These are the records of the first pass.
	sendings map[*model.Descriptor]*sending
	sources  map[*model.Action]*source
	rules    map[*descriptors.Node]*ruleUse
	domains  map[*descriptors.Domain]bool
	// getsFacts holds the domains to which Envoy sends the facts of requests, and factDomains the domain that needs
	// each action of such a descriptor.
	getsFacts   map[*descriptors.Domain]bool
	factDomains map[*model.Action]*descriptors.Domain
	// missedRoutes are the routes on which no descriptor reaches a rule.
	missedRoutes []*model.Route
	// leaks are the slots for requests in flight that their route does not release.
	leaks []hold
	// diagnoses counts the calls of diagnose.
	diagnoses int
}

func (c *checker) add(p config.Problem) {
	if !c.seen[p] {
		c.seen[p] = true
		c.problems = append(c.problems, p)
	}
}

func (c *checker) errorf(at descriptors.Position, format string, args ...any) {
	c.add(config.Problem{Position: at, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) warnf(at descriptors.Position, code config.Code, format string, args ...any) {
	c.add(config.Problem{Position: at, Warning: true, Code: code, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) note(text string) {
	if !slices.Contains(c.notes, text) {
		c.notes = append(c.notes, text)
	}
}

func (c *checker) reportGaps() {
	for _, gap := range c.model.Gaps {
		code := CodeUncheckedExtension
		if gap.Kind == model.MissingResource {
			code = CodeUncheckedResource
		}
		c.warnf(gap.At, code, "%s", gap.Message)
	}
	for _, stray := range c.model.StrayOverrides {
		c.warnf(stray.At, CodeIgnoredOverride, "Envoy ignores this, because %s", stray.Why)
	}
}

// checkProxy reports whether the proxy can deny a request.
func (c *checker) checkProxy(proxy *model.Proxy) (limits bool) {
	for _, chain := range proxy.Chains {
		calling := map[*model.Filter]bool{}
		for _, route := range chain.Routes {
			if c.checkRoute(chain, route) {
				limits = true
			}
			for _, call := range route.Calls {
				calling[call.Filter] = true
			}
		}
		for _, filter := range chain.Filters {
			c.checkFilter(filter, calling[filter])
		}
	}
	return limits
}

func hasFilter(proxy *model.Proxy) bool {
	return slices.ContainsFunc(proxy.Chains, func(chain *model.Chain) bool { return len(chain.Filters) > 0 })
}

// checkIdle makes sure that there is an error if Envoy applies no limit. A proxy without any rate limit filter is not
// meant to have limits, as long as another has a filter.
func (c *checker) checkIdle(idle []*model.Proxy, firstFile descriptors.Position) {
	if !slices.ContainsFunc(c.model.Proxies, hasFilter) && !c.model.Incomplete {
		c.errorf(firstFile, "there is no envoy.filters.http.ratelimit filter in what --envoy names, so Envoy never calls rls")
	}
	if len(c.problems.Errors()) > 0 {
		return
	}
	for _, proxy := range idle {
		if hasFilter(proxy) && !proxy.Incomplete {
			c.errorf(proxy.At, "Envoy applies no limit: on no route does it ask about a descriptor that reaches one, and obey the answer")
		}
	}
}
