package service

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rls/internal/descriptors"
)

// factsOf returns the descriptor that Envoy sends for a request from 192.0.2.1. more has further entries.
func factsOf(inputs, line, more string) Descriptor {
	method, path, _ := strings.Cut(line, " ")
	d := desc("rls_request=x method=" + method + " host=h path=" + path + " " + more + " remote_address=192.0.2.1")
	d.Entries[0].Value = "address " + inputs
	return d
}

const routedLimits = `
keys:
  account: {type: email, from: body.email}
  key: {type: secret, from: header.x-key}
  session: {from: cookie.s}
  user: {from: claim.sub}
descriptors:
  - key: route
    value: login
    requests: [POST /login, {match: PUT /login, release: false}]
    release_on: [4xx]
    descriptors:
      - {key: remote_address, rate_limit: 5/minute}
      - {key: account, rate_limit: 2/minute}
  - {key: key, requests: [/key], rate_limit: 2/minute}
  - {key: session, requests: [/session], rate_limit: 2/minute}
  - {key: user, requests: [/user], rate_limit: 1/minute}
`

func (r *rig) login(method, fields string) Descriptor {
	return factsOf("body", method+" /login", "body="+r.Tree().Domain("d").Version+fields)
}

func TestRequestsShareCountersWithHandWrittenDescriptors(t *testing.T) {
	r := newRig(t, Options{}, routedLimits)
	r.want("admitted: ok 1/2 60s", desc("route=login account=a@example.com"))
	if answer := r.want("admitted: ok 0/2 60s", r.login("POST", "&email=A%40example.com")); answer.ReleaseToken == "" {
		t.Error("there is no release token")
	}
	answer := r.want("denied: over 0/2 60s; Retry-After 60", r.login("POST", "&email=a%40example.com"))
	if answer.DeniedBy != "route=login,account" {
		t.Errorf("denied by %q", answer.DeniedBy)
	}
	r.want("admitted: ok 3/5 60s", desc("route=login remote_address=192.0.2.1"))
	if answer := r.want("admitted: ok 1/2 60s", r.login("PUT", "&email=b")); answer.ReleaseToken != "" {
		t.Error("a request with release: false got a release token")
	}
	r.want("admitted: none", factsOf("", "GET /elsewhere", ""))
	r.wantMetrics(`rls_unmatched_descriptors_total{domain="d"} 0`)
}

func TestRepeatedValuesFromEnvoy(t *testing.T) {
	r := newRig(t, Options{}, routedLimits)
	const inputs = "header.x-key header.cookie claim.sub"
	r.want("admitted: ok 1/2 60s", factsOf(inputs, "GET /key", "header.x-key=a,b headers.x-key=a,b"))
	r.want("admitted: ok 0/2 60s", factsOf(inputs, "GET /key", "header.x-key=a,b headers.x-key=a,b,a,b"))
	r.want("admitted: ok 1/2 60s", factsOf(inputs, "GET /session", "header.cookie=x=1 headers.cookie=x=1,s=2"))
	for path, entries := range map[string][]string{
		"/key":     {"header.x-key=a headers.x-key=a,b", "header.x-key= headers.x-key=,b", "header.x-key=a headers.x-key=a,"},
		"/session": {"header.cookie=s=1 headers.cookie=s=1,s=2"},
		"/user":    {"claim.sub=u several_tokens=true"},
	} {
		for _, more := range entries {
			if answer := r.want("denied: over", factsOf(inputs, "GET "+path, more)); !strings.HasSuffix(answer.DeniedBy, "=unreadable") {
				t.Errorf("%s is denied by %q", more, answer.DeniedBy)
			}
		}
	}
	r.want("denied: over", factsOf(inputs, "GET /a/../b", ""))
	r.wantMetrics(`rls_refused_requests_total{domain="d",reason="unreadable"} 5`, `rls_refused_requests_total{domain="d",reason="dot_segment"} 1`)

	shadow := newRig(t, Options{ShadowMode: true}, routedLimits)
	if answer := shadow.want("admitted: none", factsOf(inputs, "GET /a/../b", "")); answer.ShadowDeniedBy != "dot_segment" {
		t.Errorf("shadow_denied_by is %q", answer.ShadowDeniedBy)
	}
}

func TestClientsWithoutAValueAreCountedByAddress(t *testing.T) {
	r := newRig(t, Options{}, routedLimits)
	first := factsOf("claim.sub", "GET /user", "")
	second := factsOf("claim.sub", "GET /user", "remote_address=192.0.2.2")
	if r.repeat(3, first) != 1 || r.repeat(3, second) != 1 {
		t.Fatal("each address should have had its own allowance of 1")
	}
	if _, err := r.Reset(r.Context(), "d", desc("user=none rls_address=192.0.2.1").Entries); err != nil {
		t.Fatal(err)
	}
	if r.repeat(1, first) != 1 || r.repeat(1, second) != 0 {
		t.Error("the reset should have freed only the first address")
	}
}

