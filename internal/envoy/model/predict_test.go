package model_test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"rls/internal/descriptors"
	"rls/internal/envoy/model"
)

// call is a call to the service, as it was made or as the model predicts it.
type call struct {
	filter, domain string
	descriptors    []sentDescriptor
}

type sentDescriptor struct {
	entries []descriptors.Template
	// cost is -1 if the descriptor has none.
	cost     int
	hasLimit bool
}

// matches reports whether a call that was made is the predicted one. A value that varies matches any.
func (c call) matches(made call) bool {
	sameEntry := func(predicted, made descriptors.Template) bool {
		return predicted.Key == made.Key && (predicted.Varies || predicted.Value == made.Value)
	}
	sameDescriptor := func(predicted, made sentDescriptor) bool {
		return predicted.cost == made.cost && predicted.hasLimit == made.hasLimit && slices.EqualFunc(predicted.entries, made.entries, sameEntry)
	}
	return c.filter == made.filter && c.domain == made.domain && slices.EqualFunc(c.descriptors, made.descriptors, sameDescriptor)
}

func (c call) String() string {
	return fmt.Sprintf("\n\t%s in %s: %v", c.filter, c.domain, c.descriptors)
}

// prediction turns the model of a route into the calls of one request.
type prediction struct {
	*probe
	calls []call
	// answered holds the namespaces into which the service has put a token.
	answered map[string]bool
	// refused is set if a filter obeys the service's denial.
	refused bool
}

func (p *probe) predict() prediction {
	x := prediction{probe: p, answered: map[string]bool{}}
	if p.route == nil {
		return x
	}
	for _, streamDone := range []bool{false, true} {
		for _, c := range p.route.Calls {
			x.add(c, streamDone)
		}
	}
	return x
}

func (x *prediction) add(c *model.Call, streamDone bool) {
	if c.Filter.RequestType == "internal" && x.forwarded || c.Filter.RequestType == "external" && !x.forwarded {
		return
	}
	predicted := call{filter: c.Filter.Name, domain: c.Domain}
	for _, d := range c.Descriptors {
		if d.OnStreamDone != streamDone {
			continue
		}
		if descriptor, sent := x.descriptor(c, d); sent {
			predicted.descriptors = append(predicted.descriptors, descriptor)
		}
	}
	if predicted.descriptors == nil {
		return
	}
	x.calls = append(x.calls, predicted)
	if !streamDone {
		x.answered[c.Filter.Namespace] = true
		x.refused = x.refused || x.denied && c.Filter.Enforced.Fraction > 0
	}
}

func (x *prediction) descriptor(c *model.Call, d *model.Descriptor) (descriptor sentDescriptor, sent bool) {
	entries := c.Entries(d)
	var absent []int
	for i, e := range entries {
		if e.Action.Source == model.Condition && !x.meets(e.Action.Config) {
			return descriptor, false
		}
		has := x.full
		if slices.Contains(e.Action.Path, "release_token") {
			has = x.answered[e.Action.Name]
		}
		if e.Presence == model.Sometimes && !has {
			absent = append(absent, i)
		}
	}
	descriptor = sentDescriptor{cost: -1, hasLimit: d.HasLimit}
	if d.Cost != nil {
		descriptor.cost = int(d.Cost.GetNumber().GetValue())
	}
	descriptor.entries, sent = model.Form(entries, absent...)
	return descriptor, sent
}

// meets reports whether the request meets the condition of a generated match action.
func (p *probe) meets(action *routev3.RateLimit_Action) bool {
	if match := action.GetRemoteAddressMatch(); match != nil {
		return !match.GetAddressMatcher().GetInvertMatch()
	}
	expect := cmp.Or(action.GetHeaderValueMatch().GetExpectMatch(), action.GetQueryParameterValueMatch().GetExpectMatch())
	return p.full == (expect == nil || expect.GetValue())
}

// compare requires that the request made the predicted calls, and returns the number of descriptors in them.
func (p *probe) compare(t *testing.T, made []call) (descriptorCount int) {
	x := p.predict()
	if x.refused != (p.status == http.StatusTooManyRequests) {
		t.Errorf("%s has the status %d, but the model says refused=%t", p, p.status, x.refused)
	}
	if x.refused {
		// A denial cuts the chain of filters short, which the model does not describe.
		return 0
	}
	// The stream-done calls of two filters can arrive in either order.
	unexpected := slices.Clone(made)
	for _, predicted := range x.calls {
		descriptorCount += len(predicted.descriptors)
		if i := slices.IndexFunc(unexpected, predicted.matches); i >= 0 {
			unexpected = slices.Delete(unexpected, i, i+1)
		}
	}
	if len(unexpected) > 0 || len(made) != len(x.calls) {
		t.Errorf("%s made the calls %v\nbut the model predicts %v", p, made, x.calls)
	}
	return descriptorCount
}

func (p *probe) String() string {
	route := "no route"
	if p.route != nil {
		route = p.route.Config.GetName() + " to " + p.route.Cluster
	}
	return fmt.Sprintf("%s%s (%s, full=%t, forwarded=%t)", p.host, p.path, route, p.full, p.forwarded)
}
