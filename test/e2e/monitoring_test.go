package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"rls/internal/testenv"
)

func TestDashboardAndAlertsNameLiveMetrics(t *testing.T) {
	s := serve(t, perHour(1))
	countAdmitted(t, connect(t, s.GRPC, nil), 2, request("d", "k=a"))
	page := get(s.Admin, "/metrics").body
	for _, file := range [][]string{{"deploy", "monitoring", "alerts.yaml"}, {"deploy", "monitoring", "dashboard.json"}, {"docs", "metrics.md"}} {
		text := testenv.ReadFile(t, testenv.Root(file...))
		if file[0] == "deploy" {
			documents[yaml.Node](t, text)
		}
		names := regexp.MustCompile(`\b(?:rls|ratelimit_service|go|process)_\w*[a-z]\b`).FindAllString(text, -1)
		onlyWhenUsed := []string{
			"rls_exempt_total", "rls_refused_requests_total", "rls_skipped_rules_total", "rls_local_calls_total", "rls_replicas",
			"ratelimit_service_rate_limit_shadow_mode", "ratelimit_service_rate_limit_over_limit_with_local_cache",
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^`+name+`(_count)?[ {]`).MatchString(page) && (file[0] == "deploy" || !slices.Contains(onlyWhenUsed, name)) {
				t.Errorf("%s names %s, which /metrics does not have", filepath.Join(file...), name)
			}
		}
		if len(names) < 8 {
			t.Errorf("found only %v", names)
		}
	}
}

// alertRules returns the expression of each alert, by name.
func alertRules(t *testing.T) map[string]string {
	t.Helper()
	type ruleFile struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	rules := map[string]string{}
	text := testenv.ReadFile(t, testenv.Root("deploy", "monitoring", "alerts.yaml"))
	for _, group := range documents[ruleFile](t, text)[0].Groups {
		for _, rule := range group.Rules {
			rules[rule.Alert] = rule.Expr
		}
	}
	return rules
}

func TestAlertsUnderPromtool(t *testing.T) {
	output(t, "promtool", "check", "rules", testenv.Root("deploy", "monitoring", "alerts.yaml"))
	output(t, "promtool", "test", "rules", testenv.Root("deploy", "monitoring", "alerts_test.yaml"))
}

func TestEveryAlertHasACaseThatFiresAndOneThatDoesNot(t *testing.T) {
	type testFile struct {
		Tests []struct {
			Cases []struct {
				Alert    string      `yaml:"alertname"`
				Expected []yaml.Node `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	fires := map[string][]bool{}
	text := testenv.ReadFile(t, testenv.Root("deploy", "monitoring", "alerts_test.yaml"))
	for _, test := range documents[testFile](t, text)[0].Tests {
		for _, c := range test.Cases {
			fires[c.Alert] = append(fires[c.Alert], len(c.Expected) > 0)
		}
	}
	for name := range alertRules(t) {
		if !slices.Contains(fires[name], true) {
			t.Errorf("%s fires in no case", name)
		}
		if !slices.Contains(fires[name], false) {
			t.Errorf("%s is silent in no case", name)
		}
	}
}

func TestAlertsUseNoMetricThatAMappingChanges(t *testing.T) {
	for name, expr := range alertRules(t) {
		if strings.Contains(expr, "ratelimit_") {
			t.Errorf("%s uses a ratelimit_* metric: %s", name, expr)
		}
	}
}

func TestDashboardQueries(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	text := testenv.ReadFile(t, testenv.Root("deploy", "monitoring", "dashboard.json"))
	testenv.Must(t, json.Unmarshal([]byte(text), &dashboard))

	// promtool parses only rule files, so each query becomes a recording rule.
	var rules strings.Builder
	rules.WriteString("groups:\n- name: dashboard\n  rules:\n")
	var queries int
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			if strings.Contains(target.Expr, "ratelimit_service_response_time") {
				t.Errorf("the panel %q uses a histogram whose unit a mapping can change", panel.Title)
			}
			queries++
			fmt.Fprintf(&rules, "  - {record: query%d, expr: %q}\n", queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if queries == 0 {
		t.Fatal("the dashboard has no queries")
	}
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "rules.yaml"), rules.String())
	wantIn(t, output(t, "promtool", "check", "rules", file), fmt.Sprintf("%d rules found", queries))
}
