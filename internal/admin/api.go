package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/service"
	"rls/internal/telemetry"
)

// The counter API. Both take a Descriptor by POST, and answer with service.Counters.
const (
	CounterPath = "/api/counter"
	ResetPath   = "/api/counter/reset"
)

// Descriptor names a client.
type Descriptor struct {
	Domain  string              `json:"domain"`
	Entries []descriptors.Entry `json:"entries"`
}

// State is what the page shows besides counts.
type State struct {
	Version    string `json:"version"`
	ShadowMode bool   `json:"shadow_mode"`
	Store      string `json:"store"`
	// StoreError is empty while the store answers.
	StoreError string `json:"store_error"`
	Source     string `json:"source"`
	// Reload is the last attempt to load the limits, or nil.
	Reload *Reload `json:"reload"`
}

// Reload is an attempt to load the limits.
type Reload struct {
	Time     time.Time       `json:"time"`
	Applied  bool            `json:"applied"`
	Problems config.Problems `json:"problems"`
}

func api[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
		switch result, err := handle(r); {
		case errors.Is(err, service.ErrBadRequest):
			http.Error(w, strings.TrimPrefix(err.Error(), service.ErrBadRequest.Error()+": "), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // fails only if the caller has gone
		}
	}
}

func onDescriptor[T any](handle func(context.Context, string, []descriptors.Entry) (T, error)) func(*http.Request) (T, error) {
	return func(r *http.Request) (none T, _ error) {
		var d Descriptor
		if err := json.NewDecoder(r.Body).Decode(&d); err != nil {
			return none, fmt.Errorf("%w: %w", service.ErrBadRequest, err)
		}
		return handle(r.Context(), d.Domain, d.Entries)
	}
}

func (o Options) explain(_ context.Context, domain string, entries []descriptors.Entry) (descriptors.Explanation, error) {
	tree := o.Service.Tree()
	if tree == nil {
		return descriptors.Explanation{}, service.ErrNoLimits
	}
	return tree.Explain(domain, entries), nil
}

type status struct {
	State
	Domains   []string             `json:"domains"`
	Rules     int                  `json:"rules"`
	Denied    []telemetry.Sighting `json:"denied"`
	Unmatched []miss               `json:"unmatched"`
}

type miss struct {
	telemetry.Sighting
	Why     string                `json:"why"`
	Nearest *descriptors.RuleInfo `json:"nearest"`
}

func (o Options) status(*http.Request) (status, error) {
	const listed, domainsListed = 10, 200
	s := status{State: o.State(), Denied: o.Metrics.Activity.MostDenied(listed)}
	tree := o.Service.Tree()
	if tree == nil {
		return s, nil
	}
	s.Rules = len(tree.Rules)
	for _, domain := range tree.Domains[:min(len(tree.Domains), domainsListed)] {
		s.Domains = append(s.Domains, domain.Name)
	}
	for _, sighting := range o.Metrics.Activity.RecentUnmatched(listed) {
		if x := tree.Explain(sighting.Domain, sighting.Entries); x.Rule == nil { // or a reload has mended it
			s.Unmatched = append(s.Unmatched, miss{sighting, x.Why, x.Nearest})
		}
	}
	return s, nil
}

const rulesPerPage = 50

type rulePage struct {
	Page    int       `json:"page"`
	Pages   int       `json:"pages"`
	Matches int       `json:"matches"`
	Rules   []ruleRow `json:"rules"`
}

type ruleRow struct {
	// Levels are the domain, and then each node down to the rule.
	Levels   []string `json:"levels"`
	Limit    string   `json:"limit"`
	At       string   `json:"at"`
	Admitted uint64   `json:"admitted"`
	Denied   uint64   `json:"denied"`
}

// rules lists a page of the rules that hold the text filter: in file order, or with order=denied
// or order=admitted those that have the most first.
func (o Options) rules(r *http.Request) (rulePage, error) {
	tree, counts := o.Metrics.RuleCounts()
	if tree == nil {
		return rulePage{Pages: 1}, nil
	}
	type ranked struct {
		rule *descriptors.Node
		rank uint64
	}
	filter, order := strings.ToLower(strings.TrimSpace(r.FormValue("filter"))), r.FormValue("order")
	matches := make([]ranked, 0, len(tree.Rules))
	for _, rule := range tree.Rules {
		if filter != "" && !strings.Contains(strings.ToLower(rule.Domain.Name+" "+rule.Path()), filter) {
			continue
		}
		match := ranked{rule: rule}
		switch order {
		case "admitted":
			match.rank, _ = counts(rule)
		case "denied":
			_, match.rank = counts(rule)
		}
		matches = append(matches, match)
	}
	slices.SortFunc(matches, func(a, b ranked) int { return cmp.Or(cmp.Compare(b.rank, a.rank), a.rule.Index-b.rule.Index) })

	page := rulePage{Matches: len(matches), Pages: max((len(matches)+rulesPerPage-1)/rulesPerPage, 1)}
	asked, _ := strconv.Atoi(r.FormValue("page"))
	page.Page = min(max(asked, 0), page.Pages-1)
	matches = matches[page.Page*rulesPerPage:]
	for _, match := range matches[:min(len(matches), rulesPerPage)] {
		row := ruleRow{Levels: []string{match.rule.Domain.Name}, Limit: match.rule.Summary(), At: match.rule.At.String()}
		for _, n := range match.rule.Lineage() {
			row.Levels = append(row.Levels, n.Label())
		}
		row.Admitted, row.Denied = counts(match.rule)
		page.Rules = append(page.Rules, row)
	}
	return page, nil
}
