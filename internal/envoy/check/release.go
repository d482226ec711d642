package check

import (
	"slices"

	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/envoy/model"
	"rls/internal/service"
)

func isRelease(d *model.Descriptor) bool {
	return len(d.Actions) > 0 && d.Actions[0].Key == service.ReleaseTokenKey
}

func actionFor(d *model.Descriptor, key string) *model.Action {
	for _, a := range d.Actions {
		if a.Key == key {
			return a
		}
	}
	return nil
}

// hold is a slot that a route takes on a rule with release_on.
type hold struct {
	filter *model.Filter
	// tokenKey is the key of the slot's token, in the filter's namespace.
	tokenKey   string
	descriptor *model.Descriptor
	rule       *descriptors.Node
}

// tokenKeyOf returns the key of dynamic metadata under which rls answers a call with a release token.
func tokenKeyOf(call *model.Call) string {
	if slices.ContainsFunc(call.Descriptors, isFacts) {
		return facts.TokenKey
	}
	return service.ReleaseTokenKey
}

// checkReleases judges a route's release descriptors, and whether they give back what the route holds.
//
// A route may keep its slots on purpose, so a missing release is an error only if no route has one for the rule.
func (c *checker) checkReleases(chain *model.Chain, route *model.Route, holds []hold) {
	var releases []*model.Descriptor
	for _, call := range route.Calls {
		for _, d := range call.Descriptors {
			if isRelease(d) {
				c.checkRelease(chain, d)
				releases = append(releases, d)
			}
		}
	}

	type tokenPlace struct{ namespace, key string }
	holders := map[tokenPlace]*model.Filter{}
	for _, h := range holds {
		// A rule that releases with no status limits requests in flight.
		inFlight := h.rule.Settings.ReleaseOn.Covers("", "")
		i := slices.IndexFunc(releases, func(d *model.Descriptor) bool {
			return readsToken(d, h.filter, h.tokenKey) && (inFlight || actionFor(d, service.ReleaseStatusKey) != nil)
		})
		if i < 0 {
			if inFlight {
				c.leaks = append(c.leaks, h)
			}
			continue
		}
		c.useOf(h.rule).released = true
		if status := actionFor(releases[i], service.ReleaseStatusKey); inFlight && status != nil && status.Source == model.Expression && !status.Optional {
			c.warnf(status.At, CodeLostRelease, "a client that hangs up has no status, so Envoy drops this descriptor and the slot stays taken; set skip_if_error: true")
		}
		place := tokenPlace{namespace: h.filter.Namespace, key: h.tokenKey}
		if other := holders[place]; other != nil && other != h.filter {
			c.warnf(h.filter.At, CodeLostRelease, "this filter overwrites the release token of the filter at %s; give it its own metadata_namespace", other.At)
		}
		holders[place] = h.filter
	}
}

// readsToken reports whether a release descriptor has a filter's token. If it takes the token from anything other
// than dynamic metadata, such as an expression, it is assumed to.
func readsToken(release *model.Descriptor, filter *model.Filter, key string) bool {
	token := release.Actions[0]
	return token.Source != model.DynamicMetadata || token.Name == filter.Namespace && slices.Equal(token.Path, []string{key})
}

func (c *checker) checkRelease(chain *model.Chain, d *model.Descriptor) {
	if !d.OnStreamDone {
		c.errorf(d.At, "the release descriptor is sent before there is a token; add apply_on_stream_done: true")
	}
	token := d.Actions[0]
	readsTokenOf := func(filter *model.Filter) bool {
		return readsToken(d, filter, service.ReleaseTokenKey) || readsToken(d, filter, facts.TokenKey)
	}
	if token.Source != model.DynamicMetadata {
		c.warnf(token.At, CodeUncheckedMetadata, "whether this is the token was not checked, since it is not read by a metadata action")
	} else if !slices.ContainsFunc(chain.Filters, readsTokenOf) {
		c.errorf(token.At, "no slot comes back, because the token is not in %s; read it with metadata_key: {key: %s, path: [key: %s]}",
			metadataName(token), chain.Filters[0].Namespace, service.ReleaseTokenKey)
	}
	if actionFor(d, service.ReleaseStatusKey) != nil && actionFor(d, service.ReleaseDetailsKey) == nil {
		c.warnf(d.At, CodeReleaseDetails, "the release descriptor has no %s entry, so Envoy's own 504 after a timeout gives the slot back; add response.code_details",
			service.ReleaseDetailsKey)
	}
}

// reportLeaks warns of the routes that never release a rule for requests in flight, although others do.
func (c *checker) reportLeaks() {
	for _, h := range c.leaks {
		if c.useOf(h.rule).released {
			c.warnf(h.descriptor.At, CodeLostRelease,
				"the rule at %s limits requests in flight, but a route that sends this has no release descriptor, so each request holds its slot for the whole window", h.rule.At)
		}
	}
}
