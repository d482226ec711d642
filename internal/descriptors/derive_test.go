package descriptors_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rls/internal/descriptors"
)

// describe builds a request from its line, and from words such as "Name: value", "claim.sub=u" and "{...}".
func describe(t testing.TB, line string, details ...string) *descriptors.WholeRequest {
	t.Helper()
	request, err := descriptors.ParseRequestLine(line)
	if err != nil {
		t.Fatal(err)
	}
	for _, detail := range details {
		if claim, isClaim := strings.CutPrefix(detail, "claim."); isClaim {
			name, value, _ := strings.Cut(claim, "=")
			request.Claims[name] = value
		} else if strings.HasPrefix(detail, "{") {
			request.Body = detail
		} else if address, isAddress := strings.CutPrefix(detail, "from "); isAddress {
			request.Address = address
		} else {
			name, value, _ := strings.Cut(detail, ": ")
			request.Header.Add(name, value)
		}
	}
	return &request
}

// derive returns a request's descriptors, with "; " between them. It also checks that matching each gives the
// rule that the walk reached, and that the body reader would have looked for every field that the walk needed.
func derive(t *testing.T, d *descriptors.Domain, whole *descriptors.WholeRequest) string {
	t.Helper()
	request := whole.In(d)
	request.Details = plannedBody{t: t, domain: d, request: request, Details: request.Details}
	var x descriptors.Derivation
	d.Derive(request, &x)
	if x.Refusal.Reason != "" && !x.IsExempt() {
		return "refused: " + x.Refusal.Name()
	}
	var parts []string
	for _, derived := range x.Descriptors {
		if rule := d.Match(derived.Entries, nil).Rule; rule != derived.Rule {
			t.Errorf("%v matches another rule than %s", derived.Entries, derived.Rule.Path())
		}
		var words []string
		for _, e := range derived.Entries {
			words = append(words, e.Key+"="+e.Value)
		}
		if derived.KeepsHits && derived.Rule.Settings.ReleaseOn != "" {
			words = append(words, "(keeps)")
		}
		if derived.ReplacesNothing && len(derived.Rule.Limits[0].Replaces) > 0 {
			words = append(words, "(replaces nothing)")
		}
		parts = append(parts, strings.Join(words, " "))
	}
	return strings.ReplaceAll(strings.Join(parts, "; "), "=192.0.2.1", "=A")
}

type plannedBody struct {
	descriptors.Details
	t       *testing.T
	domain  *descriptors.Domain
	request *descriptors.Request
}

func (p plannedBody) Lookup(source descriptors.Source) descriptors.Value {
	if source.Kind == descriptors.FromBody && !slices.Contains(bodyFields(p.domain, p.request), source.Name) {
		p.t.Errorf("%s %s needs %s, which the body reader would not look for", p.request.Method, p.request.Target, source)
	}
	return p.Details.Lookup(source)
}

func bodyFields(d *descriptors.Domain, r *descriptors.Request) (names []string) {
	for _, field := range d.BodyFieldsFor(r.Method, r.Host, r.Target) {
		names = append(names, field.Name)
	}
	return names
}

type requestCase struct {
	line    string
	details []string
	want    string
}

func on(line, want string, details ...string) requestCase {
	return requestCase{line: line, details: details, want: want}
}

func wantDerived(t *testing.T, limits string, cases ...requestCase) {
	t.Helper()
	d := compile(t, limits).Domain("d")
	for _, c := range cases {
		if got := derive(t, d, describe(t, c.line, c.details...)); got != c.want {
			t.Errorf("%s %q:\n got %s\nwant %s", c.line, c.details, got, c.want)
		}
	}
}

