// Package scenario runs the tests of *_test.yaml files through the real decision code, on the
// embedded store and a virtual clock.
package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"rls/internal/clients"
	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/limiter"
	"rls/internal/penalty"
	"rls/internal/service"
	"rls/internal/store/embedded"
	"rls/internal/telemetry"
)

// Result is the outcome of one test.
type Result struct {
	Name string               `json:"name"`
	At   descriptors.Position `json:"at"`
	// Failure is nil if the test passed. A test ends at its first failure.
	Failure *Failure `json:"failure,omitempty"`
}

// Failure is a step that did not go as it says.
type Failure struct {
	At     descriptors.Position `json:"at"`
	Wanted string               `json:"wanted"`
	Got    string               `json:"got"`
}

// Run runs each scenario on empty counters.
func Run(ctx context.Context, tree *descriptors.Tree, scenarios []config.Scenario) []Result {
	metrics := telemetry.New(telemetry.Options{})
	results := make([]Result, len(scenarios))
	for i, s := range scenarios {
		results[i] = Result{Name: s.Name, At: s.At, Failure: runOne(ctx, tree, metrics, s)}
	}
	return results
}

type run struct {
	service   *service.Service
	tree      *descriptors.Tree
	registry  *clients.Registry
	penalties *penalty.Enforcer
	now       atomic.Int64 // Unix milliseconds
	token     string
}

func runOne(ctx context.Context, tree *descriptors.Tree, metrics *telemetry.Metrics, s config.Scenario) *Failure {
	r := run{tree: tree}
	r.now.Store(s.Start.UnixMilli())
	clock := func() time.Time { return time.UnixMilli(r.now.Load()) }
	counters := limiter.New(limiter.Options{Store: embedded.New(clock), Clock: clock, Timeout: time.Minute})
	defer counters.Close()
	records := new(embedded.Scripts)
	defer records.Close()
	r.registry = clients.New(clients.Options{Store: records, Clock: clock})
	if err := r.registry.Sync(ctx); err != nil {
		return &Failure{At: s.At, Wanted: "a store for records", Got: err.Error()}
	}
	r.penalties = penalty.New(counters, r.registry, nil)
	r.service = service.New(service.Options{Limiter: counters, Metrics: metrics, Clients: r.registry, Penalties: r.penalties})
	r.service.SetTree(tree)

	for _, step := range s.Steps {
		var failure *Failure
		switch {
		case step.Wait > 0:
			r.now.Add(step.Wait.Milliseconds())
		case step.Record != nil:
			failure = r.changeRecord(ctx, step)
		case step.Release:
			failure = r.release(ctx, step)
		default:
			failure = r.call(ctx, step)
		}
		if failure != nil {
			failure.At = step.At
			return failure
		}
		counters.ForgetDenials() // a test sees at once what a replica may see 250 ms late
	}
	return nil
}

func (r *run) release(ctx context.Context, step config.Step) *Failure {
	if r.token == "" {
		return &Failure{Wanted: "a token to release", Got: "none: no call has been admitted by a rule with release_on"}
	}
	req := service.Request{Domain: r.tree.Domains[0].Name, Descriptors: []service.Descriptor{{Entries: []descriptors.Entry{
		{Key: service.ReleaseTokenKey, Value: r.token},
		{Key: service.ReleaseStatusKey, Value: step.Status},
		{Key: service.ReleaseDetailsKey, Value: step.Details},
	}}}}
	if err := r.service.Decide(ctx, &req, new(service.Answer)); err != nil {
		return &Failure{Wanted: "a release", Got: err.Error()}
	}
	return nil
}

func (r *run) request(step config.Step) (*service.Request, error) {
	req := &service.Request{Domain: step.Domain, Hits: step.Cost}
	if req.Domain == "" && step.Request == nil {
		if len(r.tree.Domains) != 1 {
			return nil, errors.New("no domain: the limits have several, so the test file must name one")
		}
		req.Domain = r.tree.Domains[0].Name
	}
	desc := service.Descriptor{Refund: step.Refund}
	if step.OwnCost != nil {
		desc.Hits = *step.OwnCost
		desc.HasHits = true
	}
	if step.Request != nil {
		domain, err := r.tree.PickDomain(step.Domain)
		if err != nil {
			return nil, err
		}
		req.Domain = domain.Name
		desc.Facts = step.Request.In(domain)
		req.Descriptors = append(req.Descriptors, desc)
	}
	for _, entries := range step.Call {
		desc.Entries = entries
		req.Descriptors = append(req.Descriptors, desc)
	}
	return req, nil
}

