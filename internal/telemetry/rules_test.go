package telemetry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// loadRules returns a tree with n rules in the domain d. Each rule has the extra YAML fields.
func loadRules(b *testing.B, n int, extraFields string) *descriptors.Tree {
	b.Helper()
	var file strings.Builder
	file.WriteString("domain: d\ndescriptors:\n")
	for i := range n {
		fmt.Fprintf(&file, "- {key: k, value: v%d, rate_limit: {unit: minute, requests_per_unit: 5}, %s}\n", i, extraFields)
	}
	tree, problems := config.Load([]config.Source{{Name: "limits.yaml", Data: []byte(file.String())}}, config.StandardDefaults)
	if tree == nil {
		b.Fatal(problems)
	}
	return tree
}

// BenchmarkBind measures a reload of 100,000 rules that all keep their counts.
func BenchmarkBind(b *testing.B) {
	trees := []*descriptors.Tree{loadRules(b, 100_000, ""), loadRules(b, 100_000, "")}
	metrics := New(Options{})
	metrics.Bind(trees[1])
	for i := 0; b.Loop(); i++ {
		metrics.Bind(trees[i%2])
	}
}

// BenchmarkScrape measures a scrape of 100,000 rules that have all been hit.
func BenchmarkScrape(b *testing.B) {
	tree := loadRules(b, 100_000, "")
	metrics := New(Options{})
	rules := metrics.Bind(tree)
	for _, rule := range tree.Rules {
		rules.Series(rule, nil).Count(metrics.Hit(1, 0, 5), false, false)
	}
	handler := metrics.Handler()
	for b.Loop() {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil))
	}
}

// BenchmarkCount measures what the metrics add to each descriptor of a call.
func BenchmarkCount(b *testing.B) {
	for name, extraFields := range map[string]string{"per rule": "", "per value": "detailed_metric: true"} {
		b.Run(name, func(b *testing.B) {
			tree := loadRules(b, 1, extraFields)
			metrics := New(Options{})
			rules := metrics.Bind(tree)
			entries := []descriptors.Entry{{Key: "k", Value: "v0"}}
			for b.Loop() {
				rules.Series(tree.Rules[0], entries).Count(metrics.Hit(1, 0, 5), false, false)
			}
		})
	}
}
