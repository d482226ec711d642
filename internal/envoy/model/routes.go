package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	localv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
)

// addRoutes adds the routes of a route configuration to a chain with these filters.
func (b *builder) addRoutes(chain *Chain, filters []*httpFilter, table *routev3.RouteConfiguration) {
	if table == nil {
		table = &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{{Routes: []*routev3.Route{unknownRoute}}}}
	}
	unused := ""
	if len(chain.Filters) == 0 {
		unused = "no rate limit filter handles these routes"
	} else {
		b.findOpaqueRouting(table)
	}
	tableLevels := levels{}.under(b.level(table.GetTypedPerFilterConfig(), inSharedOverride, filters))
	for _, host := range table.GetVirtualHosts() {
		b.addList(host, host.GetRateLimits(), inHost, unused)
		hostLevels := tableLevels.under(b.level(host.GetTypedPerFilterConfig(), inSharedOverride, filters))
		earlier := newMatchIndex(b.runtime)
		routes := host.GetRoutes()
		if host.GetMatcher() != nil {
			routes = []*routev3.Route{unknownRoute}
		}
		for _, written := range routes {
			b.addList(written.GetRoute(), written.GetRoute().GetRateLimits(), inRoute, unused)
			route := Route{Table: table, Host: host, Config: written, filters: filters, runtime: b.runtime}
			route.levels = hostLevels.under(b.level(written.GetTypedPerFilterConfig(), inRouteOverride, filters))
			route.Unreachable = b.whyUnreachable(written, earlier)
			earlier.add(written)
			for _, variant := range b.perCluster(route) {
				b.addReaders(variant)
				b.addCalls(variant)
				chain.Routes = append(chain.Routes, variant)
			}
		}
	}
}

// unknownRoute stands for routes that the model cannot read, so that the lists of filters and virtual hosts still have a
// route. It may turn on any filter.
var unknownRoute = anyRoute("")

// anyRoute returns a route that forwards and has no settings. It has no match, so it neither shadows nor is shadowed.
func anyRoute(name string) *routev3.Route {
	return &routev3.Route{Name: name, Action: &routev3.Route_Route{Route: new(routev3.RouteAction)}}
}

// findOpaqueRouting records the ways to pick a route that the model does not follow.
func (b *builder) findOpaqueRouting(table *routev3.RouteConfiguration) {
	if vhds := table.GetVhds(); vhds != nil {
		b.hidingGap(b.At(vhds), MissingResource, "the virtual hosts that come by VHDS were not checked")
	}
	specifiers := slices.Clone(table.GetRouteSpecifiers())
	for _, host := range table.GetVirtualHosts() {
		if matcher := host.GetMatcher(); matcher != nil {
			b.hidingGap(b.At(matcher), OpaqueExtension, "the routes in a virtual host's matcher were not checked")
		}
		specifiers = append(specifiers, host.GetRouteSpecifiers()...)
		for _, route := range host.GetRoutes() {
			specifiers = append(specifiers, route.GetRouteSpecifiers()...)
		}
	}
	for _, specifier := range specifiers {
		b.hidingGap(b.At(specifier), OpaqueExtension, "what a route specifier does to the route was not checked")
	}
}

func (b *builder) whyUnreachable(route *routev3.Route, earlier *matchIndex) string {
	if earlier.fraction(route.GetMatch()) == 0 {
		return fmt.Sprintf("the runtime_fraction of the route at %s is 0", b.At(route))
	}
	if isImpossiblePath(route.GetMatch()) {
		return fmt.Sprintf("no request matches the route at %s; a path starts with / and is matched without its query", b.At(route))
	}
	if shadow := earlier.covering(route.GetMatch()); shadow != nil {
		return fmt.Sprintf("the earlier route at %s takes every request of the route at %s; put the more specific route first", b.At(shadow), b.At(route))
	}
	return ""
}

func isImpossiblePath(match *routev3.RouteMatch) bool {
	path := cmp.Or(match.GetPath(), match.GetPrefix(), match.GetPathSeparatedPrefix())
	return path != "" && (!strings.HasPrefix(path, "/") || strings.Contains(path, "?"))
}

// perCluster returns a copy of a route for each of its weighted clusters, or else the route alone.
func (b *builder) perCluster(route Route) []*Route {
	weighted := route.Config.GetRoute().GetWeightedClusters()
	if weighted == nil {
		route.Cluster = route.Config.GetRoute().GetCluster()
		return []*Route{&route}
	}
	var variants []*Route
	for _, cluster := range weighted.GetClusters() {
		variant := route
		variant.Cluster = cluster.GetName()
		variant.levels = route.levels.under(b.level(cluster.GetTypedPerFilterConfig(), inRouteOverride, route.filters))
		if cluster.GetWeight().GetValue() == 0 && weighted.GetRuntimeKeyPrefix() == "" && route.Unreachable == "" {
			variant.Unreachable = fmt.Sprintf("the cluster at %s has no weight", b.At(cluster))
		}
		variants = append(variants, &variant)
	}
	return variants
}

func (b *builder) addCalls(route *Route) {
	for _, f := range route.filters {
		if f.limit != nil {
			b.addCall(route, f)
		}
		if local, ok := f.config.(*localv3.LocalRateLimit); ok {
			b.markLocalUse(route, effective(route.levels, f, local))
		}
	}
}

