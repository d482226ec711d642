package model

import (
	"cmp"
	"maps"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/anypb"
)

// routePatches holds the patches of virtual hosts and routes, by the names that they match.
type routePatches struct {
	all []*patch
	// byTarget holds indexes in all, so that the patches of several targets can be put back in order.
	byTarget map[routeTarget][]int
	// hosts and routes list the names that are matched: of hosts, and of the routes in each.
	hosts  []string
	routes map[string][]string
}

// routeTarget names a virtual host and a route. An empty name matches any.
type routeTarget struct{ host, route string }

// patchRoutes returns the route configuration that the patches make of the stand-in. It has a virtual host and a route
// for each name that a patch matches, and one without a name for all others.
//
// It does not use proto.Merge, because that copies messages and a copy has no position.
func patchRoutes(patches []*patch) *routev3.RouteConfiguration {
	table := new(routev3.RouteConfiguration)
	index := routePatches{all: patches, byTarget: map[routeTarget][]int{}, routes: map[string][]string{}}
	for i, p := range patches {
		switch value := p.value.(type) {
		case *routev3.RouteConfiguration:
			table.VirtualHosts = append(table.VirtualHosts, value.GetVirtualHosts()...)
			table.TypedPerFilterConfig = mergeOverrides(table.TypedPerFilterConfig, value.GetTypedPerFilterConfig())
		case *routev3.VirtualHost:
			if p.operation == "MERGE" {
				index.add(routeTarget{host: p.host}, i)
			} else if p.operation != "REMOVE" {
				table.VirtualHosts = append(table.VirtualHosts, value)
			}
		case *routev3.Route:
			if p.operation == "MERGE" {
				index.add(routeTarget{host: p.host, route: p.route}, i)
			} else if p.operation != "REMOVE" {
				index.add(routeTarget{host: p.host}, i)
			}
		}
	}
	for _, name := range withAny(index.hosts) {
		table.VirtualHosts = append(table.VirtualHosts, index.host(name))
	}
	return table
}

func (x *routePatches) add(target routeTarget, i int) {
	x.byTarget[target] = append(x.byTarget[target], i)
	x.hosts = append(x.hosts, target.host)
	x.routes[target.host] = append(x.routes[target.host], target.route)
}

// withAny returns the distinct names, and the empty one.
func withAny(names ...[]string) []string {
	all := append(slices.Concat(names...), "")
	slices.Sort(all)
	return slices.Compact(all)
}

// matching returns, in order, the patches that match a route of a virtual host.
func (x *routePatches) matching(host, route string) []*patch {
	var indexes []int
	for _, target := range []routeTarget{{}, {host: host}, {route: route}, {host: host, route: route}} {
		indexes = append(indexes, x.byTarget[target]...)
	}
	return pick(x.all, indexes)
}

// pick returns the patches at some indexes, in their original order and each once.
func pick(patches []*patch, indexes []int) []*patch {
	slices.Sort(indexes)
	var picked []*patch
	for _, i := range slices.Compact(indexes) {
		picked = append(picked, patches[i])
	}
	return picked
}

func (x *routePatches) host(name string) *routev3.VirtualHost {
	host := &routev3.VirtualHost{Name: name}
	for _, p := range x.matching(name, "") {
		switch value := p.value.(type) {
		case *routev3.VirtualHost:
			host.RateLimits = append(host.RateLimits, value.GetRateLimits()...)
			host.Routes = append(host.Routes, value.GetRoutes()...)
			host.TypedPerFilterConfig = mergeOverrides(host.TypedPerFilterConfig, value.GetTypedPerFilterConfig())
		case *routev3.Route:
			if p.operation == "ADD" || p.operation == "INSERT_AFTER" {
				host.Routes = append(host.Routes, value)
			} else if p.operation != "MERGE" {
				host.Routes = slices.Insert(host.Routes, 0, value)
			}
		}
	}
	for _, route := range withAny(x.routes[""], x.routes[name]) {
		host.Routes = append(host.Routes, x.route(name, route))
	}
	return host
}

func (x *routePatches) route(host, name string) *routev3.Route {
	route := anyRoute(name)
	action := route.GetRoute()
	for _, p := range x.matching(host, name) {
		value, ok := p.value.(*routev3.Route)
		if !ok || p.operation != "MERGE" {
			continue
		}
		route.TypedPerFilterConfig = mergeOverrides(route.TypedPerFilterConfig, value.GetTypedPerFilterConfig())
		route.Metadata = cmp.Or(value.GetMetadata(), route.Metadata)
		action.RateLimits = append(action.RateLimits, value.GetRoute().GetRateLimits()...)
		//nolint:staticcheck // Envoy still obeys this deprecated field.
		action.IncludeVhRateLimits = cmp.Or(value.GetRoute().GetIncludeVhRateLimits(), action.IncludeVhRateLimits)
	}
	return route
}

// mergeOverrides adds the entries of from to into. As in a protobuf merge, an entry replaces one with the same key.
func mergeOverrides(into, from map[string]*anypb.Any) map[string]*anypb.Any {
	if into == nil {
		return maps.Clone(from)
	}
	maps.Copy(into, from)
	return into
}
