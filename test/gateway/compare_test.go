//go:build gateway

package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"rls/internal/testenv"
)

const (
	limitHeader     = "X-Ratelimit-Limit"
	remainingHeader = "X-Ratelimit-Remaining"
	resetHeader     = "X-Ratelimit-Reset"
	retryAfter      = "Retry-After"
)

// scenario is a policy, some requests, and what each must be answered.
type scenario struct {
	policy policy
	// window is the length of the unit of the policy's rules. The default is a day.
	window time.Duration
	// rlsReset is when the counters reset under rls. The default is slidingReset.
	rlsReset resetRule
	// hasResponseCost says that Envoy calls the service again after each response.
	hasResponseCost bool
	// noRetryAfter says that the denials of rls have no Retry-After.
	noRetryAfter bool
	steps        []step
}

// step is one request.
type step struct {
	// route is by default the one with the policy's name.
	route string
	// rest is what follows the route's prefix in the URL.
	rest string
	// from is the client's address.
	from string
	// user is the value of the header X-User.
	user string
	// want is the answer of both services, unless rls is set.
	want answer
	rls  *deviation
	// rlsReset replaces the scenario's.
	rlsReset resetRule
}

// deviation is an answer of rls that is not the reference's.
type deviation struct {
	want    answer
	because difference
}

// answer is a status, and the rate limit headers that do not depend on the time. A missing header is "".
type answer struct {
	status    int
	limit     string
	remaining string
}

// unlimited is the answer to a request that no rule applies to.
var unlimited = answer{status: http.StatusOK}

func admitted(limit string, remaining int) answer {
	return answer{status: http.StatusOK, limit: limit, remaining: strconv.Itoa(remaining)}
}

func denied(limit string) answer {
	return answer{status: http.StatusTooManyRequests, limit: limit, remaining: "0"}
}

// play sends the scenario's requests through both stacks, and checks the responses. Its policy must be in force.
func (r *rig) play(t *testing.T, sc scenario) {
	t.Helper()
	var referenceStatuses, rlsStatuses []int
	for i, step := range sc.steps {
		label := fmt.Sprintf("/%s, request %d", cmp.Or(step.route, sc.policy.name), i+1)
		fromReference := r.reference.send(t, sc, step)
		fromRLS := r.rls.send(t, sc, step)
		r.checkReference(t, label+", reference", sc, step, fromReference)
		r.checkRLS(t, label+", rls", sc, step, fromRLS)
		if step.rls == nil {
			checkSame(t, label, fromReference, fromRLS)
		}
		referenceStatuses = append(referenceStatuses, fromReference.status)
		rlsStatuses = append(rlsStatuses, fromRLS.status)
	}
	t.Logf("reference %v, rls %v", referenceStatuses, rlsStatuses)
}

// send makes a step's request. It returns once the response's cost, if any, has been recorded.
func (s *stack) send(t *testing.T, sc scenario, step step) response {
	t.Helper()
	url := s.proxy.url(listenerPort, "/"+cmp.Or(step.route, sc.policy.name)+step.rest)
	header := http.Header{}
	if step.from != "" {
		header.Set("X-Forwarded-For", step.from)
	}
	if step.user != "" {
		header.Set("X-User", step.user)
	}
	if !sc.hasResponseCost {
		return mustGet(t, url, header)
	}
	before := s.completedCalls(t)
	response := mustGet(t, url, header)
	testenv.Await(t, s.name+" to record the response's cost", func() bool { return s.completedCalls(t) >= before+2 })
	return response
}

func (r *rig) checkReference(t *testing.T, label string, sc scenario, step step, got response) {
	t.Helper()
	checkAnswer(t, label, got, step.want, r.expectedReset(t, fixedReset, cmp.Or(sc.window, day)))
	checkAbsent(t, label, got, retryAfter)
}

func (r *rig) checkRLS(t *testing.T, label string, sc scenario, step step, got response) {
	t.Helper()
	want := step.want
	if step.rls != nil {
		allow(t, step.rls.because)
		want = step.rls.want
	}
	reset := r.expectedReset(t, cmp.Or(step.rlsReset, sc.rlsReset, slidingReset), cmp.Or(sc.window, day))
	checkAnswer(t, label, got, want, reset)
	if want.status == http.StatusTooManyRequests && !sc.noRetryAfter {
		allow(t, retryAfterHeader)
		checkWait(t, label, got, retryAfter, reset)
	} else {
		checkAbsent(t, label, got, retryAfter)
	}
}

func checkAnswer(t *testing.T, label string, got response, want answer, reset resetRange) {
	t.Helper()
	answered := answer{status: got.status, limit: got.header.Get(limitHeader), remaining: got.header.Get(remainingHeader)}
	if answered != want {
		t.Errorf("%s: got %+v, want %+v", label, answered, want)
	}
	if want.limit == "" {
		checkAbsent(t, label, got, resetHeader)
	} else {
		checkWait(t, label, got, resetHeader, reset)
	}
}

func checkAbsent(t *testing.T, label string, got response, header string) {
	t.Helper()
	if values := got.header.Values(header); len(values) > 0 {
		t.Errorf("%s: %s is %q, want no such header", label, header, values)
	}
}

// checkSame compares the bodies, and all the headers that do not depend on the time.
func checkSame(t *testing.T, label string, fromReference, fromRLS response) {
	t.Helper()
	if diff := gocmp.Diff(timelessHeaders(fromReference), timelessHeaders(fromRLS)); diff != "" {
		t.Errorf("%s: the headers differ (-reference +rls):\n%s", label, diff)
	}
	if fromReference.body != fromRLS.body {
		t.Errorf("%s: the body is %q under the reference, and %q under rls", label, fromReference.body, fromRLS.body)
	}
}

func timelessHeaders(r response) http.Header {
	header := r.header.Clone()
	for _, name := range []string{"Date", resetHeader, retryAfter} {
		header.Del(name)
	}
	return header
}
