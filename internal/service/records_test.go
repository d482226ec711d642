package service

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/penalty"
	"rls/internal/store/embedded"
	"rls/internal/testenv"
)

const planLimits = `
keys:
  tenant: {from: claim.org}
  plan: {from: record, default: free, counted: false}
  device: {from: header.x-device}
  account: {type: email}
descriptors:
  - {key: remote_address, value: 192.0.2.99, exempt: true}
  - key: tenant
    requests: [/v1/*]
    descriptors:
      - {key: plan, value: free, rate_limits: [{name: monthly, rate: 2/month, algorithm: fixed}]}
      - {key: plan, value: pro, rate_limits: [100/second, {name: monthly, rate: 5/month, algorithm: fixed}]}
  - key: route
    value: login
    requests: [POST /login]
    descriptors:
      - key: remote_address
        rate_limit: 1/minute
        penalty: {after: 3, ban: [5m, 1h]}
  - {key: account, rate_limit: 1/minute}
  - {key: user, rate_limit: 1/minute, penalty: {after: 1, ban: 1h}}
  - {key: trial, rate_limit: 0/minute, shadow_mode: true, penalty: {after: 1, ban: 1h}}
`

func newRecordsRig(t *testing.T, opts Options, limits string) *rig {
	r := newRig(t, opts, limits)
	scripts := new(embedded.Scripts)
	t.Cleanup(scripts.Close)
	r.opts.Clients = clients.New(clients.Options{Store: scripts, Clock: func() time.Time { return time.UnixMilli(r.now.Load()) }})
	r.opts.Penalties = penalty.New(r.opts.Limiter, r.opts.Clients, nil)
	testenv.Must(t, r.opts.Clients.Sync(t.Context()))
	return r
}

// change checks and applies a part such as "attribute plan pro" or "ban". A duration of 0 never ends.
func (r *rig) change(client, part string, duration time.Duration) error {
	checker := clients.NewChecker(r.Tree())
	key, value, _ := strings.Cut(client, "=")
	resolved, err := checker.Client("d", key, value)
	if err != nil {
		return err
	}
	words := strings.Fields(part)
	change := clients.Change{Client: resolved, Part: clients.Part{Kind: clients.Kind(words[0])}}
	if len(words) == 3 {
		change.Part.Name = words[1]
	}
	if len(words) > 1 {
		change.Part.Value = words[len(words)-1]
	}
	if duration > 0 {
		change.Part.Expires = r.opts.Clients.Now().Add(duration)
	}
	if err := checker.Check(change); err != nil {
		return err
	}
	return r.opts.Clients.Apply(r.Context(), []clients.Change{change})
}

func (r *rig) set(client, part string, duration time.Duration) {
	r.Helper()
	testenv.Must(r, r.change(client, part, duration))
}

// The rig starts one second before February.
func TestPlansOverridesAndAnchorsKeepTheUsage(t *testing.T) {
	r := newRecordsRig(t, Options{}, planLimits)
	r.pass(time.Second)
	request := factsOf("claim.org header.x-device", "GET /v1/a", "claim.org=acme")
	if got := r.repeat(1, request) + r.repeat(3, desc("tenant=acme")); got != 2 {
		t.Fatalf("the free plan admitted %d, want 2", got)
	}
	r.set("tenant=acme", "attribute plan pro", 0)
	r.want("admitted: ok 2/5 2419200s", request)
	r.set("tenant=acme", "limit monthly 7", time.Hour)
	r.want("admitted: ok 3/7 2419200s", desc("tenant=acme"))
	r.want("admitted: ok 1/2 2419200s", desc("tenant=other"))

	usage, err := r.Usage(r.Context(), clients.Client{Domain: "d", Key: "tenant", Value: "acme"})
	if err != nil || len(usage) != 1 || usage[0].Limits[1] != (Counter{Name: "monthly", Limit: "7 per month (fixed)", Used: 4, Remaining: 3, ResetSeconds: 2419200}) {
		t.Errorf("the usage is %+v (%v)", usage, err)
	}
	explanation, err := r.ExplainCall("d", desc("tenant=acme").Entries)
	if err != nil || explanation.Descriptors[0].Rule.Limit != "100 per second, 7 per month (fixed)" || len(explanation.Records) != 1 {
		t.Errorf("the explanation is %+v (%v)", explanation, err)
	}
	r.pass(time.Hour)
	r.want("admitted: ok 0/5 2415600s", request)

	r.set("tenant=acme", "anchor 2027-01-17T00:00:00+09:00", 0)
	if !r.ask(request).OverLimit {
		t.Error("the anchor has reset the usage")
	}
	r.set("tenant=new", "anchor 2027-01-17T00:00:00+09:00", 0)
	r.want(fmt.Sprintf("admitted: ok 1/2 %ds", (15*24+14)*3600), desc("tenant=new"))
}

