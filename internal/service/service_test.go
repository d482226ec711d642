package service

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"rls/internal/descriptors"
	"rls/internal/limiter"
	"rls/internal/limiter/script"
	"rls/internal/store/redis"
	"rls/internal/testenv"
)

const basic = `
descriptors:
  - {key: group, rate_limit: {unit: minute, requests_per_unit: 10, name: shared}}
  - {key: route, rate_limit: {unit: minute, requests_per_unit: 3}}
  - {key: vip, rate_limit: {unit: minute, requests_per_unit: 100, replaces: [name: shared]}}
  - {key: trial, shadow_mode: true, response_headers: true, rate_limit: {unit: minute, requests_per_unit: 5, replaces: [name: shared]}}
  - {key: tokens, rate_limit: {unit: hour, requests_per_unit: 1000}}
  - {key: credits, cost: prepaid, rate_limit: {unit: hour, requests_per_unit: 1000}}
  - {key: free, rate_limit: {unlimited: true}}
  - {key: remote_address, value: 192.0.2.0/24, exempt: true}
  - {key: a, descriptors: [{key: b, descriptors: [{key: c, rate_limit: {unit: minute, requests_per_unit: 1}}]}]}
`

func TestTurnOfTheMinute(t *testing.T) {
	r := newRig(t, Options{}, basic)
	r.repeat(10, desc("group=g"))
	r.pass(1500 * time.Millisecond)
	r.want("denied: over 0/10 59s; Retry-After 59", desc("group=g"))
	r.pass(59 * time.Second)
	r.want("admitted: ok 9/10 60s", desc("group=g"))
}

func TestDeniedCallLeavesTheGroupUntouched(t *testing.T) {
	r := newRig(t, Options{}, basic)
	if n := r.repeat(4, desc("group=g"), desc("route=r")); n != 3 {
		t.Fatalf("%d passed", n)
	}
	if by := r.want("denied: ok 7/10 60s, over 0/3 60s; Retry-After 60", desc("group=g"), desc("route=r")).DeniedBy; by != "route" {
		t.Errorf("denied by %q", by)
	}
}

func TestOverrides(t *testing.T) {
	r := newRig(t, Options{}, basic)
	r.want("admitted: ok 2/3 60s", desc("route=r").limitedTo(50, 0))
	r.want("admitted: ok 1/3 60s", desc("route=r").limitedTo(50, 99))
	r.want("admitted: ok 47/50 60s", desc("route=r").limitedTo(50, descriptors.Minute))
	r.want("admitted: ok 0/1 3600s", desc("unlisted=x").limitedTo(1, descriptors.Hour))
	r.want("denied: over 0/0 1s; RateLimit-Limit 0; RateLimit-Remaining 0; RateLimit-Reset 1", desc("trial=t").limitedTo(0, descriptors.Second))
	r.wantMetrics(`ratelimit_service_rate_limit_total_hits{domain="d",key1="unlisted"} 1`)
}

func TestShadowRule(t *testing.T) {
	r := newRig(t, Options{}, basic)
	if n := r.repeat(19, desc("trial=t")); n != 19 {
		t.Fatalf("%d passed", n)
	}
	if a := r.want("admitted: ok 0/5 60s, ok 9/10 60s", desc("trial=t"), desc("group=g")); a.ShadowDeniedBy != "trial" || a.DeniedBy != "" {
		t.Errorf("got %+v", a)
	}
	r.wantMetrics(
		`ratelimit_service_rate_limit_shadow_mode{domain="d",key1="trial"} 15`, `ratelimit_service_rate_limit_over_limit{domain="d",key1="trial"} 15`,
		`ratelimit_service_rate_limit_within_limit{domain="d",key1="trial"} 5`, `ratelimit_service_rate_limit_near_limit{domain="d",key1="trial"} 1`,
		`ratelimit_service_rate_limit_total_hits{domain="d",key1="trial"} 20`, `rls_rule_limit{domain="d",rule="trial",window_seconds="60"} 5`,
	)
}