func TestSourcesThatEnvoyDoesNotSend(t *testing.T) {
	r := newRig(t, Options{}, routedLimits)
	for range 3 {
		r.want("admitted: none", factsOf("", "GET /key", ""))
	}
	r.want("admitted: ok 4/5 60s", factsOf("", "POST /login", ""))
	r.wantMetrics(`rls_skipped_rules_total{domain="d",source="header.x-key"} 3`, `rls_skipped_rules_total{domain="d",source="body.email"} 1`)
	if got := strings.Count(r.log.String(), "source=header.x-key"); got != 1 {
		t.Errorf("the log has %d warnings, want 1:\n%s", got, &r.log)
	}

	// A field that the reader did not look for is unreadable, unless the reader had other limits.
	r.want("denied: over", factsOf("body", "POST /login", ""))
	r.want("denied: over", r.login("POST", "&phone=1"))
	r.want("admitted: ok 3/5 60s", factsOf("body", "POST /login", "body=0123"))
}

func TestFactsThatNoRouteCanUseAreLogged(t *testing.T) {
	for domain, want := range map[string]string{"d": "no node of the domain has requests", "other": "no limit file has the domain"} {
		r := newRig(t, Options{}, "descriptors: [{key: remote_address, rate_limit: 1/minute}]")
		err := r.Decide(r.Context(), &Request{Domain: domain, Descriptors: []Descriptor{factsOf("", "GET /", "")}}, new(Answer))
		if err != nil || !strings.Contains(r.log.String(), want) {
			t.Errorf("%s: the error is %v, and the log has: %s", domain, err, &r.log)
		}
	}
}

func TestFactsAreNeverShownOrEchoed(t *testing.T) {
	r := newRig(t, Options{DynamicMetadata: true}, routedLimits+"  - {key: key, value: sk_gold, requests: [/key], rate_limit: 0/day}\n")
	request := factsOf("header.x-key", "GET /key", "header.x-key=sk_gold")
	answer := r.ask(request)
	if err := r.Decide(r.Context(), &Request{Domain: "unknown", Descriptors: []Descriptor{request}}, new(Answer)); err != nil {
		t.Fatal(err)
	}
	activity := &r.opts.Metrics.Activity
	shown := fmt.Sprint(answer.DeniedBy, answer.Metadata, r.metrics(), activity.RecentUnmatched(9), activity.MostDenied(9))
	if !answer.OverLimit || strings.Contains(shown, "sk_gold") {
		t.Errorf("denied: %t; shown: %s", answer.OverLimit, shown)
	}
}

func TestShadowLimitBesideAnEnforcedOne(t *testing.T) {
	r := newRig(t, Options{}, "descriptors: [{key: k, rate_limits: [{rate: 1/minute, shadow: true, name: trial}, 3/minute]}]")
	for i, want := range []string{"", "trial", "trial"} {
		answer := r.ask(desc("k=a"))
		if answer.OverLimit || answer.ShadowDeniedBy != want || answer.Statuses[0].Remaining != uint64(2-i) {
			t.Errorf("call %d: %s, and shadow_denied_by is %q", i+1, brief(answer), answer.ShadowDeniedBy)
		}
	}
	r.wantMetrics(
		`ratelimit_service_rate_limit_total_hits{domain="d",key1="k"} 3`, `ratelimit_service_rate_limit_over_limit{domain="d",key1="k"} 0`,
		`ratelimit_service_rate_limit_shadow_mode{domain="d",key1="k"} 2`, `rls_rule_limit{domain="d",rule="k",window_seconds="60"} 3`,
	)
	r.want("denied: over 0/3 60s; Retry-After 60", desc("k=a"))
	counters, err := r.Inspect(r.Context(), "d", []descriptors.Entry{{Key: "k", Value: "a"}})
	if err != nil || counters.Limits[0].Used != 1 || counters.Limits[1].Used != 3 {
		t.Errorf("the counters are %+v (%v), want 1 and 3 used", counters.Limits, err)
	}
}

// The rig starts at 23:59:59 UTC on 31 January, which is 08:59:59 on 1 February in Tokyo.
func TestAlgorithmOfOneLimitAndItsTimeZone(t *testing.T) {
	const limits = "descriptors: [{key: k, rate_limits: [2/second, {rate: 3/day, algorithm: fixed}]}]\n"
	r := newRig(t, Options{}, limits+"timezone: Asia/Tokyo")
	r.want("admitted: ok 1/2 1s", desc("k=a"))
	r.pass(time.Second)
	r.want("admitted: ok 1/2 1s", desc("k=a"))

	// The two hits keep their expiry at midnight in Tokyo. The third expires at midnight in New York, 10 hours earlier.
	r.load(limits + "timezone: America/New_York")
	r.pass(time.Hour)
	r.want("admitted: ok 0/3 14400s", desc("k=a"))
	r.pass(4 * time.Hour)
	r.want("admitted: ok 0/3 36000s", desc("k=a"))
}
