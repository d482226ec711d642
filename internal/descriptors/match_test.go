package descriptors_test

import (
	"fmt"
	"strings"
	"testing"

	"rls/internal/config"
	"rls/internal/descriptors"
)

func compile(t testing.TB, text string) *descriptors.Tree {
	t.Helper()
	text = "domain: d\nx-limit: &l {unit: day, requests_per_unit: 1}\n" + text
	tree, problems := config.Load([]config.Source{{Name: "f", Data: []byte(text)}}, config.StandardDefaults)
	if tree == nil {
		t.Fatal(problems)
	}
	return tree
}

func entries(text string) []descriptors.Entry {
	parsed, _ := descriptors.ParseEntries(strings.Fields(text))
	return parsed
}

const sampleLimits = `
keys: {path: path, mail: email, hops: {type: ip, trusted_hops: 2, ipv6_prefix: 48}}
descriptors:
  - {key: k, rate_limit: *l}
  - {key: k, value_regex: "[0-9]+|v.*", rate_limit: *l}
  - {key: k, value: "*z", rate_limit: *l}
  - {key: k, value: "v*", rate_limit: *l}
  - {key: k, value: "v1*", rate_limit: *l}
  - {key: k, value: "ab*b*ba", rate_limit: *l}
  - {key: k, value: v1, rate_limit: *l}
  - {key: k, value: "docs/*", share_threshold: true, rate_limit: *l}
  - key: site
    descriptors:
      - {key: at, value: "/v1/*", rate_limit: *l}
      - {key: at, value: "*.shop.test", rate_limit: *l}
      - {key: remote_address, descriptors: [{key: at, rate_limit: *l}]}
      - {key: remote_address, value: 192.0.2.7, descriptors: [{key: other, rate_limit: *l}]}
  - {key: remote_address, rate_limit: *l}
  - {key: remote_address, value: 192.0.2.0/24, rate_limit: *l}
  - {key: remote_address, value: 192.0.2.128/25, share_threshold: true, rate_limit: *l}
  - {key: remote_address, value: "2001:db8::5", rate_limit: *l}
  - {key: remote_address, value: 203.0.113.0/24, exempt: true}
  - {key: hops, rate_limit: *l}
  - {key: path, value: /Login/, rate_limit: *l}
  - {key: path, value: /public/*, rate_limit: *l}
  - {key: mail, value: "*@example.com", rate_limit: *l}
  - {key: mail, value: Boss@Example.com, rate_limit: *l}
  - {key: "route/*_test", value: "route/*_test", rate_limit: *l}
  - {key: a, rate_limit: *l}
  - {key: a_b, rate_limit: *l}
`

func TestMatch(t *testing.T) {
	d := compile(t, sampleLimits).Domain("d")
	for descriptor, want := range map[string]string{
		"k=v1": "k=v1", "k=v12": "k=v*", "k=vz": "k=*z", "k=v*": "k=v*", "k=12": "k~[0-9]+|v.*", "k=12a": "k", "k=": "k", "K=v1": "",
		"k=abbba": "k=ab*b*ba", "k=abba": "k", "k=aba": "k",

		"site=a at=/v1/x/y": "site,at=/v1/*", "site=a at=eu.shop.test": "site,at=*.shop.test", "site=a at=/v2": "",

		"site=a remote_address=192.0.2.6 at=x":       "site,remote_address,at",
		"site=a remote_address=192.0.2.7 at=x":       "", // Matching does not backtrack.
		"site=a remote_address=192.0.2.6":            "",
		"site=a remote_address=192.0.2.6 at=x more=": "",
		"": "",

		"remote_address=192.0.2.1":            "remote_address=192.0.2.0/24",
		"remote_address=::ffff:192.0.2.200":   "remote_address=192.0.2.128/25",
		"remote_address=[2001:DB8::5]:1":      "remote_address=2001:db8::5",
		"remote_address=192.0.2.0/24":         "remote_address",
		"remote_address=203.0.113.9 deeper=x": "remote_address=203.0.113.0/24",

		"path=/login?x": "path=/Login/", "path=/PUBLIC/a": "path=/public/*", "path=/public/../admin": "",
		"mail=A@EXAMPLE.com": "mail=*@example.com", "mail=boss@example.com": "mail=Boss@Example.com",
		"route/*_test=route/*_test": "route/*_test=route/*_test", "route/a_test=route/b_test": "route/*_test=route/*_test",
	} {
		got := ""
		if m := d.Match(entries(descriptor), nil); m.Rule != nil {
			got = m.Rule.Path()
		}
		if got != want {
			t.Errorf("%q reaches %q, want %q", descriptor, got, want)
		}
	}
}

func TestWhichDescriptorsShareACounter(t *testing.T) {
	d := compile(t, sampleLimits).Domain("d")
	owners := map[string]int{} // maps each identity to the group that has it
	for group, sharing := range [][]string{
		{"k=docs/1", "k=docs/2", "k=docs/3"}, {"k=v2"}, {"k=v3"}, {"a=b_c"}, {"a_b=c"}, {"k=\xff"}, {"k=\xfe"},
		{"remote_address=192.0.2.1", "remote_address=::ffff:192.0.2.1"}, {"remote_address=192.0.2.2"},
		{"remote_address=192.0.2.128", "remote_address=192.0.2.255"},
		{"remote_address=2001:db8::1", "remote_address=2001:db8::ffff:1"}, {"remote_address=2001:db8:0:1::1"}, {"remote_address=2001:db8::5"},
		{"remote_address=", "remote_address=\xff", "remote_address=unknown"}, {"remote_address=::"}, {"remote_address=0.0.0.0"},
		{"hops=2001:db8:0:1::,10.0.0.1", "hops=x,2001:db8:0:2::,10.0.0.2"}, {"hops=192.0.2.1", "hops=192.0.2.2"},
		{"mail=a@example.com", "mail=A@example.com"}, {"mail=\xff@example.com"}, {"mail=\xfe@example.com"},
	} {
		for i, descriptor := range sharing {
			id := string(d.Match(entries(descriptor), nil).Identity)
			owner, known := owners[id]
			if known && owner != group {
				t.Errorf("%q of group %d shares a counter with group %d", descriptor, group, owner)
			}
			if !known && i > 0 {
				t.Errorf("%q does not share a counter with %q", descriptor, sharing[0])
			}
			owners[id] = group
		}
	}
}

