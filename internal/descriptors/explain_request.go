package descriptors

import (
	"fmt"
	"slices"
)

// RequestExplanation describes, for a person, what becomes of a request.
type RequestExplanation struct {
	Domain string `json:"domain"`
	// Descriptors has an item for each rule that the request reaches.
	Descriptors []DerivedExplanation `json:"descriptors"`
	// Refused says why the request is denied without being counted. It is empty if it is not.
	Refused string `json:"refused,omitempty"`
	// Skipped says which rules were left out, and why.
	Skipped []string `json:"skipped,omitempty"`
	// Why is set if the request reaches no rule and is not refused.
	Why string `json:"why,omitempty"`
}

// DerivedExplanation describes one descriptor of a request.
type DerivedExplanation struct {
	Explanation
	// Pattern is the nearest one on the way to the rule. It is empty for an exemption that every request is tried for.
	Pattern   string    `json:"pattern,omitempty"`
	PatternAt *Position `json:"pattern_at,omitempty"`
	// KeepsHits and ReplacesNothing are set if the rule has release_on or replaces, and that does not apply.
	KeepsHits       bool `json:"keeps_hits,omitempty"`
	ReplacesNothing bool `json:"replaces_nothing,omitempty"`
}

// ExplainRequest describes the descriptors that Derive has made of a request.
func (t *Tree) ExplainRequest(d *Domain, derivation *Derivation) RequestExplanation {
	x := t.explainAll(d, derivation)
	for _, skip := range derivation.Skipped {
		x.Skipped = append(x.Skipped, skip.String())
	}
	switch {
	case derivation.Refusal.AppliesTo(derivation.IsExempt()):
		x.Refused = derivation.Refusal.Message()
	case len(x.Descriptors) > 0:
	case !d.HasRoutes():
		x.Why = "no node of this domain has requests"
	case derivation.matchedPattern == nil:
		x.Why = "no pattern matches it"
	default:
		x.Why = fmt.Sprintf("it matches %s, but its values lead to no rule there", derivation.matchedPattern)
	}
	return x
}

// ExplainCompleted describes the descriptors that Complete has made of a hand-written one.
func (t *Tree) ExplainCompleted(d *Domain, entries []Entry, derivation *Derivation) RequestExplanation {
	x := t.explainAll(d, derivation)
	if len(x.Descriptors) == 0 {
		x.Why = t.Explain(d.Name, entries).Why
	}
	return x
}

func (t *Tree) explainAll(d *Domain, derivation *Derivation) RequestExplanation {
	x := RequestExplanation{Domain: d.Name, Descriptors: []DerivedExplanation{}}
	for _, derived := range derivation.Descriptors {
		x.Descriptors = append(x.Descriptors, t.explainDerived(derived))
	}
	return x
}

func (t *Tree) explainDerived(derived Derived) DerivedExplanation {
	rule := derived.Rule
	x := DerivedExplanation{
		Explanation:     t.Explain(rule.Domain.Name, derived.Entries),
		KeepsHits:       derived.KeepsHits && rule.Settings.ReleaseOn != "",
		ReplacesNothing: derived.ReplacesNothing && slices.ContainsFunc(rule.Limits, func(limit Limit) bool { return limit.Replaces != nil }),
	}
	if derived.Route != nil {
		x.Pattern = derived.Route.Pattern.String()
		x.PatternAt = &derived.Route.At
	}
	return x
}

func (s Skip) String() string {
	rules := "the rules that need " + s.Key.Name
	if s.Reason == SkippedCondition {
		rules = "the requests with if: " + s.Key.Name
	}
	if s.Under.Parent != nil {
		rules += " under " + s.Under.Path()
	}
	switch s.Reason {
	case SkippedUnavailable:
		return fmt.Sprintf("%s, because the caller does not supply %s", rules, s.Key.From)
	case SkippedPreflight:
		return fmt.Sprintf("%s, because a CORS preflight has no %s", rules, s.Key.From)
	default:
		return fmt.Sprintf("%s, because the request has no %s", rules, s.Key.From)
	}
}
