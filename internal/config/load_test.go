package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"rls/internal/descriptors"
	"rls/internal/golden"
)

func load(text string) (*descriptors.Tree, Problems) {
	return Load([]Source{{Name: "limits.yaml", Data: []byte(text)}}, StandardDefaults)
}

// outline lists the rules of a tree, one on each line.
func outline(tree *descriptors.Tree) string {
	var lines []string
	for _, rule := range tree.Rules {
		lines = append(lines, fmt.Sprintf("%s %s: %s", rule.Domain.Name, rule.Path(), rule.Summary()))
	}
	return strings.Join(lines, "\n")
}

// Each YAML file in testdata/problems has a .txt file beside it with all the problems that it must produce.
func TestProblems(t *testing.T) {
	paths, _ := filepath.Glob("testdata/problems/*.yaml")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			source, err := ReadSource(path)
			if err != nil {
				t.Fatal(err)
			}
			source.Name = filepath.Base(path)
			tree, problems := Load([]Source{source}, StandardDefaults)
			wantTree := source.Name == "warnings.yaml"
			if (tree != nil) != wantTree {
				t.Errorf("loaded: got %t, want %t", tree != nil, wantTree)
			}
			golden.Equal(t, strings.TrimSuffix(path, ".yaml")+".txt", problems.String()+"\n")
		})
	}
}

const clean = `domain: edge
descriptors:
  - key: code
    value: 007
    shadow_mode: true
    rate_limit:
      unit: minute
      requests_per_unit: 1000
  - key: code
    value: 0xAB
    rate_limit:
      unit: minute
      requests_per_unit: 30000000000
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM and CRLF":    "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          string(wide),
		"upper-case unit": strings.ReplaceAll(clean, "minute", "MINUTE"),
		"YAML 1.1":        strings.NewReplacer("true", "yes", "1000\n", "1_000\n").Replace(clean),
		"quoted":          strings.NewReplacer("true", `"true"`, "1000\n", "'1000'\n").Replace(clean),
		"nulls":           "---\n" + clean + "    descriptors:\n    metadata: ~\n    rate_limits: null\n---\n",
		"two documents":   strings.Replace(clean, "  - key: code\n    value: 0x", "---\ndomain: edge\ndescriptors:\n  - key: code\n    value: 0x", 1),
		"anchors and merge keys": `
x-base: &base {unit: day, requests_per_unit: 1000}
x-minute: &minute {unit: minute}
domain: edge
descriptors:
- &first {key: code, value: 007, shadow_mode: true, rate_limit: &limit {<<: [*minute, *base]}}
- {<<: *first, value: 0xAB, shadow_mode: false, rate_limit: {requests_per_unit: 30000000000, <<: *limit}}`,
		"JSON with tabs": "{\n\t\"domain\":\"edge\",\n\t\"descriptors\":[\n\t\t" +
			`{"key":"code","value":"007","shadow_mode":true,"rate_limit":{"unit":"minute","requests_per_unit":1000}},` + "\n\t\t" +
			`{"key":"code","value":"0xAB","rate_limit":{"unit":"minute","requests_per_unit":30000000000}}` + "\n\t]\n}",
	} {
		const want = "edge code=007: 1000 per minute (shadow)\nedge code=0xAB: 30000000000 per minute"
		tree, problems := load(text)
		if len(problems) > 0 {
			t.Errorf("%s: unexpected problems: %s", name, problems)
			continue
		}
		if got := outline(tree); got != want {
			t.Errorf("%s: got the rules %q, want %q", name, got, want)
		}
	}
}

func TestSettingsAreInheritedWithinTheirFile(t *testing.T) {
	tree, problems := load(`
domain: edge
on_store_error: allow
release_on: [5xx, 404, 5XX]
deny_response: {body: no}
descriptors:
  - key: a
    algorithm: fixed
    descriptors:
      - {key: b, cost: prepaid, release_on: [], deny_response: {}, rate_limit: {unit: day, requests_per_unit: 1}}
      - {key: c, rate_limit: {unit: day, requests_per_unit: 1}}
