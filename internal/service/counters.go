package service

import (
	"context"
	"fmt"
	"math"
	"slices"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// Counters is the state of one client under one rule.
type Counters struct {
	Rule   *descriptors.RuleInfo `json:"rule"`
	Limits []Counter             `json:"limits"`
	// More has the further rules that a descriptor reaches once its keys from records are filled in.
	More []Counters `json:"more,omitempty"`
	Standing
}

// Counter is the state of one limit.
type Counter struct {
	Name      string `json:"name,omitempty"`
	Limit     string `json:"limit"`
	Used      uint64 `json:"used"`
	Remaining uint64 `json:"remaining"`
	// ResetSeconds is the wait until the next slot comes free.
	ResetSeconds uint64 `json:"reset_seconds"`
}

// counterAction is a check to make on each of some counters.
type counterAction struct {
	kind limiter.Kind
	cost uint64
}

var (
	look  = counterAction{kind: limiter.Look}
	empty = counterAction{kind: limiter.Refund, cost: math.MaxUint64}
)

// Inspect reads a descriptor's counters. It charges nothing, and moves no metric.
func (s *Service) Inspect(ctx context.Context, domain string, entries []descriptors.Entry) (Counters, error) {
	return s.runOnDescriptor(ctx, domain, entries, look)
}

// Reset empties a descriptor's counters. Other replicas see that within 250 ms.
func (s *Service) Reset(ctx context.Context, domain string, entries []descriptors.Entry) (Counters, error) {
	defer s.opts.Limiter.ForgetDenials()
	return s.runOnDescriptor(ctx, domain, entries, empty)
}

// Usage reads a client's counters under every rule that its value fully determines. A range has none.
func (s *Service) Usage(ctx context.Context, client clients.Client) ([]Counters, error) {
	q, err := s.inquire(client.Domain)
	if err != nil {
		return nil, err
	}
	entry, isOneClient := q.domain.Key(client.Key).ClientEntry(client.Key, client.Value)
	if !isOneClient {
		return nil, nil
	}
	return s.runOnRules(ctx, q, q.domain.RulesOf(entry, &q.records), look)
}

func (s *Service) runOnDescriptor(ctx context.Context, domain string, entries []descriptors.Entry, action counterAction) (Counters, error) {
	q, err := s.inquire(domain)
	if err != nil {
		return Counters{}, err
	}
	entries = slices.Clone(entries)
	for i, e := range entries {
		entries[i].Value = q.domain.KeyType(e.Key).AsSent(e.Value)
	}
	q.complete(entries)
	reached := q.derivation.Descriptors
	if len(reached) == 0 {
		return Counters{}, fmt.Errorf("%w: the descriptor reaches no rule: %s", ErrBadRequest, q.tree.Explain(q.domain.Name, entries).Why)
	}
	all, err := s.runOnRules(ctx, q, reached, action)
	if err != nil {
		return Counters{}, err
	}
	if len(all) == 0 {
		rule := reached[0].Rule
		return Counters{}, fmt.Errorf("%w: the rule %s is %s, and has no counter", ErrBadRequest, rule.Path(), rule.Summary())
	}
	counters := all[0]
	counters.More = all[1:]
	counters.Standing = q.describeStanding()
	return counters, nil
}

// runOnRules makes one call for the counters of all the descriptors. It leaves out the rules that count nothing.
func (s *Service) runOnRules(ctx context.Context, q *inquiry, reached []descriptors.Derived, action counterAction) ([]Counters, error) {
	reached = slices.DeleteFunc(slices.Clone(reached), func(d descriptors.Derived) bool { return d.Rule.Exempt || d.Rule.Limits[0].Unlimited })
	var call limiter.Call
	for _, derived := range reached {
		identity := q.domain.Match(derived.Entries, nil).Identity
		settings := derived.Rule.Settings
		for _, limit := range q.limitsOf(derived) {
			call.Checks = append(call.Checks, limiter.Check{
				Key:   s.counterKey(identity, &limit, settings),
				Limit: anchored(limiterLimit(&limit, settings), q.records.Anchor(derived.Entries)),
				Kind:  action.kind, Cost: action.cost, Role: limiter.Shadow,
			})
		}
	}
	if err := s.opts.Limiter.Decide(ctx, &call); err != nil {
		return nil, err
	}

	var all []Counters
	next := 0
	for _, derived := range reached {
		counters := Counters{Rule: q.ruleInfo(derived)}
		for _, limit := range q.limitsOf(derived) {
			c := counter{limit: &limit, check: &call.Checks[next], result: &call.Results[next]}
			next++
			status := c.status(false)
			counters.Limits = append(counters.Limits, Counter{
				Name: limit.Name, Limit: limit.String(), Used: c.result.Used, Remaining: status.Remaining, ResetSeconds: status.Reset,
			})
		}
		all = append(all, counters)
	}
	return all, nil
}