func TestCosts(t *testing.T) {
	r := newRig(t, Options{}, basic)
	r.want("admitted: ok 1000/1000 0s", desc("tokens=u").costing(0))
	r.want("denied: over 0/1000 3600s", desc("tokens=u").costing(1200))
	r.want("denied: over 0/1000 1s; Retry-After 1", desc("tokens=u").costing(0)) // the calendar hour ends then
	r.want("denied: over 0/1000 3600s", desc("credits=u").costing(1200))
	r.want("admitted: ok 400/1000 3600s", desc("credits=u").costing(600))
	r.want("admitted: ok 0/1000 1s, ok 403/1000 3600s", desc("tokens=u").refunding(3), desc("credits=u").refunding(3))
	r.want("admitted: ok 1000/1000 0s, ok 1000/1000 0s", desc("tokens=u").refunding(5000), desc("credits=u").refunding(math.MaxUint64))

	var answer Answer // the request's own cost is never taken as spent
	testenv.Must(t, r.Decide(t.Context(), &Request{Domain: "d", Hits: 4, Descriptors: []Descriptor{desc("route=r"), desc("tokens=u")}}, &answer))
	if got := brief(&answer); got != "denied: over 0/3 60s, ok 1000/1000 0s" {
		t.Error(got)
	}
}

func TestCalendarCostEndsWithTheWindow(t *testing.T) {
	r := newRig(t, Options{}, "descriptors: [{key: tokens, cost: calendar, rate_limit: {unit: month, requests_per_unit: 1000}}]")
	r.want("admitted: ok 1000/1000 1s", desc("tokens=u").costing(0))
	r.want("admitted: ok 400/1000 1s", desc("tokens=u").costing(600))
	r.want("denied: over 0/1000 1s; Retry-After 1", desc("tokens=u").costing(600))
	r.pass(time.Second)
	r.want("admitted: ok 400/1000 2419200s", desc("tokens=u").costing(600))
}

// Envoy's own headers describe the status with the least remaining.
func TestStatusThatIsOverHasNothingRemaining(t *testing.T) {
	r := newRig(t, Options{}, basic)
	r.ask(desc("group=g"), desc("credits=u").costing(600))
	r.want("denied: ok 9/10 60s, over 0/1000 3600s; Retry-After 3600", desc("group=g"), desc("credits=u").costing(600))
}

func TestCostWithItsRefundHasATrueWait(t *testing.T) {
	r := newRig(t, Options{}, basic)
	r.repeat(3, desc("route=r"))
	r.want("denied: ok 1000/1000 0s, ok 1000/1000 0s, over 0/3 60s; Retry-After 60",
		desc("tokens=u").costing(1200), desc("tokens=u").refunding(1200), desc("route=r"))
}

func TestOverrideDoesNotRefillABucket(t *testing.T) {
	r := newRig(t, Options{}, "algorithm: token_bucket\ndescriptors: [{key: k, rate_limit: {unit: hour, requests_per_unit: 2}}]")
	for _, client := range []Descriptor{desc("k=v"), desc("unlisted=v").limitedTo(2, descriptors.Hour)} {
		r.repeat(2, client)
		r.pass(time.Second)
		if r.ask(client.limitedTo(4_000_000_000, descriptors.Hour)).OverLimit {
			t.Error("the call with the large limit was denied")
		}
		r.want("denied: over 0/2 3599s; Retry-After 3599", client)
	}
}

func TestUndeliveredTokenGivesBackOnlyRequestsInFlight(t *testing.T) {
	r := newRig(t, Options{}, `
descriptors:
  - {key: mails, release_on: [4xx], rate_limit: {unit: hour, requests_per_unit: 9}}
  - {key: in_flight, release_on: [any], rate_limit: {unit: hour, requests_per_unit: 9}}`)
	answer := r.ask(desc("mails=u"), desc("in_flight=u"))
	if !answer.HoldsSlot || r.ask(desc("mails=other")).HoldsSlot {
		t.Error("only the answer with a request in flight should hold a slot")
	}
	r.Undelivered(answer.ReleaseToken)
	r.want("admitted: ok 8/9 3600s, ok 9/9 0s", desc("mails=u").costing(0), desc("in_flight=u").costing(0))
}

