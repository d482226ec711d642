package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestSixthLoginIsRefusedAtTheEdge(t *testing.T) {
	e := startEdge(t, changes{})
	for i := 1; i <= 6; i++ {
		got := e.visitor(1).send("POST /api/login", fmt.Sprintf(`{"email":"user%d@example.com"}`, i))
		if got.header.Get("RateLimit-Limit") != "5" || got.header.Get("RateLimit-Remaining") != fmt.Sprint(max(5-i, 0)) {
			t.Errorf("login %d has the headers %v", i, got.header)
		}
		wantSeconds(t, got, "RateLimit-Reset", 60)
		if i == 6 {
			wantSeconds(t, got.want(t, http.StatusTooManyRequests), "Retry-After", 60)
		} else if got.want(t, http.StatusOK).header.Get("Retry-After") != "" {
			t.Error("an admitted request has Retry-After")
		}
	}
	e.wantForwarded(5)
	e.envoy.AwaitLog("429 request_rate_limited denied_by=route=login,remote_address", 1)
	e.noWayRound(e.visitor(1), "POST", "/api/login", `{"email":"new@example.com"}`)
}

func TestAPI(t *testing.T) {
	e := startEdge(t, changes{})

	// An account has five logins a minute from all addresses together, however the body spells it.
	for i, body := range []string{`{"email":"v@example.com"}`, `{"Email":"V@example.com"}`, `{"EMAIL":" v@EXAMPLE.com "}`, `{"\u0065mail":"v@example.com"}`} {
		e.visitor(byte(1+i)).send("POST /api/login", body).want(t, http.StatusOK)
	}
	form := e.visitor(5, "Content-Type: application/x-www-form-urlencoded")
	form.passes(1, 2, http.StatusOK, "POST /api/login", "email=v%40example.com")
	for _, uncertain := range []string{`{"email":"w@example.com","Email":"v@example.com"}`, `{"email":["v@example.com"]}`, `{"email":`} {
		if got := e.visitor(6).send("POST /api/login", uncertain).want(t, http.StatusTooManyRequests); got.header.Get("Retry-After") != "" {
			t.Error("a login that can never pass has Retry-After")
		}
	}
	e.visitor(6).send("POST /api/login", `{"padding":"`+strings.Repeat("x", 1<<20)+`"}`).want(t, http.StatusRequestEntityTooLarge)
	e.wantForwarded(5)
	e.visitor(6).passes(5, 6, http.StatusOK, "POST /api/login?email=v@example.com", "")
	e.visitor(7).send("POST /api/login", "").want(t, http.StatusOK) // with no account, each address counts apart

	user := func(address byte, name string) visitor {
		return e.visitor(address, "Authorization: Bearer "+e.app.Token(name, ""))
	}
	user(1, "a").passes(20, 21, http.StatusOK, "POST /api/ai", "")
	e.noWayRound(user(2, "a"), "POST", "/api/ai", "")
	user(1, "b").send("POST /api/ai", "").want(t, http.StatusOK)
	e.visitor(1).send("POST /api/ai", "").want(t, http.StatusUnauthorized)

	e.visitor(1).passes(10, 11, http.StatusOK, "GET /api/items", "")
	e.noWayRound(e.visitor(1), "GET", "/api/items", "")
	e.visitor(2).send("GET /api/items", "").want(t, http.StatusOK)
	if got := e.visitor(1, "X-Upstream: 500").send("GET /api/orders", "").want(t, http.StatusInternalServerError); got.header.Get("RateLimit-Remaining") != "9" {
		t.Errorf("the application's error has the headers %v", got.header)
	}
	e.wantOnlyHashes("example.com", "/api/")
}

func TestOneTrustedHop(t *testing.T) {
	e := startEdge(t, changes{envoy: []string{"xff_num_trusted_hops: 0", "xff_num_trusted_hops: 1"}})
	behind := func(list string) visitor { return e.visitor(1, "X-Forwarded-For: "+list) }
	behind("192.0.2.1").passes(10, 11, http.StatusOK, "GET /api/items", "")
	for _, same := range []string{"198.51.100.9, 192.0.2.1", "::ffff:192.0.2.1"} {
		behind(same).send("GET /api/items", "").want(t, http.StatusTooManyRequests)
	}
	behind("192.0.2.1, 192.0.2.2").send("GET /api/items", "").want(t, http.StatusOK)

	// An IPv6 client is its /64.
	for i := range 10 {
		behind(fmt.Sprint("2001:db8::", i+1)).send("GET /api/items", "").want(t, http.StatusOK)
	}
	behind("2001:db8::ffff").send("GET /api/items", "").want(t, http.StatusTooManyRequests)
	behind("2001:db8:0:1::1").send("GET /api/items", "").want(t, http.StatusOK)
}

// Envoy fails open by default, so a call that an odd byte could make fail would lift all its limits.
func TestOddByteInADescriptorLiftsNoLimit(t *testing.T) {
	e := startEdge(t, changes{
		handWritten: true,
		envoy: []string{
			"failure_mode_deny: true", "failure_mode_deny: false", "timeout: 0.5s\n              failure", "timeout: 10s\n              failure",
			"descriptor_value: verify}, remote_address: {}]]", "descriptor_value: verify}, remote_address: {}], " +
				"actions: [request_headers: {descriptor_key: sent, header_name: x-sent}], " +
				"actions: [query_parameters: {descriptor_key: sent, query_parameter_name: to}]]",
		},
		limits: []string{"\ndescriptors:\n", "\ndescriptors:\n  - {key: sent, detailed_metric: true, rate_limit: {unit: day, requests_per_unit: 2}}\n"},
	})
	e.visitor(1).passes(10, 11, http.StatusOK, "POST /api/auth/verify", "")
	e.visitor(1, "X-Sent: \xff").passes(0, 4, 0, "POST /api/auth/verify", "")
	e.visitor(1).passes(0, 4, 0, "POST /api/auth/verify?to=%ff", "")
	e.visitor(1, "X-Sent: "+strings.Repeat("\xff", 50_000)).passes(0, 1, 0, "POST /api/auth/verify", "")

	// The byte is counted too, and apart from others.
	e.visitor(2, "X-Sent: \xff").passes(2, 3, http.StatusOK, "POST /api/auth/verify", "")
	e.visitor(2).passes(2, 3, http.StatusOK, "POST /api/auth/verify?to=%fe", "")
	get(e.rls.Admin, "/metrics").want(t, http.StatusOK, `key1="sent_%FF"`)
}