---
domain: edge
descriptors: [{key: d, rate_limit: {unit: day, requests_per_unit: 1}}]`)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	b := *tree.Rules[0].Settings
	wantB := descriptors.Settings{Algorithm: descriptors.Fixed, RetryAfter: true, OnStoreError: descriptors.PolicyAllow, Cost: descriptors.Prepaid}
	if b != wantB {
		t.Errorf("b has the settings %+v, want %+v", b, wantB)
	}
	c := tree.Rules[1].Settings
	if want := descriptors.ReleaseOn("404,5xx"); c.ReleaseOn != want {
		t.Errorf("c has release_on %q, want %q", c.ReleaseOn, want)
	}
	if want := "no"; c.DenyResponse.Body != want {
		t.Errorf("c has the deny_response body %q, want %q", c.DenyResponse.Body, want)
	}
	if c.Cost != descriptors.Postpaid {
		t.Errorf("c has the cost %s, want %s", c.Cost, descriptors.Postpaid)
	}
	if d := *tree.Rules[2].Settings; d != descriptors.DefaultSettings {
		t.Errorf("d has the settings %+v, want the defaults", d)
	}
}

func TestNodesWithOnlyChildrenMerge(t *testing.T) {
	files := []Source{
		{Name: "a.yaml", Data: []byte(`
domain: edge
descriptors:
  - key: route
    value: login
    rate_limit: {unit: second, requests_per_unit: 1}
    descriptors: [{key: tenant, descriptors: [{key: user, rate_limit: {unit: hour, requests_per_unit: 2}}]}]`)},
		{Name: "b.yaml", Data: []byte(`
domain: edge
descriptors:
  - key: route
    value: login
    algorithm: fixed
    descriptors:
      - key: tenant
        rate_limit: {unit: day, requests_per_unit: 3}
        descriptors: [{key: path, rate_limit: {unit: week, requests_per_unit: 4}}]`)},
	}
	want := []string{
		"route=login,tenant,path: 4 per week, fixed, b.yaml", "route=login,tenant,user: 2 per hour, sliding, a.yaml",
		"route=login,tenant: 3 per day, fixed, b.yaml", "route=login: 1 per second, sliding, a.yaml",
	}
	for range 2 {
		tree, problems := Load(files, StandardDefaults)
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		var got []string
		for _, rule := range tree.Rules {
			got = append(got, fmt.Sprintf("%s: %s, %s, %s", rule.Path(), rule.Summary(), rule.Settings.Algorithm, rule.At.File))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("with %s first, the rules are\n%q, want\n%q", files[0].Name, got, want)
		}
		slices.Reverse(files)
	}
}

func TestGuardsCannotHoldInQuotaMode(t *testing.T) {
	defaults := StandardDefaults
	defaults.QuotaMode = true
	file := Source{Name: "f", Data: []byte("domain: d\ndescriptors: [{key: k, guards: {budget: 100}, rate_limit: {unit: hour, requests_per_unit: 1}}]")}
	tree, problems := Load([]Source{file}, defaults)
	if tree != nil || !strings.Contains(problems.String(), "--quota-mode") {
		t.Errorf("loaded: %t; problems: %s", tree != nil, problems)
	}
}

func nested(levels int) string {
	return "domain: d\ndescriptors: " + strings.Repeat("[{key: k, descriptors: ", levels) + "[]" + strings.Repeat("}]", levels)
}

// doubling returns a file whose aliases expand to about 2^levels nodes or values. first defines the first anchor
// and next each later one. In next and in use, @ stands for an alias of the previous anchor.
func doubling(levels int, first, next, use string) string {
	text := []byte("domain: d\nx-0: &a0 " + first + "\n")
	for i := 1; i <= levels; i++ {
		text = fmt.Appendf(text, "x-%d: &a%d %s\n", i, i, strings.ReplaceAll(next, "@", fmt.Sprint("*a", i-1)))
	}
	return string(text) + strings.ReplaceAll(use, "@", fmt.Sprint("*a", levels))
}

func TestSizeLimits(t *testing.T) {
	const pair = "[{key: l, descriptors: @}, {key: r, descriptors: @}]"
	for name, c := range map[string]struct{ text, want string }{
		"32 levels":        {nested(32), ""},
		"33 levels":        {nested(33), "more than 32 levels"},
		"131,070 nodes":    {doubling(16, "[]", pair, "descriptors: @"), ""},
		"2^30 nodes":       {doubling(30, "[]", pair, "descriptors: @"), "more than 200000 nodes"},
		"2^60 merges":      {doubling(30, "{key: k}", "{<<: [@, @, @, @]}", "descriptors: [@]"), "too large"},
		"2^60 in metadata": {doubling(60, "[]", "[@, @]", "descriptors: [{key: k, metadata: {m: @}}]"), "too large"},
		"33 MiB":           {"domain: d\n#" + strings.Repeat("x", 33<<20), "32 MiB"},
		"tiny items":       {"domain: d\nx-a: [" + strings.Repeat("1,", 8<<20) + "]", "too large"},
		"tiny nested keys": {"domain: d\nx-a:\n" + strings.Repeat(strings.Repeat("- ", 1000)+"\n", 8000), "too large"},
	} {
		tree, problems := load(c.text)
		if wantTree := c.want == ""; (tree != nil) != wantTree {
			t.Errorf("%s: loaded: got %t, want %t; problems: %.300s", name, tree != nil, wantTree, problems)
		}
		if !strings.Contains(problems.String(), c.want) {
			t.Errorf("%s: got the problems %.300q, want them to contain %q", name, problems, c.want)
		}
		if len(problems) > 1 {
			t.Errorf("%s: got %d problems, want at most 1: %.300s", name, len(problems), problems)
		}
	}
}

func TestConfigMapKeepsItsLinesAndColumns(t *testing.T) {
	manifest := Source{Name: "all.yaml", Data: []byte(`apiVersion: v1