func TestRulesBeforeAndAfterAKeyFromARecordBothApply(t *testing.T) {
	r := newRecordsRig(t, Options{}, `
keys: {plan: {from: record}}
descriptors:
  - key: tenant
    rate_limit: 3/minute
    descriptors:
      - {key: plan, value: small, rate_limit: 1/minute, descriptors: [{key: action, rate_limit: 2/minute}]}
      - {key: plan, exempt: true}
`)
	r.set("tenant=a", "attribute plan small", 0)
	for text, want := range map[string]int{"tenant=a": 1, "tenant=a action=x": 2, "tenant=b": 3} {
		if got := r.repeat(5, desc(text)); got != want {
			t.Errorf("%s: %d were admitted, want %d", text, got, want)
		}
	}
	if counters, err := r.Reset(r.Context(), "d", desc("tenant=a").Entries); err != nil || len(counters.More) != 1 || r.repeat(5, desc("tenant=a")) != 1 {
		t.Errorf("the reset gave %+v (%v)", counters, err)
	}
}

func TestBansAndExemptions(t *testing.T) {
	r := newRecordsRig(t, Options{}, planLimits)
	const inputs = "claim.org header.x-device"
	from := func(address string) Descriptor { return factsOf(inputs, "GET /no-rule", "remote_address="+address) }
	r.set("remote_address=192.0.2.77/24", "ban", time.Hour)
	r.set("remote_address=192.0.2.5", "ban", 2*time.Hour)
	r.set("remote_address=192.0.2.6", "exempt", 0)
	r.set("remote_address=2001:db8::1", "ban", 0)
	r.set("account=A@example.com", "ban", 0)
	r.set("device=stolen", "ban", 0)

	if answer := r.want("denied: over; Retry-After 3600", from("192.0.2.1")); answer.DeniedBy != "ban" {
		t.Errorf("denied by %q", answer.DeniedBy)
	}
	r.want("denied: over; Retry-After 7200", from("64:ff9b::192.0.2.5"))
	r.want("denied: over", from("2001:db8::2"))
	r.want("denied: none, over", desc("user=u"), desc("nothing=x account=a@example.com"))
	r.want("admitted: ok 0/1 60s", desc("user=u"))
	r.want("denied: over", factsOf(inputs, "GET /", "remote_address=198.51.100.1 header.x-device=stolen"))
	r.want("denied: over", factsOf(inputs, "GET /", "remote_address=198.51.100.1 header.x-device=a headers.x-device=a,stolen"))
	for _, address := range []string{"192.0.2.6", "192.0.2.99", "192.0.3.1", "2001:db8:0:1::1"} {
		r.want("admitted: none", from(address))
	}
	if got := r.repeat(3, factsOf(inputs, "POST /login", "remote_address=192.0.2.6")); got != 3 {
		t.Errorf("an exempt client had %d logins, want 3", got)
	}
	r.want("denied: over", factsOf(inputs, "GET /a/../b", "remote_address=192.0.2.6"))
	r.pass(time.Hour)
	r.want("admitted: none", from("192.0.2.1"))
	for record := range r.opts.Clients.All() {
		if strings.Contains(record.Value, "@") {
			t.Errorf("%s is stored as it is", record.Value)
		}
	}

	shadow := newRecordsRig(t, Options{ShadowMode: true}, planLimits)
	shadow.set("user=u", "ban", 0)
	if answer := shadow.want("admitted: none", desc("user=u")); answer.ShadowDeniedBy != "ban" {
		t.Errorf("shadow_denied_by is %q", answer.ShadowDeniedBy)
	}
}

func TestOnlyABanInForceRefusesUnreadableValues(t *testing.T) {
	r := newRecordsRig(t, Options{}, planLimits)
	twoDevices := factsOf("claim.org header.x-device", "GET /", "remote_address=198.51.100.1 header.x-device=a headers.x-device=a,b")
	r.set("device=first", "ban", 0)
	r.set("device=second", "ban", time.Minute)
	r.pass(time.Minute)
	r.want("denied: over", twoDevices)
	r.set("device=first", "ban", time.Second)
	r.want("denied: over", twoDevices)
	r.pass(time.Second)
	r.want("admitted: none", twoDevices)
}

