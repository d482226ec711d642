package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http/httptest"
	"os/exec"
	"strings"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

// routedLimits deny nothing.
const routedLimits = `
domain: edge
keys:
  account: {type: email, from: body.email}
descriptors:
  - key: route
    value: api
    requests: [/api/*]
    descriptors: [{key: remote_address, rate_limit: 1000000000/minute}]
  - key: route
    value: login
    requests: [{match: POST /login, release: false}, POST /login/released]
    release_on: [2xx]
    descriptors:
      - {key: remote_address, rate_limit: 1000000000/minute}
      - {key: account, rate_limit: 1000000000/minute}
`

// handWrittenLimits and handWrittenFilters are the rule for /api of routedLimits, in the form that every peer knows.
const (
	handWrittenLimits = `
domain: edge
descriptors:
  - key: route
    value: api
    descriptors: [{key: remote_address, rate_limit: {unit: minute, requests_per_unit: 1000000000}}]
`
	handWrittenFilters = `
          - name: envoy.filters.http.ratelimit
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
              domain: edge
              rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls_decisions}}, transport_api_version: V3}
              timeout: 0.5s
              failure_mode_deny: true
`
	handWrittenRoute = `
              - match: {path_separated_prefix: /api}
                route: {cluster: app, timeout: 0s, rate_limits: [actions: [generic_key: {descriptor_key: route, descriptor_value: api}, remote_address: {}]]}
`
)

// envoyCase is one row of the table.
type envoyCase struct {
	name string
	contender
	byHand bool
	// pasted replaces the bootstrap's filters with those of --format filters, which cannot rely on a route.
	pasted       bool
	method, path string
	// padding is the size of a field of the body that no rule reads.
	padding int
}

func (b *bench) envoyCases() []envoyCase {
	rls := b.rls()
	cases := []envoyCase{{name: "GET, no limit, by hand", contender: rls, byHand: true, method: "GET", path: "/%d"}}
	for _, c := range b.contenders {
		cases = append(cases, envoyCase{name: "GET, one limit, by hand", contender: c, byHand: true, method: "GET", path: "/api/%d"})
	}
	return append(cases,
		envoyCase{name: "GET, one limit, by `requests`", contender: rls, method: "GET", path: "/api/%d"},
		envoyCase{name: "the same, with `--format filters`", contender: rls, pasted: true, method: "GET", path: "/api/%d"},
		envoyCase{name: "GET that matches no pattern", contender: rls, method: "GET", path: "/%d"},
		envoyCase{name: "POST, one limit, by hand", contender: rls, byHand: true, method: "POST", path: "/api/%d"},
		envoyCase{name: "POST, one limit, by `requests`", contender: rls, method: "POST", path: "/api/%d"},
		envoyCase{name: "the same, body of 100 kB", contender: rls, method: "POST", path: "/api/%d", padding: 100_000},
		envoyCase{name: "POST, two limits, one on a body field", contender: rls, method: "POST", path: "/login?%d"},
		envoyCase{name: "the same, body of 100 kB", contender: rls, method: "POST", path: "/login?%d", padding: 100_000},
		envoyCase{name: "the same, small body, with a release", contender: rls, method: "POST", path: "/login/released?%d"},
	)
}

func (c envoyCase) load() load {
	l := load{http: true, conns: 1, inFlight: 64}
	for i := range 500 {
		path := fmt.Sprintf(c.path, i)
		request := fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path)
		if c.method == "POST" {
			request = post(path, fmt.Sprintf(`{"password":"%s","email":"user%d@example.com"}`, strings.Repeat("x", cmp.Or(c.padding, 12)), i))
		}
		l.requests = append(l.requests, request)
	}
	return l
}

func (b *bench) envoy(s *testenv.Session) {
	heading("Through Envoy", "Request", "Service", "Requests/s", "One at a time: p50 ms", "p99 ms")
	upstream := httptest.NewServer(app.New())
	defer upstream.Close()
	cases := b.envoyCases()
	through := func(shape func(load) load) []figures {
		return b.inTurns(s, len(cases), func(s *testenv.Session, i int) figures {
			l := shape(cases[i].load())
			l.addr = testenv.FreeAddr(s)
			return b.measure(s, b.startBehindEnvoy(s, cases[i], l.addr, upstream.Listener.Addr().String()), l)
		})
	}
	busy := through(func(l load) load { return l })
	alone := through(load.oneAtATime)
	for i, c := range cases {
		if busy[i].failed > 0 || busy[i].denied > 0 {
			s.Fatalf("%s: %s of the requests failed, and %s were denied", c.name, percent(busy[i].failed), percent(busy[i].denied))
		}
		row(c.name, c.contender.name, thousands(busy[i].rate), milliseconds(alone[i].p50), milliseconds(alone[i].p99))
	}
}

// startBehindEnvoy runs Envoy on the output of `rls envoy`. Only its filters and one route differ between the cases.
func (b *bench) startBehindEnvoy(s *testenv.Session, c envoyCase, listen, upstream string) running {
	limits := routedLimits
	if c.byHand {
		limits = handWrittenLimits
	}
	r := c.start(s, limits, b.redis)
	routedFile := testenv.WriteFile(s, s.TempDir()+"/limits.yaml", routedLimits)
	generate := func(flags ...string) string {
		args := append([]string{"envoy", "--config", routedFile, "--rls", r.GRPC}, flags...)
		output, err := exec.CommandContext(context.Background(), b.RLS, args...).Output()
		testenv.Must(s, err)
		return string(output)
	}
	config := generate("--listen", listen, "--upstream", upstream)
	filters := between(config, "http_filters:", "          - name: envoy.filters.http.router")
	routeForGET := between(config, " routes:", "              - match: {prefix: /}\n")
	switch {
	case c.byHand:
		config = testenv.Replace(s, config, filters, handWrittenFilters, routeForGET, handWrittenRoute)
	case c.pasted:
		pasted := between(generate("--format", "filters"), "\nhttp_filters:", "\nclusters:")
		config = testenv.Replace(s, config, filters, strings.ReplaceAll(pasted, "\n", "\n          ")+"\n", routeForGET, "\n")
	}
	testenv.StartEnvoy(s, config).AwaitPort(listen)
	return r
}

// between returns the text after the first start, up to the next end.
func between(text, start, end string) string {
	_, rest, _ := strings.Cut(text, start)
	inner, _, _ := strings.Cut(rest, end)
	return inner
}