kind: Service
---
apiVersion: v1
kind: ConfigMap
data:
  notes.txt: not limits
  config.yaml: |

    domain: edge
    descriptors:
      - {key: a, ratelimit: {}}
`)}
	_, problems := Load(UnpackConfigMaps([]Source{manifest}), StandardDefaults)
	if got, want := problems.String(), `all.yaml:12:18: unknown field "ratelimit"; did you mean rate_limit?`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzLoad(f *testing.F) {
	paths, _ := filepath.Glob("testdata/problems/*.yaml")
	for _, path := range append(paths, "../../config/limits.yaml", "../../config/limits_test.yaml") {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		source := Source{Name: "limits.yaml", Data: data}
		LoadSuite(source)
		ReadDocuments(source)
		tree, problems := Load(UnpackConfigMaps([]Source{source}), StandardDefaults)
		if (tree == nil) != (len(problems.Errors()) > 0) {
			t.Fatalf("tree %v with the problems %s", tree, problems)
		}
		for _, p := range problems {
			if p.Line < 1 || p.Column < 1 {
				t.Fatalf("no position: %s", p)
			}
		}
		if tree == nil {
			return
		}
		tree.ShadowedRules()
		for _, rule := range tree.Rules {
			var entries []descriptors.Entry
			for _, n := range rule.Lineage() {
				entries = append(entries, descriptors.Entry{Key: n.Key, Value: n.Value})
			}
			tree.Explain(rule.Domain.Name, entries)
			for _, limit := range rule.Limits {
				if !limit.Unlimited && !limit.Valid() {
					t.Fatalf("loaded a limit with an invalid window: %+v", limit)
				}
				if limit.Count > descriptors.MaxCount {
					t.Fatalf("loaded a limit with too large a count: %+v", limit)
				}
			}
		}
	})
}
