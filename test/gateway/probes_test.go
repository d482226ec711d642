//go:build gateway

package gateway

import (
	"net"
	"net/http"
	"strconv"
	"testing"

	"rls/internal/testenv"
)

// checkProbes calls the probes of the rate limit service's Deployment.
func (s *stack) checkProbes(t *testing.T, status int) {
	t.Helper()
	if got := s.service.probe(t); got != allProbes(status) {
		t.Errorf("the probes of %s got %+v, want %d from each", s.name, got, status)
	}
	if s.service.Exited() {
		t.Errorf("%s has exited", s.name)
	}
}

// Both services wait for Redis and fail their probes. The reference does so with its ports closed.
func (r *rig) testProbesBeforeRedis(t *testing.T) {
	r.reference.service.AwaitLog("connection refused", 1)
	r.reference.checkProbes(t, noAnswer)

	allow(t, startWithoutRedis)
	port := r.rls.service.container.StartupProbe.HTTPGet.Port
	r.rls.service.AwaitPort(net.JoinHostPort(r.rls.service.ip, strconv.Itoa(port)))
	r.rls.checkProbes(t, http.StatusInternalServerError)
}

func (r *rig) testProbesBeforeAnyPolicy(t *testing.T) {
	for _, s := range r.stacks() {
		s.service.awaitReady(t)
		if rules := s.rules(t); len(rules) > 0 {
			t.Errorf("%s has the rules %q, want none", s.name, rules)
		}
	}
}

func (r *rig) testLastPolicyDeleted(t *testing.T) {
	deleted := policy{name: "deleted", rules: []string{"{limit: {requests: 1, unit: Day}}"}}
	r.enforce(t, deleted)
	for _, s := range r.stacks() {
		s.awaitStatus(t, deleted.name, http.StatusTooManyRequests)
	}

	r.api.Kubectl("", "delete", "backendtrafficpolicies", "--all", "--wait=false")
	for _, s := range r.stacks() {
		testenv.Await(t, s.name+" to have no rules", func() bool { return len(s.rules(t)) == 0 })
		s.checkProbes(t, http.StatusOK)
	}
	r.play(t, scenario{policy: deleted, steps: []step{{want: unlimited}, {want: unlimited}}})
}

// The liveness probe has the same URL as the readiness probe, so a service that failed it in an
// outage of Redis would be restarted.
func (r *rig) testProbesInRedisOutage(t *testing.T) {
	for _, s := range r.stacks() {
		s.redis.Kill()
	}
	testenv.Await(t, "rls to notice the outage", func() bool {
		up, isServed := r.rls.service.scrape(t, "/metrics")["rls_store_up"]
		return isServed && up == 0
	})
	for _, s := range r.stacks() {
		s.checkProbes(t, http.StatusOK)
	}
}
