package main

import (
	"cmp"
	"fmt"
	"net/http/httptest"
	"strings"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

func (b *bench) interfaces(s *testenv.Session) {
	heading("Other interfaces and inputs, in decisions a second", names(b.contenders, "On spread, unless it says otherwise")...)
	report := func(name string, results []figures) {
		cells := make([]string, len(b.contenders))
		for i, f := range results {
			if cells[i] = thousands(f.rate); f.failed > 0 {
				cells[i] += " (" + percent(f.failed) + " failed)"
			}
		}
		row(append([]string{name}, cells...)...)
	}
	calls := spread.overGRPC()
	report("`/json`", b.compareOn(s, b.contenders, spread.overJSON(), b.redis))

	certs, overTLS := testenv.NewCertificates(s), calls
	overTLS.tls = certs.ClientConfig(s)
	report("gRPC under TLS", b.compareOn(s, b.contenders, overTLS, b.redis,
		"GRPC_SERVER_USE_TLS=true", "GRPC_SERVER_TLS_CERT="+certs.Cert, "GRPC_SERVER_TLS_KEY="+certs.Key))

	for _, w := range []workload{manyDescriptors(10), manyDescriptors(100), longValues(1000), longValues(30_000)} {
		report(w.name, b.compareOn(s, b.contenders, w.overGRPC(), b.redis))
	}
	for _, variant := range [][2]string{
		{"`algorithm: fixed`", "RLS_ALGORITHM=fixed"},
		{"`algorithm: token_bucket`", "RLS_ALGORITHM=token_bucket"},
		{"`response_headers: true`", "RLS_RESPONSE_HEADERS=true"},
		{"`--key-secret`", "RLS_KEY_SECRET=secret"},
		{"the embedded store", "RLS_REDIS=embedded"},
	} {
		report(variant[0], b.compareOn(s, b.contenders[:1], calls, b.redis, variant[1]))
	}
}

// envoyLimits are for the routes of deploy/envoy.yaml, and deny nothing.
const envoyLimits = `
domain: edge
descriptors:
  - key: route
    value: api
    descriptors:
      - {key: remote_address, descriptors: [{key: path, rate_limit: {unit: minute, requests_per_unit: 1000000000}}]}
  - key: route
    value: login
    descriptors:
      - {key: remote_address, rate_limit: {unit: minute, requests_per_unit: 1000000000}}
      - {key: account, rate_limit: {unit: minute, requests_per_unit: 1000000000}}
`

const mailLimits = `
  - key: sends_mail
    release_on: [2xx]
    descriptors:
      - {key: remote_address, rate_limit: {unit: hour, requests_per_unit: 1000000000}}
      - {key: recipient_hash, rate_limit: {unit: minute, requests_per_unit: 100}}
`

func (b *bench) envoy(s *testenv.Session) {
	heading("Through Envoy, on deploy/envoy.yaml", "Route", "Service", "Requests/s", "One at a time: p50 ms", "p99 ms")
	upstream := httptest.NewServer(app.New())
	defer upstream.Close()
	for _, route := range []struct {
		name, path string
		padding    int
		contenders []contender
		moreLimits string
	}{
		{name: "no limit", path: "/%d", contenders: b.contenders[:1]},
		{name: "one limit", path: "/api/%d", contenders: b.contenders},
		{name: "body reader, two limits", path: "/api/login?%d", contenders: b.contenders[:1]},
		{name: "the same, body of 100 kB", path: "/api/login?%d", padding: 100_000, contenders: b.contenders[:1]},
		{name: "no limit, body of 100 kB", path: "/%d", padding: 100_000, contenders: b.contenders[:1]},
		{name: "body reader, two limits, release", path: "/auth/v1/otp?%d", contenders: b.contenders[:1], moreLimits: mailLimits},
	} {
		l := load{http: true, conns: 1, inFlight: 64}
		for i := range 500 {
			body := fmt.Sprintf(`{"password":"%s","email":"user%d@example.com"}`, strings.Repeat("x", cmp.Or(route.padding, 12)), i)
			l.requests = append(l.requests, post(fmt.Sprintf(route.path, i), body))
		}
		through := func(l load) []figures {
			return b.compare(s, route.contenders, func(s *testenv.Session, c contender) figures {
				r, app := c.start(s, envoyLimits+route.moreLimits, b.redis), upstream.Listener.Addr().String()
				l.addr = testenv.FreeAddr(s)
				testenv.StartEnvoy(s, testenv.Edge{Listen: l.addr, RLS: r.GRPC, App: app, Auth: app}.Config(s)).AwaitPort(l.addr)
				return b.measure(s, r, l)
			})
		}
		busy, alone := through(l), through(l.oneAtATime())
		for i, c := range route.contenders {
			row(route.name, c.name, thousands(busy[i].rate), milliseconds(alone[i].p50), milliseconds(alone[i].p99))
		}
	}
}
