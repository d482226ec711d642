package service

import (
	"context"
	"fmt"
	"math"
	"slices"

	"rls/internal/descriptors"
	"rls/internal/limiter"
)

// Counters is the state of one client under one rule.
type Counters struct {
	Rule   *descriptors.RuleInfo `json:"rule"`
	Limits []Counter             `json:"limits"`
}

// Counter is the state of one limit.
type Counter struct {
	Limit     string `json:"limit"`
	Used      uint64 `json:"used"`
	Remaining uint64 `json:"remaining"`
	// ResetSeconds is the wait until the next slot comes free.
	ResetSeconds uint64 `json:"reset_seconds"`
}

// Inspect reads a descriptor's counters. It charges nothing, and moves no metric.
func (s *Service) Inspect(ctx context.Context, domain string, entries []descriptors.Entry) (Counters, error) {
	return s.runOnCounters(ctx, domain, entries, limiter.Look, 0)
}

// Reset empties a descriptor's counters. Other replicas see that within 250 ms.
func (s *Service) Reset(ctx context.Context, domain string, entries []descriptors.Entry) (Counters, error) {
	defer s.opts.Limiter.ForgetDenials()
	return s.runOnCounters(ctx, domain, entries, limiter.Refund, math.MaxUint64)
}

// runOnCounters makes a check of that kind and cost on each of the descriptor's counters.
func (s *Service) runOnCounters(ctx context.Context, domainName string, entries []descriptors.Entry, kind limiter.Kind, cost uint64) (Counters, error) {
	tree := s.Tree()
	if tree == nil {
		return Counters{}, ErrNoLimits
	}
	var m descriptors.Match
	if domain := tree.Domain(domainName); domain != nil {
		entries = slices.Clone(entries)
		for i, e := range entries {
			entries[i].Value = domain.KeyType(e.Key).AsSent(e.Value)
		}
		m = domain.Match(entries, nil)
	}
	switch {
	case m.Rule == nil:
		return Counters{}, fmt.Errorf("%w: the descriptor reaches no rule: %s", ErrBadRequest, tree.Explain(domainName, entries).Why)
	case m.Rule.Exempt || m.Rule.Limits[0].Unlimited:
		return Counters{}, fmt.Errorf("%w: the rule %s is %s, and has no counter", ErrBadRequest, m.Rule.Path(), m.Rule.Summary())
	}

	var call limiter.Call
	for i := range m.Rule.Limits {
		limit := &m.Rule.Limits[i]
		call.Checks = append(call.Checks, limiter.Check{
			Key: s.counterKey(m.Identity, limit, m.Rule.Settings), Limit: limiterLimit(limit, m.Rule.Settings),
			Kind: kind, Cost: cost, Role: limiter.Shadow,
		})
	}
	if err := s.opts.Limiter.Decide(ctx, &call); err != nil {
		return Counters{}, err
	}
	counters := Counters{Rule: m.Rule.Info()}
	for i, result := range call.Results {
		c := counter{limit: &m.Rule.Limits[i], check: &call.Checks[i], result: &result}
		status := c.status(false)
		counters.Limits = append(counters.Limits, Counter{
			Limit: c.limit.String(), Used: result.Used, Remaining: status.Remaining, ResetSeconds: status.Reset,
		})
	}
	return counters, nil
}