func TestBansKeepRefundsAndSpentCostsEarnNone(t *testing.T) {
	r := newRecordsRig(t, Options{}, planLimits)
	spent := desc("user=u")
	spent.HasHits = true
	spent.Hits = 5
	r.repeat(3, spent)
	r.opts.Penalties.Flush(r.Context())
	r.wantMetrics("rls_penalties_total 0")

	refund := spent
	refund.Refund = true
	refund.Hits = 15
	r.set("user=u", "ban", time.Second)
	r.want("denied: over; Retry-After 1", refund)
	r.pass(time.Second)
	r.want("admitted: ok 0/1 60s", desc("user=u"))
}

func TestTheNameOfAPathIsItsOwnName(t *testing.T) {
	pathType := descriptors.KeyType{Kind: descriptors.Path}
	for _, value := range []string{"/A/../b", "/a%3Fb", "/x%2541", "/a%3Bb", "/a%5Cb"} {
		name, err := pathType.ParseClient(value)
		testenv.Must(t, err)
		if again, _ := pathType.ParseClient(name); again != name {
			t.Errorf("%s is kept as %s, and would be imported as %s", value, name, again)
		}
	}
}

func TestPenalty(t *testing.T) {
	r := newRecordsRig(t, Options{}, planLimits)
	login := desc("route=login remote_address=2001:db8::1")
	try := func(times int, d Descriptor) {
		r.repeat(times, d)
		r.opts.Penalties.Flush(r.Context())
	}
	try(3, login)
	r.pass(time.Minute) // The two denials have left the window.
	try(3, login)
	r.want("admitted: none", desc("remote_address=2001:db8::2"))
	try(1, login)
	r.want("denied: over; Retry-After 300", desc("remote_address=2001:db8::2"))

	r.pass(4 * time.Minute)
	try(50, login)
	r.want("denied: over; Retry-After 60", login)
	r.pass(time.Minute)
	try(20, login) // Most of these come from the denial cache.
	r.want("denied: over; Retry-After 3600", login)
	r.wantMetrics("rls_penalties_total 2")

	for _, text := range []string{
		"route=login remote_address=10.0.0.1", "route=login remote_address=127.0.0.1", "route=login remote_address=100.64.0.1",
		"route=login remote_address=unknown", "user=none", "user=unreadable", "user=", "trial=t", "user=10.0.0.1", "user=10.0.0.0/24",
	} {
		try(9, desc(text))
	}
	r.wantMetrics("rls_penalties_total 2")
	try(2, desc("user=\xff\x00"))
	if answer := r.ask(desc("user=\xff\x00")); answer.DeniedBy != "ban" {
		t.Errorf("a client with odd bytes is denied by %q", answer.DeniedBy)
	}

	shadow := newRecordsRig(t, Options{ShadowMode: true}, planLimits)
	shadow.repeat(9, login)
	shadow.opts.Penalties.Flush(r.Context())
	shadow.wantMetrics("rls_penalties_total 0")
}

func TestMistakesInChangesAreRefused(t *testing.T) {
	r := newRecordsRig(t, Options{}, planLimits)
	for _, c := range [][3]string{
		{"tennant=a", "ban", "did you mean tenant?"},
		{"plan=pro", "ban", "names no client"},
		{"tenant=" + descriptors.NoneValue, "ban", "stands for many clients"},
		{"remote_address=192.0.2.0/33", "ban", "not an IP address or a CIDR range"},
		{"remote_address=203.0.113.7/2", "ban", "write 192.0.0.0/2"},
		{"tenant=a", "attribute plam pro", "did you mean plan?"},
		{"tenant=a", "attribute plan proo", "did you mean pro?"},
		{"user=a", "attribute plan pro", "none for this key"},
		{"tenant=a", "limit montly 5", "did you mean monthly?"},
		{"tenant=a", "limit tenant,plan=pro 5", "no limit for the key"},
		{"tenant=a", "limit monthly -5", "whole number"},
		{"tenant=a", "anchor 2027-01-17", "with its offset"},
		{"user=a", "anchor 2027-01-17T00:00:00Z", "algorithm: fixed"},
	} {
		if err := r.change(c[0], c[1], 0); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s %s: got %v, want an error with %q", c[0], c[1], err, c[2])
		}
	}
	r.set("remote_address=192.0.2.0/24", "limit route=login,remote_address 3", 0)
	r.want("admitted: ok 2/3 60s", desc("route=login remote_address=192.0.2.1"))
}