func TestMostSpecificPatternWins(t *testing.T) {
	var limits strings.Builder
	limits.WriteString("descriptors:\n")
	for name, pattern := range map[string]string{
		"all": "/*", "below": "/a/*", "exact": "/a", "param": "/a/{x}", "literal": "/a/b", "deep": "/{x}/b/c",
		"get": "GET /a/b", "head": "HEAD /a/c", "getc": "GET /a/c", "host": "Shop.test:8443/a/b", "hostall": "shop.test/*",
	} {
		fmt.Fprintf(&limits, "  - {key: r, value: %s, requests: [%q], rate_limit: *l}\n", name, pattern)
	}
	limits.WriteString("  - {key: other, value: x, requests: [PUT /*], rate_limit: *l}\n")
	wantDerived(t, limits.String(),
		on("/", "r=all"), on("/a", "r=exact"), on("/A/", "r=exact"), on("/a/x?y=/z", "r=param"), on("/a/x/y", "r=below"),
		on("POST /a/b", "r=literal"), on("/a/%62", "r=get"), on("HEAD /a/b", "r=get"), on("HEAD /a/c", "r=head"),
		on("/a/b/c", "r=below"), on("/z/b/c", "r=deep"),
		on("SHOP.test.:80/a/b", "r=host"), on("shop.test/a/x", "r=param"), on("shop.test/z", "r=hostall"),
		on("PUT /a", "r=exact; other=x"),
	)
}

func TestSources(t *testing.T) {
	wantDerived(t, `
keys:
  m: {from: method}
  h: {from: host}
  p: {from: path}
  id: {from: param.id}
  q: {from: query.q}
  token: {from: header.X-Token}
  auth: {from: header.authorization}
  session: {from: cookie.s}
  sub: {from: claim.sub}
  name: {from: body.name}
  secret: {type: secret, from: header.x-secret}
descriptors:
  - {key: m, requests: [/m], rate_limit: *l}
  - {key: h, requests: [/h], rate_limit: *l}
  - {key: p, requests: [/p/*], rate_limit: *l}
  - {key: id, requests: ["/id/{id}"], rate_limit: *l}
  - {key: q, requests: [/q], rate_limit: *l}
  - {key: token, requests: [/token], rate_limit: *l}
  - {key: auth, requests: [/auth], rate_limit: *l}
  - {key: session, requests: [/session], rate_limit: *l}
  - {key: sub, requests: [/sub], rate_limit: *l}
  - {key: name, requests: [/name], rate_limit: *l}
  - {key: secret, requests: [/secret], rate_limit: *l}
  - {key: secret, value: s3cret, exempt: true}
`,
		on("post /m", "m=POST"), on("Shop.Test.:1/h", "h=shop.test"), on("/p/X?y", "p=/p/X"), on("/id/A%42", "id=ab"),
		on("/q?%71=a+b", "q=a b"), on("/q?q=a&q=a", "q=a"), on("/q?q=a&q=b", "refused: q=unreadable"), on("/q?q[]=a", "refused: q=unreadable"),
		on("/token", "token=K", "x-token: K"), on("/token", "token=K", "x-token: K", "x-token: K"),
		on("/token", "refused: token=unreadable", "x-token: K", "x-token: L"), on("/m", "m=GET", "x-token: K", "x-token: L"),
		on("/auth", "auth=Bearer aB", "Authorization: bEARER   aB"),
		on("/session", "session=ab", `Cookie: x=1; s="%61b"`), on("/session", "refused: session=unreadable", "Cookie: s=a", "Cookie: s=b"),
		on("/sub", "sub=u", "claim.sub=u"), on("/sub", "refused: sub=unreadable", "claim.sub=u", "Authorization: a", "Authorization: b"),
		on("POST /name", "name=Text", `{"name":"Text"}`), on("POST /name", "refused: name=unreadable", `{"name":"a","NAME":"b"}`),
		on("/name", "name=none rls_address=A", `{"name":"Text"}`),
		on("/m", "m=GET; secret=s3cret", "x-secret: s3cret"),
		on("/m", "m=GET", "x-secret: "+descriptors.KeyType{Kind: descriptors.Secret}.Normalize("s3cret")),
	)
}

