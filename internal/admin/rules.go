package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/telemetry"
)

const rulesPerPage = 50

type rulePage struct {
	// Page counts from zero.
	Page    int       `json:"page"`
	Pages   int       `json:"pages"`
	Matches int       `json:"matches"`
	Rules   []ruleRow `json:"rules"`
}

type ruleRow struct {
	// Levels has the domain, and then each node down to the rule.
	Levels   []string `json:"levels"`
	Limit    string   `json:"limit"`
	At       string   `json:"at"`
	Admitted uint64   `json:"admitted"`
	Denied   uint64   `json:"denied"`
}

// rankedRule holds the count by which a rule is sorted. It is read once, because it may change during the sort.
type rankedRule struct {
	rule  *descriptors.Node
	count uint64
}

// rules returns one page of the list of rules. It reads the query parameters filter, order and page.
func (o Options) rules(r *http.Request) (rulePage, error) {
	rules := o.Metrics.Rules()
	if rules.Tree() == nil {
		return rulePage{Pages: 1}, nil
	}
	matches := findRules(rules, r.FormValue("filter"), r.FormValue("order"))
	pages := max((len(matches)+rulesPerPage-1)/rulesPerPage, 1)
	requested, _ := strconv.Atoi(r.FormValue("page")) // A missing or malformed number gives the first page.
	page := rulePage{Page: min(max(requested, 0), pages-1), Pages: pages, Matches: len(matches)}

	start := page.Page * rulesPerPage
	end := min(start+rulesPerPage, len(matches))
	for _, match := range matches[start:end] {
		page.Rules = append(page.Rules, newRuleRow(rules, match.rule))
	}
	return page, nil
}

// findRules returns the rules whose domain and path contain filter, ignoring case. If order is "admitted"
// or "denied", those with the highest such count come first. Otherwise they are in file order.
func findRules(rules *telemetry.Rules, filter, order string) []rankedRule {
	filter = strings.ToLower(strings.TrimSpace(filter))
	all := rules.Tree().Rules
	matches := make([]rankedRule, 0, len(all))
	for _, rule := range all {
		if filter != "" && !strings.Contains(strings.ToLower(rule.Domain.Name+" "+rule.Path()), filter) {
			continue
		}
		match := rankedRule{rule: rule}
		switch order {
		case "admitted":
			match.count = rules.Admitted(rule)
		case "denied":
			match.count = rules.Denied(rule)
		}
		matches = append(matches, match)
	}
	slices.SortFunc(matches, func(a, b rankedRule) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.rule.Index, b.rule.Index))
	})
	return matches
}

func newRuleRow(rules *telemetry.Rules, rule *descriptors.Node) ruleRow {
	levels := []string{rule.Domain.Name}
	for _, node := range rule.Lineage() {
		levels = append(levels, node.Label())
	}
	return ruleRow{
		Levels:   levels,
		Limit:    rule.Summary(),
		At:       rule.At.String(),
		Admitted: rules.Admitted(rule),
		Denied:   rules.Denied(rule),
	}
}
