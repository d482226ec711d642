package model

import (
	"cmp"
	"fmt"
	"slices"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	headermetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	jsonmetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/json_to_metadata/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	setmetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_metadata/v3"
)

// filterNamespacePrefix is followed by the kind of filter in the default namespaces of Envoy's own filters.
const filterNamespacePrefix = "envoy.filters.http."

var (
	// silentKinds are the filters that write no dynamic metadata.
	silentKinds = []string{
		"router", "cors", "csrf", "buffer", "compressor", "decompressor", "health_check", "header_mutation", "local_ratelimit",
		"grpc_web", "grpc_stats", "grpc_http1_bridge", "set_filter_state", "custom_response", "stateful_session",
	}
	// fixedNamespaceKinds are the filters that write only to their default namespace, under keys that the model does not know.
	fixedNamespaceKinds = []string{"ext_authz", "rbac", "fault"}
)

// writing says whether a filter writes a key of dynamic metadata.
type writing struct {
	presence Presence
	// why explains a presence of Never or Unchecked. It is empty if the filter has nothing to do with the key.
	why string
	// constant is the value, if it is always the same.
	constant string
}

var unrelated = writing{presence: Never}

func neverBecause(format string, args ...any) writing {
	return writing{presence: Never, why: fmt.Sprintf(format, args...)}
}

// findWriter looks for a filter that writes an action's metadata before the call reads it. When the stream is done,
// every filter has run.
//
// If a filter is meant to write the key and cannot, that is the answer, even if an unknown filter might write it too.
func (c *Call) findWriter(a *Action, streamDone bool) writing {
	if len(a.Path) == 0 {
		return neverBecause("its metadata_key has no path")
	}
	var obstacle, unknown writing
	earlier := true
	for _, f := range c.route.filters {
		if f.limit == c.Filter && !streamDone {
			earlier = false
		}
		w := c.writes(f, a, streamDone)
		runs, offAt := c.route.levels.runs(f)
		switch {
		case w == unrelated:
		case w.presence == Unchecked:
			if runs && earlier {
				unknown = w
			}
		case !runs:
			obstacle = cmp.Or(obstacle, neverBecause("the filter %q is disabled at %s, and the route does not turn it on", f.name, offAt))
		case !earlier:
			obstacle = cmp.Or(obstacle, neverBecause("the filter %q must come before the rate limit filter", f.name))
		case w.presence == Never:
			obstacle = cmp.Or(obstacle, w)
		default:
			return w
		}
	}
	return cmp.Or(obstacle, unknown, neverBecause("no filter before the rate limit filter writes it"))
}

// writes says whether a filter, if it runs, writes the metadata that an action reads.
func (c *Call) writes(f *httpFilter, a *Action, streamDone bool) writing {
	r := c.route
	switch typed := f.config.(type) {
	case *ratelimitv3.RateLimit:
		if a.Name == f.limit.Namespace {
			return writing{presence: Sometimes}
		}
		return unrelated
	case *extprocv3.ExternalProcessor:
		return c.processorWrites(f, typed, a)
	case *jwtv3.JwtAuthentication:
		return jwtWrites(typed, overridesOf[*jwtv3.PerRouteConfig](r.levels, f), a)
	case *headermetadatav3.Config:
		return headerRulesWrite(effective(r.levels, f, typed), a, streamDone)
	case *jsonmetadatav3.JsonToMetadata:
		return jsonRulesWrite(effective(r.levels, f, typed), a, streamDone)
	case *setmetadatav3.Config:
		return setMetadataWrites(append(overridesOf[*setmetadatav3.Config](r.levels, f), typed), a)
	}
	switch {
	case slices.Contains(silentKinds, f.kind):
		return unrelated
	case !slices.Contains(fixedNamespaceKinds, f.kind):
		return writing{presence: Unchecked, why: fmt.Sprintf("only %s could write it", f.describe())}
	case a.Name == filterNamespacePrefix+f.kind:
		return writing{presence: Sometimes}
	}
	return unrelated
}

func (f *httpFilter) describe() string {
	if f.name == "" {
		return "a filter that was not given"
	}
	return fmt.Sprintf("the filter %q", f.name)
}

func jwtWrites(filter *jwtv3.JwtAuthentication, overrides []*jwtv3.PerRouteConfig, a *Action) writing {
	if a.Name != filterNamespacePrefix+"jwt_authn" {
		return unrelated
	}
	verifies := len(filter.GetRules()) > 0 || filter.GetFilterStateRules() != nil
	if len(overrides) > 0 {
		verifies = !overrides[0].GetDisabled()
	}
	if !verifies {
		return neverBecause("jwt_authn has no requirement for the route")
	}
	for _, provider := range filter.GetProviders() {
		keys := []string{provider.GetPayloadInMetadata(), provider.GetHeaderInMetadata(), provider.GetFailedStatusInMetadata()}
		if slices.Contains(keys, a.Path[0]) {
			return writing{presence: Sometimes}
		}
	}
	return neverBecause("no provider of jwt_authn has payload_in_metadata: %s", a.Path[0])
}

// metadataPair is where a rule of header_to_metadata or json_to_metadata writes.
type metadataPair interface {
	GetMetadataNamespace() string
	GetKey() string
}

func (a *Action) reads(pair metadataPair, kind string) bool {
	return a.Name == cmp.Or(pair.GetMetadataNamespace(), filterNamespacePrefix+kind) && a.Path[0] == pair.GetKey()
}

// appliedRules returns the rules that a filter has applied by the time of a call.
func appliedRules[Rule any](request, response []Rule, streamDone bool) []Rule {
	if streamDone {
		return slices.Concat(request, response)
	}
	return request
}

func headerRulesWrite(filter *headermetadatav3.Config, a *Action, streamDone bool) writing {
	for _, rule := range appliedRules(filter.GetRequestRules(), filter.GetResponseRules(), streamDone) {
		whenPresent := a.reads(rule.GetOnHeaderPresent(), "header_to_metadata")
		whenMissing := a.reads(rule.GetOnHeaderMissing(), "header_to_metadata")
		switch {
		case whenPresent && rule.GetOnHeaderPresent().GetType() == headermetadatav3.Config_NUMBER:
			return neverBecause("header_to_metadata writes a number, and the action reads only text; set type: STRING")
		case whenPresent && whenMissing:
			return writing{presence: Always}
		case whenPresent || whenMissing:
			return writing{presence: Sometimes}
		}
	}
	return unrelated
}

func jsonRulesWrite(filter *jsonmetadatav3.JsonToMetadata, a *Action, streamDone bool) writing {
	for _, rule := range appliedRules(filter.GetRequestRules().GetRules(), filter.GetResponseRules().GetRules(), streamDone) {
		for _, pair := range []metadataPair{rule.GetOnPresent(), rule.GetOnMissing(), rule.GetOnError()} {
			if a.reads(pair, "json_to_metadata") {
				return writing{presence: Sometimes}
			}
		}
	}
	return unrelated
}

func setMetadataWrites(configs []*setmetadatav3.Config, a *Action) writing {
	for _, filter := range configs {
		//nolint:staticcheck // Envoy still obeys these deprecated fields.
		deprecated := &setmetadatav3.Metadata{MetadataNamespace: filter.GetMetadataNamespace(), Value: filter.GetValue()}
		for _, item := range append(slices.Clip(filter.GetMetadata()), deprecated) {
			if item.GetMetadataNamespace() == a.Name && stringAt(item.GetValue(), a.Path) != "" {
				return writing{presence: Always}
			}
		}
	}
	return unrelated
}