func TestLeavingAValueOutAvoidsNoLimit(t *testing.T) {
	wantDerived(t, `
keys:
  user: {from: claim.sub}
  staff: {from: claim.staff}
  team: {from: header.x-team, optional: true}
  plan: {from: header.x-plan, default: free, counted: false}
descriptors:
  - {key: staff, exempt: true}
  - key: r
    value: all
    requests: [/*]
    descriptors: [{key: remote_address, rate_limit: {rate: 1/day, name: anonymous}}]
  - {key: r, value: user, requests: [/user], descriptors: [{key: user, rate_limit: {rate: 9/day, replaces: [name: anonymous]}}]}
  - {key: r, value: free, requests: [/free], descriptors: [{key: user, rate_limit: unlimited}]}
  - {key: r, value: open, requests: [/open], descriptors: [{key: user, rate_limit: *l}, {key: user, value: none, rate_limit: unlimited}]}
  - {key: r, value: team, requests: [/team], descriptors: [{key: team, rate_limit: *l}]}
  - {key: r, value: plan, requests: [/plan], descriptors: [{key: plan, value: free, rate_limit: *l}, {key: plan, value: pro, rate_limit: *l}]}
`,
		on("/x", "r=all remote_address=A"), on("/x", "r=all remote_address=A; staff=1", "claim.staff=1"),
		on("/user", "r=user user=u", "claim.sub=u"), on("/user", "r=user user=none rls_address=A (replaces nothing)"),
		on("/free", "r=free user=u", "claim.sub=u"), on("/free", "r=all remote_address=A"),
		on("/open", "r=open user=none rls_address=A"),
		on("/team", "r=team team=t", "x-team: t"), on("/team", "r=all remote_address=A"), on("/team", "r=all remote_address=A", "x-team: "),
		on("/plan", "r=plan plan=free"), on("/plan", "r=plan plan=gold", "x-plan: gold"),
		on("OPTIONS /user", "r=all remote_address=A"),
	)
}

const mailLimits = `
keys:
  to: {type: email, from: body.email, optional: true}
  phone: {type: phone, from: body.phone, optional: true}
  tenant: {from: header.x-tenant}
descriptors:
  - {key: remote_address, value: 198.51.100.0/24, exempt: true}
  - key: r
    value: mail
    release_on: [4xx]
    requests:
      - {match: POST /auth/signup, if: [to, phone]}
      - {match: PUT /auth/user, if: to, release: false}
      - /auth/again
    descriptors:
      - {key: remote_address, rate_limit: *l}
      - {key: to, rate_limit: *l}
      - {key: to, value: unreadable, rate_limit: *l}
  - {key: r, value: auth, requests: [/auth/*], descriptors: [{key: phone, rate_limit: *l}]}
  - {key: r, value: upload, requests: [/auth/avatar], descriptors: [{key: tenant, rate_limit: *l}]}
  - {key: r, value: trial, requests: [/auth/trial], shadow_mode: true, rate_limit: *l}
  - {key: s, value: watch, requests: [/watch], descriptors: [{key: tenant, rate_limit: {rate: 1/day, shadow: true}}]}
`

func TestConditionsAndUnreadableValues(t *testing.T) {
	const twoPhones = `{"phone":"1","Phone":"2"}`
	wantDerived(t, mailLimits,
		on("POST /auth/signup", "r=mail remote_address=A; r=mail to=a@b", `{"email":"a@b"}`),
		on("POST /auth/signup", "r=mail remote_address=A", `{"phone":"1"}`),
		on("POST /auth/signup", "r=mail remote_address=A; r=mail to=unreadable", "{"),
		on("POST /auth/signup", ""),
		on("PUT /auth/user", "r=mail remote_address=A (keeps); r=mail to=a@b (keeps)", `{"email":"a@b"}`),
		on("PUT /auth/user", "r=auth phone=1", `{"phone":"1"}`),
		on("/auth/again", "r=mail remote_address=A"),
		on("POST /auth/x", "refused: phone=unreadable", twoPhones),
		on("POST /auth/x", "remote_address=198.51.100.1", twoPhones, "from 198.51.100.1"),
		// A shadow rule neither switches a wider pattern off, nor denies an unreadable value.
		on("POST /auth/trial", "r=trial; r=auth phone=1", `{"phone":"1"}`),
		on("/watch", "", "x-tenant: a", "x-tenant: b"),
	)
}

