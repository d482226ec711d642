//go:build gateway

package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"rls/internal/testenv"
)

// dailyLimit is a policy with one plain rule.
func dailyLimit(name string, requests int) policy {
	return policy{name: name, rules: []string{fmt.Sprintf("{limit: {requests: %d, unit: Day}}", requests)}}
}

// An edit changes the limit and keeps the count.
func (r *rig) testPolicyEdit(t *testing.T) {
	original := dailyLimit("edited", 2)
	r.enforce(t, original)
	r.play(t, scenario{policy: original, steps: []step{
		{want: admitted(twoPerDay, 1)},
		{want: admitted(twoPerDay, 0)},
	}})

	raised := dailyLimit("edited", 10)
	r.enforce(t, raised)
	r.play(t, scenario{policy: raised, steps: []step{{want: admitted(tenPerDay, 7)}}})

	lowered := dailyLimit("edited", 3)
	r.enforce(t, lowered)
	r.play(t, scenario{policy: lowered, steps: []step{{want: denied(threePerDay)}}})
}

// Limits hold while the controller is down, and an edit from that time arrives when it is back.
func (r *rig) testControllerRestart(t *testing.T) {
	original := dailyLimit("restart", 2)
	untouched := dailyLimit("restart-untouched", 1)
	r.enforce(t, original, untouched)
	r.play(t, scenario{policy: original, steps: []step{{want: admitted(twoPerDay, 1)}}})

	r.controller.stop(t)
	raised := dailyLimit("restart", 4)
	marker := r.applyPolicies(raised)
	r.play(t, scenario{policy: original, steps: []step{
		{want: admitted(twoPerDay, 0)},
		{route: untouched.name, want: admitted(onePerDay, 0)},
		{route: untouched.name, want: denied(onePerDay)},
	}})
	for _, s := range r.stacks() {
		s.checkProbes(t, http.StatusOK)
	}

	r.startController()
	r.awaitMarker(t, marker)
	r.play(t, scenario{policy: raised, steps: []step{
		{want: admitted(fourPerDay, 1)},
		{want: admitted(fourPerDay, 0)},
		{want: denied(fourPerDay)},
		{route: untouched.name, want: denied(onePerDay)},
	}})
}

// For a Distinct and an Exact rule on one range, Envoy Gateway sends the range's node twice. The
// reference then refuses all the limits: it keeps its old ones, and has none after a restart.
func (r *rig) testRepeatedNode(t *testing.T) {
	bystander := dailyLimit("bystander", 1)
	r.enforce(t, bystander)
	repeated := policy{name: "repeated", rules: []string{
		"{clientSelectors: [{sourceCIDR: {type: Distinct, value: 192.0.2.0/24}}], limit: {requests: 1, unit: Day}}",
		"{clientSelectors: [{sourceCIDR: {type: Exact, value: 192.0.2.0/24}}], limit: {requests: 3, unit: Day}}",
	}}
	// Here one copy of the node is in shadow mode, which must not spread to the Exact rule's limit.
	partlyShadow := policy{name: "repeated-shadow", rules: []string{
		"{shadowMode: true, clientSelectors: [{sourceCIDR: {type: Distinct, value: 192.0.2.0/24}}], limit: {requests: 1, unit: Day}}",
		"{clientSelectors: [{sourceCIDR: {type: Exact, value: 192.0.2.0/24}}], limit: {requests: 3, unit: Day}}",
	}}
	marker := r.applyPolicies(repeated, partlyShadow)
	defer r.deletePolicies(t, repeated.name, partlyShadow.name)
	awaitSnapshot := func() {
		r.reference.service.AwaitLog("duplicate descriptor composite key", 1)
		r.reference.awaitStatus(t, marker, http.StatusOK)
		r.rls.awaitStatus(t, marker, http.StatusTooManyRequests)
	}
	onlyRLS := func(want answer) *deviation { return &deviation{want, repeatedNodesMerge} }

	awaitSnapshot()
	r.play(t, scenario{policy: repeated, steps: []step{
		{from: "192.0.2.1", want: unlimited, rls: onlyRLS(admitted(oneOfOneAndThree, 0))},
		{from: "192.0.2.1", want: unlimited, rls: onlyRLS(denied(oneOfOneAndThree))},
		{from: "192.0.2.2", want: unlimited, rls: onlyRLS(admitted(oneOfOneAndThree, 0))},
		{from: "192.0.2.3", want: unlimited, rls: onlyRLS(admitted(oneOfOneAndThree, 0))},
		{from: "192.0.2.4", want: unlimited, rls: onlyRLS(denied(threeOfOneAndThree))},
		{route: bystander.name, want: admitted(onePerDay, 0)},
		{route: bystander.name, want: denied(onePerDay)},
	}})
	r.play(t, scenario{policy: partlyShadow, steps: []step{
		{from: "192.0.2.1", want: unlimited, rls: onlyRLS(admitted(oneOfOneAndThree, 0))},
		{from: "192.0.2.1", want: unlimited, rls: onlyRLS(admitted(oneOfOneAndThree, 0))},
		{from: "192.0.2.1", want: unlimited, rls: onlyRLS(admitted(oneOfOneAndThree, 0))},
		{from: "192.0.2.1", want: unlimited, rls: onlyRLS(denied(oneOfOneAndThree))},
	}})

	for _, s := range r.stacks() {
		s.restartService(t)
	}
	awaitSnapshot()
	r.play(t, scenario{policy: repeated, steps: []step{
		{from: "192.0.2.5", want: unlimited, rls: onlyRLS(denied(threeOfOneAndThree))},
		{route: bystander.name, want: unlimited, rls: onlyRLS(denied(onePerDay))},
	}})
}

// deletePolicies deletes policies, and waits until both stacks have the limits that remain.
func (r *rig) deletePolicies(t *testing.T, names ...string) {
	t.Helper()
	r.api.Kubectl("", append([]string{"delete", "backendtrafficpolicies"}, names...)...)
	r.enforce(t)
}

// Two variables in the chart's values remove the differences in the headers. They stay set.
func (r *rig) testContainerVariables(t *testing.T) {
	r.applyChart("--values", "testdata/calendar-values.yaml")
	r.controller.stop(t)
	r.startController()
	testenv.Await(t, "the controller to update the Deployment", func() bool {
		env := r.awaitPodSpec("deployment", rateLimitDeployment).Containers[0].Env
		return slices.Contains(env, envVar{Name: "RLS_RETRY_AFTER", Value: "false"})
	})
	for _, s := range r.stacks() {
		s.restartService(t)
	}

	headersOn := dailyLimit("variables-headers-on", 2)
	headersOff := policy{name: "variables-headers-off", rules: []string{`{xRateLimitHeaders: "Off", limit: {requests: 1, unit: Day}}`}}
	r.enforce(t, headersOn, headersOff)
	r.play(t, scenario{policy: headersOn, rlsReset: fixedReset, noRetryAfter: true, steps: []step{
		{want: admitted(twoPerDay, 1)},
		{want: admitted(twoPerDay, 0)},
		{want: denied(twoPerDay)},
	}})
	r.play(t, scenario{policy: headersOff, rlsReset: fixedReset, noRetryAfter: true, steps: []step{
		{want: answer{status: http.StatusOK}},
		{want: answer{status: http.StatusTooManyRequests}},
	}})
}
