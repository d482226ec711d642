package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

func (b *bench) timeouts(s *testenv.Session) {
	b.slowRedis(s)
	b.hangUps(s)
}

// envoyLimits are for the routes of [testenv.Edge.HandWrittenConfig], and deny nothing.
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

// edgeWithTimeout starts an Envoy that has the default timeout of 20 ms, and returns its address.
func edgeWithTimeout(s *testenv.Session, r running) string {
	upstream := httptest.NewServer(app.New())
	s.Cleanup(upstream.Close)
	addresses := testenv.Edge{Listen: testenv.FreeAddr(s), RLS: r.GRPC, App: upstream.Listener.Addr().String(), Auth: upstream.Listener.Addr().String()}
	testenv.StartEnvoy(s, addresses.HandWrittenConfig(s, "timeout: 0.5s", "timeout: 0.02s")).AwaitPort(addresses.Listen)
	return addresses.Listen
}

// slowRedis counts who answers while Redis is slower than Envoy's timeout. rls denies with 429, and Envoy fails with 503.
func (b *bench) slowRedis(s *testenv.Session) {
	heading("Through Envoy, with a timeout of 20 ms and Redis 50 ms away", "Requests", "Answered by `on_store_error`", "By Envoy's failure mode")
	s.Scope(func(s *testenv.Session) {
		relay := testenv.StartRelay(s, b.redis[0].Addr)
		addr := edgeWithTimeout(s, b.rls().start(s, envoyLimits, b.redis, "REDIS_URL="+relay.Addr, "RLS_ON_STORE_ERROR=deny"))
		relay.Delay.Store(int64(50 * time.Millisecond))
		const requests = 500
		statuses := map[int]int{}
		for range requests {
			request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, "http://"+addr+"/api/x", nil)
			testenv.Must(s, err)
			response, err := http.DefaultClient.Do(request)
			testenv.Must(s, err)
			response.Body.Close()
			statuses[response.StatusCode]++
		}
		row(fmt.Sprint(requests), fmt.Sprint(statuses[http.StatusTooManyRequests]), fmt.Sprint(statuses[http.StatusServiceUnavailable]))
	})
}

const inFlightLimits = `
domain: edge
release_on: [any]
descriptors:
  - key: sends_mail
    descriptors: [{key: remote_address, rate_limit: {unit: hour, requests_per_unit: 1000000}}]
`

// hangUps counts the slots that stay taken when clients close their connection soon after a request.
func (b *bench) hangUps(s *testenv.Session) {
	heading("Through Envoy, 1,000 clients that hang up, under `release_on: [any]`", "They hang up after", "Slots left taken")
	for _, after := range []time.Duration{0, 100e3, 200e3, 300e3, 500e3, 700e3, 1e6, 2e6, 5e6} {
		s.Scope(func(s *testenv.Session) {
			r := b.rls().start(s, inFlightLimits, b.redis)
			addr := edgeWithTimeout(s, r)
			for range 1000 {
				conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
				testenv.Must(s, err)
				_, err = io.WriteString(conn, "GET /auth/v1/reauthenticate HTTP/1.1\r\nHost: localhost\r\n\r\n")
				testenv.Must(s, err)
				pause(after)
				conn.Close()
				time.Sleep(2 * time.Millisecond)
			}
			time.Sleep(200 * time.Millisecond) // for the last releases

			report := testenv.Start(s, testenv.Command{Path: b.RLS, Args: []string{
				"counter", "get", "--admin", r.Admin, "edge", "sends_mail=true", "remote_address=127.0.0.1",
			}})
			report.Wait()
			before, _, _ := strings.Cut(report.Log(), " used")
			row(after.String(), before[strings.LastIndexByte(before, ' ')+1:])
		})
	}
}
