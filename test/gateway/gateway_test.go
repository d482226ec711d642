//go:build gateway

package gateway

import (
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestEnvoyGateway follows one installation through its life. The subtests run in order, and any of
// them can be chosen alone with -run.
func TestEnvoyGateway(t *testing.T) {
	avoidMidnight(t)
	r := newRig(t)
	t.Run("image", r.testImage)

	for _, s := range r.stacks() {
		s.startService()
	}
	t.Run("probes before Redis is up", r.testProbesBeforeRedis)

	for _, s := range r.stacks() {
		s.startRedis()
	}
	t.Run("probes before any policy", r.testProbesBeforeAnyPolicy)

	r.startGateway()
	t.Run("rules", r.testRules)
	t.Run("rlconfig", r.testRLConfig)
	t.Run("metrics", r.testMetrics)
	t.Run("retries with a cost", r.testRetriesWithCost)
	t.Run("policy edit", r.testPolicyEdit)
	t.Run("controller restart", r.testControllerRestart)
	t.Run("Distinct and Exact on one range", r.testRepeatedNode)
	t.Run("container variables", r.testContainerVariables)
	t.Run("last policy deleted", r.testLastPolicyDeleted)
	t.Run("probes in a Redis outage", r.testProbesInRedisOutage)
}

func (r *rig) testImage(t *testing.T) {
	const want = "rls:dev" // as in deploy/envoy-gateway/values.yaml
	if got := r.awaitPodSpec("deployment", rateLimitDeployment).Containers[0].Image; got != want {
		t.Errorf("the Deployment has the image %q, want %q", got, want)
	}
}

func (r *rig) testRules(t *testing.T) {
	var policies []policy
	for _, sc := range ruleScenarios {
		policies = append(policies, sc.policy)
	}
	r.enforce(t, policies...)
	for _, sc := range ruleScenarios {
		t.Run(sc.policy.name, func(t *testing.T) { r.play(t, sc) })
	}
}

func (r *rig) testRLConfig(t *testing.T) {
	fromReference := r.reference.rules(t)
	if len(fromReference) == 0 {
		t.Error("the reference lists no rules")
	}
	if diff := cmp.Diff(fromReference, r.rls.rules(t)); diff != "" {
		t.Errorf("/rlconfig differs (-reference +rls):\n%s", diff)
	}
}

// The costs of denied requests are recorded, but must not lock out a client that keeps trying.
func (r *rig) testRetriesWithCost(t *testing.T) {
	costly := policy{name: "retries", rules: []string{
		"{cost: {request: {from: Number, number: 5}}, limit: {requests: 10, unit: Second}}",
	}}
	r.enforce(t, costly)
	for _, s := range r.stacks() {
		s.awaitStatus(t, costly.name, http.StatusTooManyRequests)
		s.awaitStatus(t, costly.name, http.StatusOK)
	}
}
