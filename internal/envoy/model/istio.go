package model

import (
	"cmp"
	"maps"
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ratelimit/v3"
	"google.golang.org/protobuf/types/known/anypb"
)

// addMesh models EnvoyFilters. They patch a configuration that is not in the files, so for each workload it applies
// them to a stand-in: unknown filters before a router, and any virtual host with any route.
func (b *builder) addMesh(patches []*patch) {
	b.note("what EnvoyFilters do not show: whether their patches match, and Istio's own clusters, routes and path normalisation")
	mesh := newResources(patches[0].at)
	mesh.isMesh = true
	b.startProxy(mesh)
	slices.SortStableFunc(patches, func(x, y *patch) int { return cmp.Compare(x.priority, y.priority) })
	for _, p := range patches {
		b.addMeshResource(p)
	}
	for _, p := range patches {
		b.addMeshNetworkPatch(p)
	}

	workloads := groupByScope(patches)
	b.addOverlaps(workloads)
	for _, s := range workloads.scopes {
		applied := workloads.patchesFor(s)
		chain := &Chain{Sidecar: s[contextCondition] == "SIDECAR_INBOUND"}
		filters := b.httpFilters(b.patchFilters(applied), chain)
		b.proxy.Chains = append(b.proxy.Chains, chain)
		b.addRoutes(chain, filters, patchRoutes(applied))
	}
}

// addMeshResource records the cluster or the filter configuration that a patch adds.
func (b *builder) addMeshResource(p *patch) {
	if p.operation != "ADD" {
		return
	}
	switch value := p.value.(type) {
	case *clusterv3.Cluster:
		b.resources.clusters[value.GetName()] = value
	case *corev3.TypedExtensionConfig:
		b.resources.extensions[value.GetName()] = value
	}
}

// addMeshNetworkPatch models a patch that is about a listener or its network filters.
func (b *builder) addMeshNetworkPatch(p *patch) {
	switch value := p.value.(type) {
	case *listenerv3.Listener:
		b.addListener(value)
	case *listenerv3.FilterChain:
		b.addNetworkFilters(value.GetFilters())
	case *listenerv3.Filter:
		switch typed := b.Unpack(value.GetTypedConfig()).(type) {
		case *networkv3.RateLimit:
			b.addNetworkLimit(value.GetName(), typed)
		case *hcmv3.HttpConnectionManager:
			if p.operation != "MERGE" {
				b.addManager(typed)
			} else if len(typed.GetHttpFilters()) > 0 || typed.GetRouteSpecifier() != nil {
				b.hidingGap(p.at, OpaqueExtension, "filters and routes that are merged into a connection manager were not checked; check a config dump")
			}
		}
	}
}

// workloads holds the distinct scopes of a set of patches. Each stands for the proxies that meet just its conditions.
type workloads struct {
	scopes []scope
	// byScope holds the indexes in patches of each scope's own patches.
	byScope map[string][]int
	patches []*patch
}

func groupByScope(patches []*patch) *workloads {
	w := &workloads{byScope: map[string][]int{}, patches: patches}
	for i, p := range patches {
		w.add(p.scope)
		w.byScope[p.scope.key()] = append(w.byScope[p.scope.key()], i)
	}
	return w
}

func (w *workloads) add(s scope) {
	if _, exists := w.byScope[s.key()]; !exists {
		w.byScope[s.key()] = nil
		w.scopes = append(w.scopes, s)
	}
}

// patchesFor returns, in order, the patches that apply to every proxy in a scope.
func (w *workloads) patchesFor(s scope) []*patch {
	var indexes []int
	for _, key := range subsets(s.conditions()) {
		indexes = append(indexes, w.byScope[key]...)
	}
	return pick(w.patches, indexes)
}