func TestLimitFilesAllowWhatTheScriptCanCount(t *testing.T) {
	if descriptors.MaxCount != script.MaxCount {
		t.Errorf("a limit may be %d, and the script counts to %d", descriptors.MaxCount, script.MaxCount)
	}
}

func TestUnmatchedUnlimitedReplacedAndExempt(t *testing.T) {
	r := newRig(t, Options{}, basic)
	if a := r.want("admitted: none, none, none, ok 0/1 60s", desc("a=1 b=2"), desc(""), desc("free=x"), desc("a=1 b=2 c=3")); a.Statuses[2].Remaining != math.MaxUint32 {
		t.Errorf("unlimited has %d remaining", a.Statuses[2].Remaining)
	}
	r.want("admitted: none, ok 99/100 60s", desc("group=g"), desc("vip=v"))
	r.want("admitted: none, none, none", desc("group=g"), desc("remote_address=192.0.2.9"), desc("a=1 b=2 c=3"))
	r.want("admitted: ok 9/10 60s", desc("group=g"))
	testenv.Must(t, r.Decide(t.Context(), &Request{Domain: "other", Descriptors: []Descriptor{desc("group=g")}}, new(Answer)))
	r.wantMetrics(`rls_unmatched_descriptors_total{domain="d"} 2`, `rls_exempt_total{domain="d",rule="remote_address_192_0_2_0/24"} 1`,
		`ratelimit_service_rate_limit_other_domain_not_found 1`, `rls_unknown_domain_descriptors_total 1`)
}

func TestHeadersAndDenyResponse(t *testing.T) {
	r := newRig(t, Options{}, `
response_headers: true
deny_response: {headers: {X-Wait: "${retry_after}"}, body: "${limit} a time; wait ${retry_after}"}
descriptors:
  - key: ip
    rate_limits: [{unit: second, requests_per_unit: 2}, {unit: hour, requests_per_unit: 4, name: hourly}]
  - {key: hidden, response_headers: false, rate_limit: {unit: day, requests_per_unit: 1}}`)
	r.want("admitted: ok 1/2 1s, ok 0/1 86400s; RateLimit-Limit 2; RateLimit-Remaining 1; RateLimit-Reset 1", desc("ip=a"), desc("hidden=h"))
	r.repeat(5, desc("ip=a"))
	r.pass(time.Second)
	r.repeat(2, desc("ip=a"))
	a := r.want("denied: over 0/4 3599s; RateLimit-Limit 4; RateLimit-Remaining 0; RateLimit-Reset 3599; Retry-After 3599; x-wait 3599", desc("ip=a"))
	if a.Body != "4 a time; wait 3599" || a.DeniedBy != "hourly" {
		t.Errorf("got %+v", a)
	}
}

func TestAlgorithmsAndReloads(t *testing.T) {
	const limits = `
descriptors:
  - {key: month, algorithm: fixed, rate_limit: {unit: month, requests_per_unit: 30000000000}}
  - {key: bucket, algorithm: token_bucket, rate_limit: {unit: minute, requests_per_unit: 6, burst: 2}}
  - {key: raised, rate_limit: {unit: minute, requests_per_unit: 5}}`
	r := newRig(t, Options{}, limits)
	r.want("admitted: ok 1/30000000000 1s", desc("month=m").costing(29_999_999_999))
	r.repeat(2, desc("month=m"), desc("bucket=b"))
	r.want("denied: over 0/30000000000 1s; Retry-After 1", desc("month=m"))
	r.pass(time.Second)
	r.want("admitted: ok 29999999999/30000000000 2419200s, ok 0/6 9s", desc("month=m"), desc("bucket=b"))

	r.repeat(20, desc("raised=r"))
	r.load(strings.Replace(limits, "minute, requests_per_unit: 5", "second, unit_multiplier: 60, requests_per_unit: 8", 1))
	if n := r.repeat(20, desc("raised=r")); n != 3 {
		t.Errorf("raising 5 to 8 left %d", n)
	}
	r.wantMetrics(`ratelimit_service_rate_limit_total_hits{domain="d",key1="raised"} 40`)
}

