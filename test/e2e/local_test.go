package e2e

import (
	"net/http"
	"testing"
)

func TestReplicasShareALimitWhileRedisIsDown(t *testing.T) {
	const limits = `
domain: d
descriptors:
  - {key: k, on_store_error: local, rate_limit: 10/hour}
  - {key: deny, on_store_error: deny, rate_limit: 1/hour}
  - {key: error, on_store_error: error, rate_limit: 1/hour}
  - {key: allow, on_store_error: allow, rate_limit: 1/hour}
`
	redis := startRedis(t)
	first := serve(t, limits, "--redis", redis.URL())
	second := serve(t, limits, "--redis", redis.URL())
	conn := connect(t, first.GRPC, nil)
	for _, s := range []*service{first, second} {
		awaitMetric(t, s.Admin, "rls_replicas 2")
	}
	wantNotIn(t, askJSON(first.HTTP, request("d", "k=b")).want(t, http.StatusOK).body, "degraded")

	redis.Kill()
	for _, s := range []*service{first, second} {
		awaitMetric(t, s.Admin, "rls_store_up 0")
	}
	askJSON(first.HTTP, request("d", "k=a", "deny=x", "error=x")).want(t, http.StatusTooManyRequests)
	askJSON(first.HTTP, request("d", "k=a", "error=x")).want(t, http.StatusServiceUnavailable)
	response := mustCall(t, conn, request("d", "k=a"))
	if !response.GetDynamicMetadata().GetFields()["degraded"].GetBoolValue() || response.GetStatuses()[0].GetLimitRemaining() != 4 {
		t.Errorf("want a degraded answer with 4 remaining, got %v", response)
	}
	if got := countAdmitted(t, conn, 9, request("d", "k=a", "allow=x")); got != 4 {
		t.Errorf("%d more calls were admitted, want 4", got)
	}
	askJSON(second.HTTP, request("d", "k=a")).want(t, http.StatusOK, `"degraded":true`)
	awaitMetric(t, first.Admin, `rls_local_calls_total{result="decided"} 10`)

	redis.Restart()
	for _, s := range []*service{first, second} {
		awaitMetric(t, s.Admin, "rls_backlog_updates 0")
	}
	awaitRemaining(t, conn, 4)
}

func TestNoHeartbeatWithoutALocalRule(t *testing.T) {
	redis := startRedis(t)
	s := serve(t, perHour(9), "--redis", redis.URL())
	mustCall(t, connect(t, s.GRPC, nil), request("d", "k=a"))
	if keys := redis.Keys(); len(keys) != 1 {
		t.Errorf("Redis has the keys %v, want only the counter", keys)
	}
	wantNotIn(t, get(s.Admin, "/metrics").body, "rls_replicas")
}