func TestUnreadableValueIsRefusedOnlyWhereALimitNeedsIt(t *testing.T) {
	wantDerived(t, `
keys:
  tag: {from: query.tag}
  account: {from: body.email}
descriptors:
  - {key: tag, value: internal, exempt: true}
  - {key: tag, requests: [/search], rate_limit: 5/minute}
  - {key: tag, value: trial, requests: [/search, /trial], rate_limit: {rate: 1/minute, shadow: true}}
  - {key: account, value: ops, exempt: true}
  - {key: account, requests: [POST /login], rate_limit: 5/minute}`,
		on("/search?tag=a&tag=b", "refused: tag=unreadable"),
		on("/items?tag=a&tag=b", ""),
		on("/trial?tag=a&tag=b", ""),
		on("POST /login", "refused: account=unreadable", "{not JSON"),
		on("POST /upload", "", "{not JSON"),
	)
}

func TestRequestCannotGiveAPhoneNumberAsAHash(t *testing.T) {
	wantDerived(t, `
keys:
  phone: {type: phone, from: query.to}
descriptors:
  - {key: phone, requests: [/sms], rate_limit: 1/minute}`,
		on("/sms?to=sha256:700123456"+strings.Repeat("a", 55), "phone=256700123456"),
	)
}

func TestBodyIsAskedForOnlyWhereARuleNeedsIt(t *testing.T) {
	d := compile(t, mailLimits).Domain("d")
	for line, want := range map[string]string{
		"POST /auth/signup": "email phone", "POST /auth/again": "email", "POST /auth/x": "phone", "POST /auth%2fx": "phone",
		"POST /auth/avatar": "", "POST /elsewhere": "", "GET /auth/x": "",
	} {
		if got := strings.Join(bodyFields(d, describe(t, line).In(d)), " "); got != want {
			t.Errorf("%s: the fields are %q, want %q", line, got, want)
		}
	}
}

func TestNestedRequests(t *testing.T) {
	wantDerived(t, `
keys: {tenant: {from: param.tenant}, key: {from: header.x-key}}
descriptors:
  - key: tenant
    requests: ["/t/{tenant}/*"]
    rate_limit: *l
    descriptors:
      - {key: action, value: export, requests: ["POST /t/{x}/export"], rate_limit: *l}
  - {key: tenant, value: big, requests: ["/t/{tenant}/*"], rate_limit: *l}
  - key: service
    value: orders
    rate_limit: *l
    descriptors:
      - {key: key, rate_limit: *l}
      - {key: action, value: buy, requests: [POST /buy], rate_limit: *l}
      - {key: by_hand, rate_limit: *l}
  - {key: remote_address, rate_limit: *l}
`,
		on("/t/a/export", "tenant=a"), on("POST /t/a/export", "tenant=a; tenant=a action=export"), on("POST /t/big/export", "tenant=big"),
		on("POST /buy", "service=orders; service=orders action=buy; service=orders key=k", "x-key: k"), on("/buy", "", "x-key: k"),
	)
}