// markLocalUse marks the lists of a route and its virtual host if a local rate limit reads them.
func (b *builder) markLocalUse(route *Route, local *localv3.LocalRateLimit) {
	if len(local.GetDescriptors()) == 0 || len(local.GetRateLimits()) > 0 {
		return
	}
	for _, l := range []*list{b.lists[route.Config.GetRoute()], b.lists[route.Host]} {
		if l != nil {
			l.usedLocally = true
		}
	}
}

// addCall works out what one rate limit filter sends on a route.
func (b *builder) addCall(route *Route, f *httpFilter) {
	call := &Call{Filter: f.limit, Domain: f.limit.Domain, DomainAt: f.limit.DomainAt, route: route}
	// Envoy uses only the most specific RateLimitPerRoute. It does not merge it with the others.
	var perRoute *ratelimitv3.RateLimitPerRoute
	overrides := overridesOf[*ratelimitv3.RateLimitPerRoute](route.levels, f)
	if len(overrides) > 0 {
		perRoute = overrides[0]
	}
	if perRoute.GetDomain() != "" {
		call.Domain = perRoute.GetDomain()
		call.DomainAt = b.FieldAt(perRoute, "domain")
	}

	candidates := []*list{b.lists[f.config], b.lists[route.Config.GetRoute()], b.lists[route.Host]}
	for _, o := range overrides {
		candidates = append(candidates, b.lists[o])
	}
	if reason := b.whySkipped(route, f); reason != nil {
		withhold(Reason{Why: reason.Why, Switch: reason.Switch, Domain: call.Domain}, candidates...)
		return
	}

	chosen, whyNotOthers := b.chooseLists(route, f, perRoute)
	for _, l := range candidates {
		if l != nil && !slices.Contains(chosen, l) {
			why := whyNotOthers
			if l.typed && l != b.lists[f.config] {
				why = fmt.Sprintf("the more specific RateLimitPerRoute at %s replaces the one that has it", b.At(perRoute))
			}
			withhold(Reason{Why: why, Domain: call.Domain}, l)
		}
	}
	for _, l := range chosen {
		call.Descriptors = join(call.Descriptors, b.take(l, f, call.Domain, route.filters))
	}
	if len(call.Descriptors) == 0 {
		return
	}
	route.Calls = append(route.Calls, call)
	if perRoute == nil && len(chosen) == 1 && chosen[0] == b.lists[route.Config.GetRoute()] && b.lists[route.Host] != nil {
		route.HidesHostListAt = &chosen[0].at
	}
}

// join shares second if first is empty, because most routes send a list that other routes send too.
func join(first, second []*Descriptor) []*Descriptor {
	if len(first) == 0 {
		return second
	}
	return slices.Concat(first, second)
}

// whySkipped says why a filter sends nothing on a route whatever the lists are, or returns nil.
func (b *builder) whySkipped(route *Route, f *httpFilter) *Reason {
	runs, offAt := route.levels.runs(f)
	switch {
	case f.idle != nil:
		return f.idle
	case route.Unreachable != "":
		return &Reason{Why: route.Unreachable}
	case !runs && route.Config != unknownRoute:
		return &Reason{Why: fmt.Sprintf("the filter is disabled at %s", offAt)}
	case route.Config.GetRoute() == nil:
		return &Reason{Why: fmt.Sprintf("the filter skips redirects and direct responses, such as the route at %s", b.At(route.Config))}
	case route.Cluster != "" && b.resources.hasAllClusters && b.resources.clusters[route.Cluster] == nil:
		return &Reason{Why: fmt.Sprintf("the filter skips a route whose cluster does not exist, and there is no cluster %q", route.Cluster)}
	}
	return nil
}

// chooseLists returns the lists that a filter sends on a route, in order, and says why it sends no other.
func (b *builder) chooseLists(route *Route, f *httpFilter, perRoute *ratelimitv3.RateLimitPerRoute) (chosen []*list, whyNotOthers string) {
	for _, l := range []*list{b.lists[perRoute], b.lists[f.config]} {
		if l != nil {
			return []*list{l}, fmt.Sprintf("the rate_limits at %s replace its list", l.at)
		}
	}

	action := route.Config.GetRoute()
	routeList := b.lists[action]
	hostList := b.lists[route.Host]
	if routeList != nil {
		chosen = append(chosen, routeList)
	}
	//nolint:staticcheck // Envoy still obeys this deprecated field, and it wins over vh_rate_limits.
	included := action.GetIncludeVhRateLimits().GetValue() || perRoute.GetVhRateLimits() == ratelimitv3.RateLimitPerRoute_INCLUDE
	switch {
	case hostList == nil:
		return chosen, ""
	case included:
		return append(chosen, hostList), ""
	case perRoute.GetVhRateLimits() == ratelimitv3.RateLimitPerRoute_IGNORE:
		return chosen, fmt.Sprintf("vh_rate_limits is IGNORE at %s", b.FieldAt(perRoute, "vh_rate_limits"))
	case routeList != nil:
		return chosen, fmt.Sprintf("the route's rate_limits at %s replace the virtual host's; to send both, set vh_rate_limits: INCLUDE in a RateLimitPerRoute", routeList.at)
	}
	return []*list{hostList}, ""
}
