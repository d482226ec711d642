package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"

	"rls/internal/testenv"
)

// resource returns a resource as JSON. Its name is its domain.
func resource(domain string, nodes ...string) string {
	return fmt.Sprintf(`{"name":%q,"domain":%[1]q,"descriptors":[%s]}`, domain, strings.Join(nodes, ","))
}

// rule returns a node with the key k, as JSON.
func rule(count int, unit string, moreFields ...string) string {
	limit := fmt.Sprintf(`"key":"k","rateLimit":{"requestsPerUnit":%d,"unit":%q}`, count, unit)
	return "{" + strings.Join(append(moreFields, limit), ",") + "}"
}

func snapshotOf(t *testing.T, resources ...string) snapshot {
	t.Helper()
	response := &discovery.DiscoveryResponse{VersionInfo: "1"}
	for _, text := range resources {
		message := new(rlsconfig.RateLimitConfig)
		testenv.Must(t, protojson.Unmarshal([]byte(text), message))
		packed, err := anypb.New(message)
		testenv.Must(t, err)
		response.Resources = append(response.Resources, packed)
	}
	return decodeSnapshot(response)
}

func TestNodeSentTwiceKeepsBothLimits(t *testing.T) {
	const unlimited = `{"key":"k","rateLimit":{"unlimited":true}}`
	eachAddress := `{"key":"k","shadowMode":true,"descriptors":[{"key":"remote_address","rateLimit":{"requestsPerUnit":1,"unit":"DAY"}}]}`
	tests := []struct {
		first, second string
		want          []string
	}{
		{rule(5, "HOUR"), eachAddress, []string{"5 per hour", "1 per day"}},
		{rule(5, "HOUR"), rule(9, "DAY"), []string{"5 per hour", "9 per day"}},
		{rule(5, "HOUR"), rule(9, "HOUR"), []string{"5 per hour"}},
		{rule(5, "HOUR"), rule(1, "HOUR", `"shadowMode":true`), []string{"5 per hour"}},
		{rule(5, "HOUR"), unlimited, []string{"5 per hour"}},
		{rule(5, "HOUR"), `{"key":"k"}`, []string{"5 per hour"}},
	}
	for _, test := range tests {
		for _, nodes := range [][]string{{test.first, test.second}, {test.second, test.first}} {
			loader := snapshotLoader{defaults: StandardDefaults}
			update := loader.load(snapshotOf(t, resource("d", nodes...)))
			if errs := update.Problems.Errors(); len(errs) > 0 {
				t.Fatalf("%s: %s", nodes, errs)
			}
			var got []string
			for _, rule := range update.Tree.Rules {
				got = append(got, strings.Split(rule.Summary(), ", ")...)
			}
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(test.want))) {
				t.Errorf("%s: the limits are %q, want %q", nodes, got, test.want)
			}
		}
	}
}

func TestInvalidResourceIsRefusedAlone(t *testing.T) {
	good := func(domain string, count int) string { return resource(domain, rule(count, "DAY")) }
	bad := func(domain string) string { return resource(domain, rule(1, "UNKNOWN")) }
	loader := snapshotLoader{defaults: StandardDefaults}
	steps := []struct {
		what                    string
		resources               []string
		rules, refused, pending string
	}{
		{"invalid from the start", []string{good("a", 1), bad("b")}, "a k: 1 per day", "b", "b"},
		{"still invalid", []string{good("a", 2), bad("b")}, "a k: 2 per day", "b", "b"},
		{"fixed, while another breaks", []string{bad("a"), good("b", 3)}, "a k: 2 per day\nb k: 3 per day", "a", ""},
		{"broken for a second time", []string{bad("a"), good("b", 4)}, "a k: 2 per day\nb k: 4 per day", "a", ""},
		{"one removed, and an invalid one added", []string{good("b", 4), bad("c")}, "b k: 4 per day", "c", ""},
		{"the removed one returns invalid", []string{bad("a"), good("b", 4)}, "b k: 4 per day", "a", ""},
	}
	for _, step := range steps {
		update := loader.load(snapshotOf(t, step.resources...))
		if update.Tree == nil {
			t.Fatalf("%s: %s", step.what, update.Problems)
		}
		if got := outline(update.Tree); got != step.rules {
			t.Errorf("%s: the rules are %q, want %q", step.what, got, step.rules)
		}
		if got, want := update.Problems.String(), fmt.Sprintf("xDS resource %q: the limit has no unit", step.refused); !strings.HasPrefix(got, want) {
			t.Errorf("%s: the problems are %q, want %q", step.what, got, want)
		}
		if got := strings.Join(slices.Sorted(maps.Keys(update.Tree.Pending)), ","); got != step.pending {
			t.Errorf("%s: the pending domains are %q, want %q", step.what, got, step.pending)
		}
	}
}

// Some servers put a version in the name of a resource, or split a domain over several.
func TestRefusedResourceUnderANewNameDropsNoLimit(t *testing.T) {
	named := func(name, domain, node string) string {
		return fmt.Sprintf(`{"name":%q,"domain":%q,"descriptors":[%s]}`, name, domain, node)
	}
	invalid := rule(1, "UNKNOWN")
	loader := snapshotLoader{defaults: StandardDefaults}
	steps := []struct {
		what           string
		resources      []string
		rules, pending string
	}{
		{"b is invalid from the start", []string{named("a1", "a", rule(1, "DAY")), named("b1", "b", invalid)}, "a k: 1 per day", "b"},
		{"b is renamed and still invalid", []string{named("a1", "a", rule(1, "DAY")), named("b2", "b", invalid)}, "a k: 1 per day", "b"},
		{"a is renamed and broken", []string{named("a2", "a", invalid)}, "a k: 1 per day", ""},
		{"a is renamed again", []string{named("a3", "a", invalid)}, "a k: 1 per day", ""},
		{"a is fixed", []string{named("a4", "a", rule(4, "DAY"))}, "a k: 4 per day", ""},
	}
	for _, step := range steps {
		update := loader.load(snapshotOf(t, step.resources...))
		if update.Tree == nil {
			t.Fatalf("%s: %s", step.what, update.Problems)
		}
		if got := outline(update.Tree); got != step.rules {
			t.Errorf("%s: the rules are %q, want %q", step.what, got, step.rules)
		}
		if got := strings.Join(slices.Sorted(maps.Keys(update.Tree.Pending)), ","); got != step.pending {
			t.Errorf("%s: the pending domains are %q, want %q", step.what, got, step.pending)
		}
	}
}

func TestDigestIgnoresOnlyOrder(t *testing.T) {
	a := resource("a", rule(1, "DAY", `"metadata":{"p":1,"q":2,"r":3,"s":4,"t":5}`))
	b := resource("b", rule(1, "DAY"))
	want := snapshotOf(t, a, b).digest
	for range 20 {
		if got := snapshotOf(t, b, a).digest; got != want {
			t.Fatalf("the same resources have the digests %x and %x", got, want)
		}
	}
	if snapshotOf(t, a, resource("b", rule(2, "DAY"))).digest == want {
		t.Error("a changed limit has the same digest")
	}
}