func TestQuotaAndShadowModes(t *testing.T) {
	r := newRig(t, Options{QuotaMode: true}, basic)
	if n := r.repeat(12, desc("group=g"), desc("route=r"), desc("free=x")); n != 10 {
		t.Errorf("%d passed", n)
	}
	r.want("admitted: over 0/3 60s, none", desc("route=r"), desc("unlisted=x"))

	r = newRig(t, Options{ShadowMode: true}, basic)
	r.repeat(3, desc("route=r"))
	if a := r.want("admitted: over 0/3 60s", desc("route=r")); a.ShadowDeniedBy != "route" || a.DeniedBy != "" {
		t.Errorf("got %+v", a)
	}
	r.wantMetrics("ratelimit_service_global_shadow_mode 1")
}

func TestRelease(t *testing.T) {
	r := newRig(t, Options{}, `
descriptors:
  - {key: failures, release_on: [2xx], rate_limit: {unit: hour, requests_per_unit: 9}}
  - {key: in_flight, release_on: [any], rate_limit: {unit: minute, requests_per_unit: 1}}`)
	for _, c := range []struct{ ending, want string }{
		{"status=200 details=via_upstream", "9/9 0s"}, {"status=204", "9/9 0s"}, {"status=401", "8/9 3600s"},
		{"status=200 details=downstream_remote_disconnect", "7/9 3600s"}, {"", "6/9 3600s"},
	} {
		token := r.ask(desc("failures=u"), desc("in_flight=u")).ReleaseToken
		r.repeat(10, desc("in_flight=u"))
		r.want("admitted: none", desc("release_token="+token+" "+c.ending))
		r.want("admitted: none, ok "+c.want+", ok 1/1 0s", desc("release_token="+token+" status=200"), desc("failures=u").costing(0), desc("in_flight=u").costing(0))
	}
	r.wantMetrics("rls_released_total 7", `rls_unmatched_descriptors_total{domain="d"} 0`)
}

func TestOnStoreError(t *testing.T) {
	nobody := redis.Open(&redis.Config{Addrs: []string{testenv.FreeAddr(t)}}, redis.Options{})
	r := newRig(t, Options{Limiter: limiter.New(limiter.Options{Store: nobody})}, `
x-limit: &l {unit: day, requests_per_unit: 1}
descriptors:
  - {key: error, rate_limit: *l}
  - {key: allow, on_store_error: allow, rate_limit: *l}
  - {key: deny, on_store_error: deny, rate_limit: *l}
  - {key: trial, on_store_error: deny, shadow_mode: true, rate_limit: *l}
  - {key: blocked, on_store_error: allow, response_headers: true, rate_limit: {unit: day, requests_per_unit: 0}}`)
	r.want("denied: none, over 0/0 86400s; RateLimit-Limit 0; RateLimit-Remaining 0; RateLimit-Reset 86400", desc("error=x"), desc("blocked=x"))
	r.want("admitted: none, none, none", desc("allow=x"), desc("trial=x"), desc("unlisted=x"))
	r.want("denied: none, none, over; Retry-After 1", desc("allow=x"), desc("error=x"), desc("deny=x"))
	for _, descs := range [][]Descriptor{{desc("allow=x"), desc("error=x")}, {desc("deny=x").refunding(1)}, {desc("release_token=t")}} {
		if err := r.Decide(t.Context(), &Request{Domain: "d", Descriptors: descs}, new(Answer)); err == nil || errors.Is(err, ErrBadRequest) {
			t.Errorf("%v: got the error %v", descs, err)
		}
	}
	r.wantMetrics(`ratelimit_service_should_rate_limit_error{err_type="redis_error"} 5`, `rls_undecided_calls_total{reason="store_error"} 5`,
		"rls_backlog_updates 2", "rls_store_up 0", `rls_store_info{mode="unknown"} 1`)
}

