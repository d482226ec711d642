package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestRouteRuleAndBodyFieldAreAddedUnderLoad(t *testing.T) {
	const before = `
domain: d
descriptors:
  - {key: route, value: api, requests: [/api/*], descriptors: [{key: remote_address, rate_limit: 1000000/hour}]}
`
	const withRoute = before + `
  - key: route
    value: login
    requests: [POST /api/login]
    descriptors:
      - {key: remote_address, rate_limit: 1000000/hour}
`
	const withField = withRoute + `
      - {key: account, rate_limit: 2/hour}
keys: {account: {type: email, from: body.email}}
`
	rls := serve(t, before, "--redis", startRedis(t).URL())
	envoy := startGeneratedEnvoy(t, rls, startEchoUpstream(t))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	t.Cleanup(client.CloseIdleConnections)
	traffic := startLoad(t, func(n int64) error {
		body := strings.NewReader(fmt.Sprintf(`{"email":"user%d@example.com"}`, n))
		request, err := http.NewRequestWithContext(context.Background(), http.MethodPost, "http://"+envoy+"/api/login", body)
		if err != nil {
			return err
		}
		if got := readReply(client.Do(request)); got.status != http.StatusOK {
			return fmt.Errorf("got %d %s", got.status, got.body)
		}
		return nil
	})

	// The field comes and goes several times, so that some requests are read under one version and decided under another.
	for _, limits := range []string{withRoute, withField, before, withField, withRoute, withField} {
		traffic.awaitMore(t)
		rls.reloadWith(limits)
	}
	traffic.awaitMore(t)
	if failures := traffic.stop(); failures > 0 {
		t.Errorf("%d requests failed", failures)
	}
	v := visitor{T: t, to: envoy, from: net.IPv4(127, 0, 1, 1)}
	v.passes(2, 3, http.StatusOK, "POST /api/login", `{"email":"same@example.com"}`)
}

func TestRequestThatMatchesNoRouteNeedsNoRedis(t *testing.T) {
	redis := startRedis(t)
	rls := serve(t, "domain: d\ndescriptors: [{key: remote_address, requests: [/api/*], rate_limit: 5/minute}]", "--redis", redis.URL())
	v := visitor{T: t, to: startGeneratedEnvoy(t, rls, startEchoUpstream(t)), from: net.IPv4(127, 0, 1, 1)}
	v.passes(50, 50, http.StatusOK, "GET /page", "")
	v.passes(50, 50, http.StatusOK, "POST /form", "a=b")
	awaitMetric(t, rls.Admin, "rls_store_batch_calls_count 0")

	v.send("GET /api/a", "").want(t, http.StatusOK)
	awaitMetric(t, rls.Admin, "rls_store_batch_calls_count 1")
	redis.Kill()
	v.send("GET /page", "").want(t, http.StatusOK)
	v.send("GET /api/a", "").want(t, http.StatusServiceUnavailable)
}

// startEchoUpstream answers every request with its own body.
func startEchoUpstream(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A client that has left needs no answer.
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
