package service

import (
	"fmt"
	"slices"

	"rls/internal/clients"
	"rls/internal/descriptors"
)

// Standing is what records mean for a call.
type Standing struct {
	// Records are those that apply to the call's values.
	Records []clients.Record `json:"records,omitempty"`
	// Exempt says that a record exempts the call. Banned says that one denies it, and that nothing exempts it.
	Banned bool `json:"banned,omitempty"`
	Exempt bool `json:"exempt,omitempty"`
}

// Explanation describes what becomes of a call, with records taken into account.
type Explanation struct {
	descriptors.RequestExplanation
	Standing
}

// Offline returns a Service that has no store and no records. Only its Explain methods work.
func Offline(tree *descriptors.Tree) *Service {
	s := new(Service)
	s.live.Store(&limits{tree: tree})
	return s
}

// inquiry looks at one call without deciding it.
type inquiry struct {
	tree       *descriptors.Tree
	domain     *descriptors.Domain
	records    clients.Lookup
	derivation descriptors.Derivation
	standing   clients.Standing
	// values are the entries whose records apply.
	values []descriptors.Entry
}

// inquire picks the only domain if the name is empty.
func (s *Service) inquire(domainName string) (*inquiry, error) {
	tree := s.Tree()
	if tree == nil {
		return nil, ErrNoLimits
	}
	domain, err := tree.PickDomain(domainName)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadRequest, err)
	}
	q := &inquiry{tree: tree, domain: domain}
	q.records.Open(s.opts.Clients, domain)
	q.derivation.Attributes = &q.records
	return q, nil
}

func (q *inquiry) complete(entries []descriptors.Entry) {
	q.domain.Complete(entries, &q.derivation)
	q.values = entries
	for _, e := range entries {
		q.records.AddStanding(&q.standing, e)
	}
}

// ExplainCall describes what becomes of a hand-written descriptor.
func (s *Service) ExplainCall(domain string, entries []descriptors.Entry) (Explanation, error) {
	q, err := s.inquire(domain)
	if err != nil {
		return Explanation{}, err
	}
	q.complete(entries)
	return q.withRecords(q.tree.ExplainCompleted(q.domain, entries, &q.derivation)), nil
}

// ExplainRequest describes what becomes of a request.
func (s *Service) ExplainRequest(domain string, request *descriptors.WholeRequest) (Explanation, error) {
	q, err := s.inquire(domain)
	if err != nil {
		return Explanation{}, err
	}
	x := &q.derivation
	q.domain.Derive(request.In(q.domain), x)
	addRequestStandings(&q.records, q.domain, x, &q.standing)
	for _, derived := range x.Descriptors {
		q.values = append(q.values, derived.Entries...)
	}
	for key := range q.records.KeysWithStandings() {
		if value := x.Supplied(key); value.State == descriptors.Present {
			q.values = append(q.values, descriptors.Entry{Key: key.Name, Value: value.Text})
		}
	}
	if !x.Refusal.AppliesTo(q.standing.Exempt) {
		x.Refusal = descriptors.Refusal{}
	}
	return q.withRecords(q.tree.ExplainRequest(q.domain, x)), nil
}

func (q *inquiry) withRecords(explanation descriptors.RequestExplanation) Explanation {
	for i, derived := range q.derivation.Descriptors {
		explanation.Descriptors[i].Rule = q.ruleInfo(derived)
	}
	standing := q.describeStanding()
	if standing.Banned {
		explanation.Why = "" // It is denied, although it reaches no rule.
	}
	return Explanation{RequestExplanation: explanation, Standing: standing}
}

// limitsOf returns a descriptor's limits, with any overrides.
func (q *inquiry) limitsOf(derived descriptors.Derived) []descriptors.Limit {
	rule := derived.Rule
	limits := make([]descriptors.Limit, len(rule.Limits))
	for i := range limits {
		limits[i] = *q.records.Limit(derived.Entries, rule, &rule.Limits[i])
	}
	return limits
}

func (q *inquiry) ruleInfo(derived descriptors.Derived) *descriptors.RuleInfo {
	info := derived.Rule.Info()
	info.Limit = derived.Rule.SummaryWith(q.limitsOf(derived))
	return info
}

func (q *inquiry) describeStanding() Standing {
	standing := Standing{Exempt: q.standing.Exempt, Banned: q.standing.Banned && !q.standing.Exempt && !q.derivation.IsExempt()}
	for _, e := range q.values {
		for _, record := range q.records.Records(e) {
			if !slices.ContainsFunc(standing.Records, func(other clients.Record) bool { return other.Client == record.Client }) {
				standing.Records = append(standing.Records, record)
			}
		}
	}
	return standing
}