func TestBadRequests(t *testing.T) {
	r := newRig(t, Options{}, basic)
	for _, req := range []Request{{Descriptors: make([]Descriptor, 1)}, {Domain: "d"}, {Domain: "d", Descriptors: make([]Descriptor, MaxDescriptors+1)}} {
		if err := r.Decide(t.Context(), &req, new(Answer)); !errors.Is(err, ErrBadRequest) {
			t.Errorf("got the error %v", err)
		}
	}
}

func TestDynamicMetadata(t *testing.T) {
	r := newRig(t, Options{DynamicMetadata: true}, `
descriptors:
  - {key: a, metadata: {m: {x: 1, y: [true]}, first: a}, rate_limit: {unit: day, requests_per_unit: 1}}
  - {key: b, metadata: {m: {x: 2, z: ~}, first: b}, rate_limit: {unit: day, requests_per_unit: 1}}
  - {key: over, metadata: {never: 1}, rate_limit: {unit: day, requests_per_unit: 0}}`)
	text, err := protojson.Marshal(r.ask(desc("a=\xff"), desc("b=2").costing(1), desc("over=3")).Metadata)
	const want = `{"descriptors":[{"entries":["a=` + "\uFFFD" + `"]},{"entries":["b=2"],"hitsAddend":1},{"entries":["over=3"]}],` +
		`"domain":"d","metadata":{"first":"a","m":{"x":1,"y":[true],"z":null}}}`
	if got := strings.ReplaceAll(string(text), " ", ""); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestProxyWarningComesOnceAndNamesNoAddress(t *testing.T) {
	for address, want := range map[string]int{
		"192.0.2.1": 0, "2001:db8::1": 0, "unknown": 0,
		"10.1.2.3": 1, "127.0.0.1": 1, "::1": 1, "100.64.0.1": 1, "169.254.1.1": 1, "fd00::1": 1, "192.0.2.1,192.0.2.2": 1,
	} {
		r := newRig(t, Options{}, "descriptors: [{key: remote_address, rate_limit: {unit: day, requests_per_unit: 9}}]")
		r.repeat(3, desc("remote_address="+address))
		log := r.log.String()
		if strings.Count(log, "xff_num_trusted_hops") != want || strings.Contains(log, address) {
			t.Errorf("%s: want %d warnings with no address, but the log is %q", address, want, log)
		}
	}
}

func TestRetryAfterCanBeLeftOut(t *testing.T) {
	r := newRig(t, Options{}, `
retry_after: false
x-limit: &l {unit: minute, requests_per_unit: 1}
descriptors:
  - {key: quiet, deny_response: {headers: {x-wait: "${retry_after}"}}, rate_limit: *l}
  - {key: usual, retry_after: true, rate_limit: *l}`)
	r.ask(desc("quiet=a"), desc("usual=a"))
	r.want("denied: over 0/1 60s; x-wait 60", desc("quiet=a"))
	r.want("denied: over 0/1 60s; Retry-After 60", desc("usual=a"))
}

func TestOwnLimitPutsValuesInMetricsOnlyWhereAsked(t *testing.T) {
	r := newRig(t, Options{}, `
descriptors:
  - {key: route, value: api, descriptors: [{key: org}]}
  - {key: plan, value_to_metric: true, descriptors: [{key: org}]}
  - {key: region, detailed_metric: true}`)
	for _, text := range []string{"org=SECRET", "route=api org=SECRET", "route=SECRET org=SECRET", "plan=pro org=SECRET", "region=eu"} {
		r.ask(desc(text).limitedTo(5, descriptors.Day))
	}
	const hits = `ratelimit_service_rate_limit_total_hits{domain="d",`
	r.wantMetrics(hits+`key1="org"} 1`, hits+`key1="route_api",key2="org"} 1`, hits+`key1="route",key2="org"} 1`,
		hits+`key1="plan_pro",key2="org"} 1`, hits+`key1="region_eu"} 1`)
	if everything := r.metrics() + fmt.Sprint(r.opts.Metrics.Snapshot()); strings.Contains(everything, "SECRET") {
		t.Errorf("a value is in the metrics:\n%s", everything)
	}
}

func TestEachOddRuleHasOneSeries(t *testing.T) {
	r := newRig(t, Options{}, `
x-limit: &l {unit: day, requests_per_unit: 9}
descriptors:
  - {key: k, value: a.b, rate_limit: *l}
  - {key: k, value: "a:b", rate_limit: *l}
  - {key: k, value: "a|b", rate_limit: *l}
  - {key: k, value: !!binary /w==, rate_limit: *l}
  - {key: k, value: 'q"\', rate_limit: *l}`)
	for value, label := range map[string]string{"a.b": "a.b", "a:b": "a_b", "a|b": "a_b_2", "\xff": "%FF", `q"\`: `q\"\\`} {
		r.ask(desc("k=" + value))
		r.wantMetrics(`ratelimit_service_rate_limit_total_hits{domain="d",key1="k_` + label + `"} 1`)
	}
}

func TestSeriesStayBoundedWhateverClientsSend(t *testing.T) {
	r := newRig(t, Options{}, `
keys: {mail: email}
descriptors:
  - {key: user, detailed_metric: true, rate_limit: {unit: day, requests_per_unit: 0}}
  - {key: mail, value_to_metric: true, descriptors: [{key: to, rate_limit: {unit: day, requests_per_unit: 0}}]}`)
	r.ask(desc("user=\xff"), desc("mail=a@b.c to=x"))
	r.wantMetrics(`ratelimit_service_rate_limit_over_limit{domain="d",key1="user_%FF"} 1`,
		`ratelimit_service_rate_limit_over_limit{domain="d",key1="mail_`+descriptors.HashEmail("a@b.c")+`",key2="to"} 1`)
	for call := range 12 {
		var descs []Descriptor
		for i := range 500 {
			descs = append(descs, desc(fmt.Sprint("user=", call, "-", i, strings.Repeat("x", 500))), desc(fmt.Sprint("k", call, "-", i, "=v")).limitedTo(0, descriptors.Day))
			testenv.Must(t, r.Decide(t.Context(), &Request{Domain: fmt.Sprint(call, "\xff", i), Descriptors: descs[:1]}, new(Answer)))
		}
		r.ask(descs...)
	}
	page := r.metrics()
	if n, domains := strings.Count(page, "\nratelimit_service_rate_limit_total_hits{"), strings.Count(page, "_domain_not_found counter"); n != 10_002 || domains > 101 {
		t.Errorf("%d series, and %d unknown domains", n, domains)
	}
	r.wantMetrics(`ratelimit_service_rate_limit_total_hits{domain="d",key1="user"} 1001`, "rls_unknown_domain_descriptors_total 6000")
	if activity := &r.opts.Metrics.Activity; len(activity.MostDenied(1e6)) > 256 || len(activity.RecentUnmatched(1e6)) > 256 {
		t.Error("the status page's lists are not bounded")
	}
}

func TestInspectAndReset(t *testing.T) {
	r := newRig(t, Options{}, `
keys: {xff: {type: ip, trusted_hops: 2}}
descriptors: [{key: xff, rate_limits: [{unit: minute, requests_per_unit: 2}, {unit: day, requests_per_unit: 9}]}]`)
	client, typed := desc("xff=192.0.2.1,10.0.0.1"), desc("xff=192.0.2.1").Entries
	r.repeat(20, client)
	if got, err := r.Inspect(t.Context(), "d", typed); err != nil || fmt.Sprint(got.Limits) != "[{ 2 per minute 2 0 60} { 9 per day 2 7 86400}]" {
		t.Errorf("got %v, %v", got.Limits, err)
	}
	if top := r.opts.Metrics.Activity.MostDenied(5); len(top) != 1 || top[0].Count != 18 || top[0].Entries[0] != typed[0] {
		t.Errorf("denied most: %+v", top)
	}
	if _, err := r.Reset(t.Context(), "d", typed); err != nil || r.repeat(3, client) != 2 {
		t.Errorf("not reset: %v", err)
	}
	if _, err := r.Reset(t.Context(), "d", desc("xf=1").Entries); !errors.Is(err, ErrBadRequest) || !strings.Contains(err.Error(), "did you mean xff?") {
		t.Error(err)
	}
}
