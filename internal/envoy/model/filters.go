package model

import (
	"cmp"
	"slices"
	"strings"

	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"rls/internal/descriptors"
)

const (
	// filterTypePrefix is followed by the kind of filter in the type names of Envoy's own HTTP filters.
	filterTypePrefix = "envoy.extensions.filters.http."
	routerName       = "envoy.filters.http.router"
	defaultNamespace = "envoy.filters.http.ratelimit"
)

// httpFilter is an item of a connection manager's http_filters.
type httpFilter struct {
	at   descriptors.Position
	name string
	// kind is the short name of one of Envoy's own filters, such as "router". It is empty for any other.
	kind     string
	disabled bool
	// config is nil if the model does not look into filters of this kind.
	config proto.Message
	// limit is set for a rate limit filter, and idle if that sends nothing on any route.
	limit *Filter
	idle  *Reason
}

// httpFilters reads a chain's filters, and adds the rate limit filters to the chain.
func (b *builder) httpFilters(written []*hcmv3.HttpFilter, chain *Chain) []*httpFilter {
	var filters []*httpFilter
	afterRouter := false
	for _, item := range written {
		packed := b.filterConfig(item)
		f := &httpFilter{at: b.At(item), name: item.GetName(), kind: kindOf(item, packed), disabled: item.GetDisabled(), config: b.Unpack(packed)}
		filters = append(filters, f)
		switch f.kind {
		case "router":
			afterRouter = true
		case "composite", "filter_chain":
			b.hidingGap(f.at, OpaqueExtension, "the filters that %q runs were not checked", f.name)
		}
		if typed, ok := f.config.(*ratelimitv3.RateLimit); ok {
			f.limit = b.newFilter(f.name, typed, chain.Manager)
			f.idle = whyIdle(f.limit, chain.Manager)
			chain.Filters = append(chain.Filters, f.limit)
			b.addList(typed, typed.GetRateLimits(), inFilter, "its filter has no route")
			if afterRouter {
				b.refuse(f.at, "Envoy refuses a filter that comes after the router; put this one before it")
			}
		}
	}
	return filters
}

// filterConfig returns a filter's configuration. It looks for one that comes by ECDS, and inside a matcher.
func (b *builder) filterConfig(filter *hcmv3.HttpFilter) *anypb.Any {
	packed := filter.GetTypedConfig()
	if discovery := filter.GetConfigDiscovery(); discovery != nil {
		packed = b.resources.extensions[filter.GetName()].GetTypedConfig()
		if packed == nil && slices.ContainsFunc(discovery.GetTypeUrls(), mayHoldLimits) {
			b.hidingGap(b.At(filter), MissingResource, "the filter %q, which comes by ECDS, was not checked; %s", filter.GetName(), howToGive)
		}
	}
	wrapper, ok := b.Unpack(packed).(*matchingv3.ExtensionWithMatcher)
	if !ok {
		return packed
	}
	packed = wrapper.GetExtensionConfig().GetTypedConfig()
	_, isLimit := b.Unpack(packed).(*ratelimitv3.RateLimit)
	_, isProcessor := b.Unpack(packed).(*extprocv3.ExternalProcessor)
	if isLimit || isProcessor && !b.skipsOnlyBodiless(wrapper) {
		b.gap(b.At(wrapper), OpaqueExtension, "the matcher that lets requests skip the filter %q was not checked", filter.GetName())
	}
	return packed
}

func mayHoldLimits(typeURL string) bool {
	return strings.Contains(typeURL, filterTypePrefix+"ratelimit.") || strings.HasSuffix(typeURL, ".ExtensionWithMatcher")
}

func kindOf(filter *hcmv3.HttpFilter, packed *anypb.Any) string {
	if packed == nil && filter.GetName() == routerName {
		return "router"
	}
	rest, isEnvoys := strings.CutPrefix(string(packed.MessageName()), filterTypePrefix)
	if !isEnvoys {
		return ""
	}
	kind, _, _ := strings.Cut(rest, ".")
	return kind
}

func (b *builder) newFilter(name string, typed *ratelimitv3.RateLimit, manager *hcmv3.HttpConnectionManager) *Filter {
	b.validate(typed)
	filter := &Filter{
		At:        b.At(typed),
		Name:      name,
		Domain:    typed.GetDomain(),
		DomainAt:  b.FieldAt(typed, "domain"),
		Service:   b.service(typed.GetRateLimitService().GetGrpcService()),
		Namespace: cmp.Or(typed.GetMetadataNamespace(), defaultNamespace),
		Enabled:   b.runtime.fractionOrPercent("filter_enabled", typed.GetFilterEnabled(), "ratelimit.http_filter_enabled"),
		Enforced:  b.runtime.fractionOrPercent("filter_enforced", typed.GetFilterEnforced(), "ratelimit.http_filter_enforcing"),
		FailsOpen: !typed.GetFailureModeDeny(),
	}
	if percent := typed.GetFailureModeDenyPercent(); percent != nil {
		filter.FailsOpen = b.runtime.fraction("failure_mode_deny_percent", percent).Fraction < 1
	}
	requestType := typed.GetRequestType()
	if requestType == "internal" || requestType == "external" && hasInternalRequests(manager) {
		filter.RequestType = requestType
	}
	return filter
}

// hasInternalRequests reports whether a connection manager takes any request as internal. Since Envoy 1.33 it does so
// only for the addresses that it is given.
func hasInternalRequests(manager *hcmv3.HttpConnectionManager) bool {
	addresses := manager.GetInternalAddressConfig()
	return len(addresses.GetCidrRanges()) > 0 || addresses.GetUnixSockets()
}

// whyIdle says why a filter skips every request, or returns nil.
func whyIdle(filter *Filter, manager *hcmv3.HttpConnectionManager) *Reason {
	switch {
	case filter.Enabled.Fraction == 0:
		return &Reason{Why: filter.Enabled.Setting + " turns the filter off", Switch: true}
	case filter.RequestType == "internal" && manager != nil && !hasInternalRequests(manager):
		return &Reason{Why: "the filter has request_type: internal, and without internal_address_config no request is internal"}
	}
	return nil
}