func (r *run) call(ctx context.Context, step config.Step) *Failure {
	wanted := string(step.Expect)
	if step.Times > 1 {
		wanted = fmt.Sprintf("%d %s", step.Times, step.Expect)
	}
	req, err := r.request(step)
	if err != nil {
		return &Failure{Wanted: wanted, Got: err.Error()}
	}
	switch why := r.whyUnmatched(req.Domain, step); {
	case why != "" && step.Expect != config.Unmatched:
		return &Failure{Wanted: wanted, Got: "unmatched: " + why}
	case why == "" && step.Expect == config.Unmatched:
		return &Failure{Wanted: wanted, Got: matchedText(step)}
	}

	last, denied, err := r.repeat(ctx, req, step.Times)
	switch {
	case err != nil:
		return &Failure{Wanted: wanted, Got: err.Error()}
	case step.Expect == config.Denied && denied < step.Times, step.Expect == config.Admitted && denied > 0:
		return &Failure{Wanted: wanted, Got: describe(last, step.Times, denied)}
	}
	return compareDetails(step, last)
}

// whyUnmatched returns "" if the request, or each descriptor, reaches a rule or is denied without one.
func (r *run) whyUnmatched(domain string, step config.Step) string {
	why := func(x service.Explanation, err error) string {
		if err != nil {
			return strings.TrimPrefix(err.Error(), service.ErrBadRequest.Error()+": ")
		}
		return x.Why
	}
	if step.Request != nil {
		return why(r.service.ExplainRequest(domain, step.Request))
	}
	for _, entries := range step.Call {
		if reason := why(r.service.ExplainCall(domain, entries)); reason != "" {
			return reason
		}
	}
	return ""
}

func matchedText(step config.Step) string {
	if step.Request != nil {
		return "a request that reaches a rule, or is refused"
	}
	return "a rule for every descriptor"
}

// repeat makes all calls but the last at once, which the limiter batches. They are alike and the
// clock stands still, so their order cannot matter.
func (r *run) repeat(ctx context.Context, req *service.Request, times int) (last *service.Answer, denied int, err error) {
	var denials atomic.Int64
	decide := func(answer *service.Answer) error {
		err := r.service.Decide(ctx, req, answer)
		if answer.OverLimit {
			denials.Add(1)
		}
		return err
	}
	var group errgroup.Group
	group.SetLimit(max(512/len(req.Descriptors), 1))
	for range times - 1 {
		group.Go(func() error { return decide(new(service.Answer)) })
	}
	err = group.Wait()
	// A test sees at once a ban that a replica imposes a moment after the denial that earns it.
	r.penalties.Flush(ctx)
	last = new(service.Answer)
	err = errors.Join(err, decide(last))
	r.penalties.Flush(ctx)
	if last.ReleaseToken != "" {
		r.token = last.ReleaseToken
	}
	return last, int(denials.Load()), err
}

func describe(last *service.Answer, times, denied int) string {
	got := string(config.Admitted)
	switch {
	case times > 1:
		got = fmt.Sprintf("%d admitted and %d denied", times-denied, denied)
	case denied > 0:
		got = string(config.Denied)
	}
	if last.OverLimit {
		return got + " by " + last.DeniedBy
	}
	return got + ", with " + remaining(last) + " remaining"
}

// remaining is the least of any descriptor that was counted.
func remaining(answer *service.Answer) string {
	var least *uint64
	for _, status := range answer.Statuses {
		if status.Limit != nil && (least == nil || status.Remaining < *least) {
			least = &status.Remaining
		}
	}
	if least == nil {
		return "no limit"
	}
	return strconv.FormatUint(*least, 10)
}

func compareDetails(step config.Step, last *service.Answer) *Failure {
	text := func(n *uint64) string {
		if n == nil {
			return ""
		}
		return strconv.FormatUint(*n, 10)
	}
	for _, detail := range []struct{ name, wanted, got string }{
		{"remaining", text(step.Remaining), remaining(last)},
		{"retry_after", text(step.RetryAfter), last.Header(service.RetryAfterHeader)},
		{"denied_by", step.DeniedBy, cmp.Or(last.DeniedBy, last.ShadowDeniedBy)},
	} {
		if detail.wanted != "" && detail.wanted != detail.got {
			return &Failure{Wanted: detail.name + " " + detail.wanted, Got: cmp.Or(detail.got, "none")}
		}
	}
	return nil
}