// addOverlaps handles descriptors whose scope has no rate limit filter for all its proxies. It adds a workload for the
// proxies that this scope shares with each filter's scope.
func (b *builder) addOverlaps(w *workloads) {
	var filterPatches []*patch
	for _, p := range w.patches {
		if b.addsLimitFilter(p) {
			filterPatches = append(filterPatches, p)
		}
	}
	// Many patches can have one scope, so each scope is handled once, at its first patch with descriptors.
	handled := map[string]bool{}
	for _, p := range w.patches {
		if !b.addsDescriptors(p) || handled[p.scope.key()] {
			continue
		}
		handled[p.scope.key()] = true
		if slices.ContainsFunc(w.patchesFor(p.scope), b.addsLimitFilter) {
			continue
		}
		var nested, possible []scope
		for _, filter := range filterPatches {
			if !p.scope.overlaps(filter.scope) {
				continue
			}
			shared := maps.Clone(p.scope)
			maps.Copy(shared, filter.scope)
			possible = append(possible, shared)
			if p.scope.hasLabelsOf(filter.scope) || filter.scope.hasLabelsOf(p.scope) {
				nested = append(nested, shared)
			}
		}
		if nested != nil {
			possible = nested
		} else if possible != nil {
			b.gap(p.at, OpaqueExtension, "this patch and the rate limit filter select pods by different labels, and whether a pod has both was not checked")
		}
		for _, shared := range possible {
			w.add(shared)
		}
	}
}

func (b *builder) addsLimitFilter(p *patch) bool {
	filter, ok := p.value.(*hcmv3.HttpFilter)
	if !ok || p.operation == "MERGE" {
		return false
	}
	_, isLimit := b.Unpack(b.filterConfig(filter)).(*ratelimitv3.RateLimit)
	return isLimit
}

func (b *builder) addsDescriptors(p *patch) bool {
	switch value := p.value.(type) {
	case *routev3.RouteConfiguration:
		return len(value.GetVirtualHosts()) > 0 || b.hasPerRoute(value.GetTypedPerFilterConfig())
	case *routev3.VirtualHost:
		return len(value.GetRateLimits()) > 0 || len(value.GetRoutes()) > 0 || b.hasPerRoute(value.GetTypedPerFilterConfig())
	case *routev3.Route:
		return len(value.GetRoute().GetRateLimits()) > 0 || b.hasPerRoute(value.GetTypedPerFilterConfig())
	}
	return false
}

func (b *builder) hasPerRoute(overrides map[string]*anypb.Any) bool {
	for _, packed := range overrides {
		switch b.Unpack(packed).(type) {
		case *ratelimitv3.RateLimitPerRoute, *routev3.FilterConfig:
			return true
		}
	}
	return false
}

// patchFilters returns the HTTP filters that the patches leave. The one without a name stands for Istio's own.
func (b *builder) patchFilters(patches []*patch) []*hcmv3.HttpFilter {
	istios := new(hcmv3.HttpFilter)
	filters := []*hcmv3.HttpFilter{istios, {Name: routerName}}
	for _, p := range patches {
		filter, ok := p.value.(*hcmv3.HttpFilter)
		if !ok {
			continue
		}
		anchor := slices.IndexFunc(filters, func(f *hcmv3.HttpFilter) bool { return f.GetName() == p.anchor })
		anchorGiven := anchor >= 0 && p.anchor != ""
		if !anchorGiven {
			anchor = slices.Index(filters, istios)
		}
		switch p.operation {
		case "INSERT_FIRST":
			filters = slices.Insert(filters, 0, filter)
		case "INSERT_BEFORE":
			if p.anchor == "" {
				anchor = 0
			} else if !anchorGiven {
				// The anchor is one of Istio's filters, and others of them may come before it.
				anchor++
			}
			filters = slices.Insert(filters, anchor, filter)
		case "INSERT_AFTER":
			if p.anchor == "" {
				anchor = len(filters) - 1
			}
			filters = slices.Insert(filters, anchor+1, filter)
		case "ADD":
			filters = slices.Insert(filters, slices.Index(filters, istios)+1, filter)
			b.gapIfAboutLimits(p, filter, "the place that ADD gives this filter was not checked; use INSERT_BEFORE with the router as subFilter")
		case "REPLACE", "REMOVE":
			if anchorGiven {
				filters = slices.Delete(filters, anchor, anchor+1)
			}
			if p.operation == "REPLACE" {
				filters = slices.Insert(filters, anchor, filter)
			}
		default:
			b.gapIfAboutLimits(p, filter, "what this patch changes in the filter was not checked; check a config dump")
		}
	}
	return filters
}

func (b *builder) gapIfAboutLimits(p *patch, filter *hcmv3.HttpFilter, message string) {
	switch b.Unpack(filter.GetTypedConfig()).(type) {
	case *ratelimitv3.RateLimit, *extprocv3.ExternalProcessor:
		b.gap(p.at, OpaqueExtension, "%s", message)
	}
}