func TestDisputedPathsGetTheLimitsOfEveryReading(t *testing.T) {
	wantDerived(t, `
keys: {name: {from: param.name}}
release_on: [4xx]
descriptors:
  - {key: r, value: login, requests: [/api/login], rate_limit: *l}
  - {key: r, value: file, requests: ["/files/{name}/get"], descriptors: [{key: name, rate_limit: *l}]}
  - {key: r, value: item, requests: ["/items/{name}"], rate_limit: {rate: 1/day, name: item}}
  - {key: r, value: public, requests: [/items/public/*], exempt: true}
  - {key: s, value: vip, requests: [/items/vip/*], rate_limit: {rate: 9/day, replaces: [name: item]}}
`,
		on("/api/login;x", "r=login (keeps)"), on("/api%2Flogin", "r=login (keeps)"), on(`/api\login`, "r=login (keeps)"),
		on("/api//login/", "r=login"), on("//elsewhere/api/login", "r=login (keeps)"), on("/api/login#x", "r=login (keeps)"),
		on("/files/a%2fb/get", "r=file name=a/b (keeps)"), on(`/files/a%2fb\get`, "r=file name=a/b (keeps)"), on("/files/;x/get", "r=file name=;x (keeps)"),
		on("/files/a;x/get", "r=file name=a; r=file name=a;x"),
		on("/items/public/x", "r=public"), on("/items/public/a%2fb", "r=public"), on("/items/public%2fx", "r=item (keeps)"),
		on("/items/vip%2fx", "s=vip (keeps) (replaces nothing); r=item (keeps)"),
		on(`/a;b%2f%5c\`, "refused: ambiguous_path"),
	)
	d := compile(t, "descriptors: [{key: r, value: all, requests: [/*], exempt: true}]").Domain("d")
	for _, path := range []string{"/a/..", "/./a", "/a/%2e%2E/b", "/a/..;x/b", "/a%2f..%2fb", `/a\..\b`, "/a%5c.%5cb", "/a/..%3bx/b", "/a#/../b", "/a/..#"} {
		if got := derive(t, d, describe(t, path)); got != "refused: dot_segment" {
			t.Errorf("%s: got %s, want a refusal", path, got)
		}
	}
	for _, path := range []string{"/.well-known/a", "/a/...", "/a..b", "/a?x=/../"} {
		if got := derive(t, d, describe(t, path)); got != "r=all" {
			t.Errorf("%s: got %s, want the exemption", path, got)
		}
	}
}

func TestIdentitiesOfDerivedDescriptors(t *testing.T) {
	d := compile(t, `
keys: {plan: {default: free, counted: false}, phone: phone, secret: secret}
descriptors:
  - key: tenant
    rate_limit: *l
    descriptors: [{key: plan, value: free, rate_limit: *l}, {key: plan, value: pro, rate_limit: *l}]
  - {key: phone, rate_limit: *l}
  - {key: secret, rate_limit: *l}
`).Domain("d")
	hexSecret := strings.Repeat("ab", 32)
	groups := [][]string{
		{"tenant=a plan=free", "tenant=a plan=pro", "tenant=a plan=unknown"}, {"tenant=a"}, {"tenant=b plan=pro"},
		{"tenant=none"}, {"tenant=none rls_address=192.0.2.1"}, {"tenant=none rls_address=2001:db8::1", "tenant=none rls_address=2001:db8::2"},
		{"phone=+1-(555)-0100", "phone=15550100", "phone=" + d.KeyType("phone").Normalize("15550100")}, {"phone=none"}, {"phone=unreadable"},
		{"secret=" + hexSecret, "secret=" + d.KeyType("secret").Normalize(hexSecret)}, {"secret=" + strings.ToUpper(hexSecret)},
	}
	groupOf := map[string]int{}
	for i, group := range groups {
		for j, text := range group {
			m := d.Match(entries(text), nil)
			if other, seen := groupOf[string(m.Identity)]; m.Rule == nil || seen != (j > 0) || seen && other != i {
				t.Errorf("%s has no rule, or does not share a counter with exactly %q", text, group)
			}
			groupOf[string(m.Identity)] = i
		}
	}
}

// BenchmarkDerive shows that the time for a request hardly grows with the number of patterns. Every pattern is
// asked for equally often, which is the worst case for the processor's caches.
func BenchmarkDerive(b *testing.B) {
	forms := []string{"GET /api/v1/thing%d/{id}", "POST /api/v1/thing%d/{id}/items", "/static%d/*", "host%d.test/api/*", "/{tenant}/page%d"}
	for _, count := range []int{10, 10_000} {
		var limits strings.Builder
		limits.WriteString("descriptors:\n")
		var lines []string
		for i := range count {
			pattern := fmt.Sprintf(forms[i%len(forms)], i)
			fmt.Fprintf(&limits, "  - {key: r, value: r%d, requests: [%q], descriptors: [{key: remote_address, rate_limit: *l}]}\n", i, pattern)
			lines = append(lines, strings.NewReplacer("{id}", "17", "{tenant}", "acme", "*", "a/b").Replace(pattern))
		}
		d := compile(b, limits.String()).Domain("d")
		facts := make([]*descriptors.Request, 10_000)
		for i := range facts {
			const stride = 7919 // A prime, so that neighbours in memory are not asked for in turn.
			facts[i] = describe(b, lines[i*stride%count]).In(d)
		}
		b.Run(fmt.Sprint(count, " patterns"), func(b *testing.B) {
			var x descriptors.Derivation
			for i := 0; b.Loop(); i++ {
				d.Derive(facts[i%len(facts)], &x)
				if len(x.Descriptors) != 1 {
					b.Fatalf("%d descriptors", len(x.Descriptors))
				}
				x.Reset()
			}
		})
	}
}