// Identities are hashed into the keys of stored counters, so a change to these bytes resets every count.
func TestIdentityVersion1(t *testing.T) {
	d := compile(t, sampleLimits).Domain("d")
	for descriptor, want := range map[string]string{
		"k=x":                      "\x01d\x01k\x00\x01x",
		"k=docs/1":                 "\x01d\x01k\x01\x02\x06docs/*",
		"remote_address=192.0.2.1": "\x01d\x0eremote_address\x02\x20\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\xc0\x00\x02\x01",
	} {
		if got := string(d.Match(entries(descriptor), nil).Identity); got != want {
			t.Errorf("the identity of %s is %q, want %q", descriptor, got, want)
		}
	}
}

func TestExplainSaysWhy(t *testing.T) {
	tree := compile(t, sampleLimits)
	for descriptor, want := range map[string]struct{ why, nearest string }{
		"site=a att=/v1/x":                     {"did you mean at?", "site,at=/v1/*"},
		"at=/v1/x site=a":                      {"another order", "site,at=/v1/*"},
		"at=/v1/x":                             {"did you mean a?", "a"},
		"remote_address=192.0.2.1 at=x":        {"one too many", "remote_address=192.0.2.0/24"},
		"site=a other=x":                       {`a level is missing before entry 2: the rule has "remote_address"`, "site,remote_address=192.0.2.7,other"},
		"site=a remote_address=192.0.2.6":      {`ends too soon: the next entry would be "at"`, "site,remote_address,at"},
		"site=a remote_address=192.0.2.7 at=x": {"no going back", "site,remote_address,at"},
		"path=/logon":                          {"did you mean /Login/?", "path=/Login/"},
	} {
		x := tree.Explain("d", entries(descriptor))
		if x.Rule != nil {
			t.Errorf("%s reaches %s, want no rule", descriptor, x.Rule.Path)
		}
		if !strings.Contains(x.Why, want.why) {
			t.Errorf("%s: the reason is %q, want it to contain %q", descriptor, x.Why, want.why)
		}
		if x.Nearest == nil || x.Nearest.Path != want.nearest {
			t.Errorf("%s: the nearest rule is %+v, want %s", descriptor, x.Nearest, want.nearest)
		}
	}
}

func TestShadowedRules(t *testing.T) {
	shadowed := compile(t, `
descriptors:
  - {key: ip, descriptors: [{key: path, value: /a, rate_limit: *l}, {key: path, value: /b, rate_limit: *l}]}
  - {key: ip, value: lacks-b, descriptors: [{key: path, value: /a, rate_limit: *l}]}
  - {key: ip, value: covers-all, descriptors: [{key: path, rate_limit: *l}]}
  - {key: ip, value: let-through}
  - {key: ip, value: exempt, exempt: true}`).ShadowedRules()
	if len(shadowed) != 1 {
		t.Fatalf("got %d shadowed rules, want 1: %+v", len(shadowed), shadowed)
	}
	if got, want := shadowed[0].ShadowedBy.Path(), "ip=lacks-b"; got != want {
		t.Errorf("the shadowing node is %s, want %s", got, want)
	}
	if got, want := shadowed[0].Rule.Path(), "ip,path=/b"; got != want {
		t.Errorf("the shadowed rule is %s, want %s", got, want)
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, kind := range []struct {
		name, key   string
		value, sent func(int) string
	}{
		{
			name: "values", key: "k",
			value: func(i int) string { return fmt.Sprint("tenant", i) },
			sent:  func(i int) string { return fmt.Sprint("tenant", i) },
		},
		{
			name: "patterns", key: "k",
			value: func(i int) string { return fmt.Sprint("/t", i, "/*") },
			sent:  func(i int) string { return fmt.Sprint("/t", i, "/x") },
		},
		{
			name: "ranges", key: "remote_address",
			value: func(i int) string { return fmt.Sprintf("100.%d.%d.0/%d", i>>8, i&255, 24+i%7) },
			sent:  func(i int) string { return fmt.Sprintf("100.%d.%d.1", i>>8, i&255) },
		},
	} {
		for _, n := range []int{10, 10_000} {
			b.Run(fmt.Sprint(kind.name, "/", n), func(b *testing.B) {
				text := []string{"descriptors:"}
				sent := make([][]descriptors.Entry, n)
				for i := range n {
					text = append(text, fmt.Sprintf("- {key: %s, value: %q, rate_limit: *l}", kind.key, kind.value(i)))
					sent[i] = []descriptors.Entry{{Key: kind.key, Value: kind.sent(i)}}
				}
				d := compile(b, strings.Join(text, "\n")).Domain("d")
				buffer := make([]byte, 0, 128)
				for i := 0; b.Loop(); i++ {
					if d.Match(sent[i*7919%n], buffer).Rule == nil {
						b.Fatal("no match")
					}
				}
			})
		}
	}
}
