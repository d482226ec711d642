package model

import (
	"cmp"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ratelimit/v3"
	"google.golang.org/protobuf/proto"
)

func (b *builder) addListener(listener *listenerv3.Listener) {
	for _, chain := range listener.GetFilterChains() {
		b.addNetworkFilters(chain.GetFilters())
	}
	b.addNetworkFilters(listener.GetDefaultFilterChain().GetFilters())
}

func (b *builder) addNetworkFilters(filters []*listenerv3.Filter) {
	for i, filter := range filters {
		packed := cmp.Or(filter.GetTypedConfig(), b.resources.extensions[filter.GetName()].GetTypedConfig())
		switch typed := b.Unpack(packed).(type) {
		case *hcmv3.HttpConnectionManager:
			b.addManager(typed)
		case *networkv3.RateLimit:
			if i == len(filters)-1 {
				b.refuse(b.At(filter), "Envoy refuses a chain that ends with this filter; put it before the connection manager or the proxy")
			}
			b.addNetworkLimit(filter.GetName(), typed)
		default:
			if packed == nil && filter.GetConfigDiscovery() != nil {
				b.hidingGap(b.At(filter), MissingResource, "the filter %q, which comes by ECDS, was not checked; %s", filter.GetName(), howToGive)
			} else if strings.HasSuffix(packed.GetTypeUrl(), ".ThriftProxy") {
				b.hidingGap(b.At(filter), OpaqueExtension, "the rate limits of a Thrift proxy were not checked")
			}
		}
	}
}

func (b *builder) addNetworkLimit(name string, typed *networkv3.RateLimit) {
	b.validate(typed)
	filter := &Filter{
		At:        b.At(typed),
		Name:      name,
		Domain:    typed.GetDomain(),
		DomainAt:  b.FieldAt(typed, "domain"),
		Service:   b.service(typed.GetRateLimitService().GetGrpcService()),
		Namespace: "envoy.filters.network.ratelimit",
		Enabled:   b.runtime.percent("ratelimit.tcp_filter_enabled"),
		Enforced:  b.runtime.percent("ratelimit.tcp_filter_enforcing"),
		FailsOpen: !typed.GetFailureModeDeny(),
	}
	route := &Route{runtime: b.runtime}
	call := &Call{Filter: filter, Domain: filter.Domain, DomainAt: filter.DomainAt, route: route}
	for _, written := range typed.GetDescriptors() {
		d := &Descriptor{At: b.At(written), Enabled: Share{Fraction: 1}, sent: true}
		for _, entry := range written.GetEntries() {
			d.Actions = append(d.Actions, &Action{At: b.At(entry), Key: entry.GetKey(), Source: ConnectionFormat, Value: entry.GetValue()})
		}
		call.Descriptors = append(call.Descriptors, d)
	}
	b.model.Descriptors = append(b.model.Descriptors, call.Descriptors...)
	if filter.Enabled.Fraction > 0 {
		route.Calls = []*Call{call}
	}
	b.proxy.Chains = append(b.proxy.Chains, &Chain{Filters: []*Filter{filter}, Routes: []*Route{route}})
}

func (b *builder) addManager(manager *hcmv3.HttpConnectionManager) {
	if b.isRepeat(manager) {
		return
	}
	chain := &Chain{Manager: manager}
	filters := b.httpFilters(manager.GetHttpFilters(), chain)
	b.proxy.Chains = append(b.proxy.Chains, chain)
	table := b.tableOf(manager, len(chain.Filters) > 0)
	b.addRoutes(chain, filters, table)

	ownFilters := func(upgrade *hcmv3.HttpConnectionManager_UpgradeConfig) bool { return len(upgrade.GetFilters()) > 0 }
	if slices.ContainsFunc(manager.GetUpgradeConfigs(), ownFilters) && len(chain.Filters) > 0 {
		b.gap(b.FieldAt(manager, "upgrade_configs"), OpaqueExtension, "an upgraded request goes through these filters instead of http_filters, and they were not checked")
	}
}

// isRepeat reports whether the proxy has had a connection manager that differs only in its stat_prefix, and remembers
// this one. Control planes write one for each TLS server name, all with the same routes, and building the routes for
// each of them would take quadratic time.
func (b *builder) isRepeat(manager *hcmv3.HttpConnectionManager) bool {
	if manager.GetRds() == nil {
		return false
	}
	anonymous := proto.CloneOf(manager)
	anonymous.StatPrefix = ""
	key := fingerprint(anonymous)
	seen := b.managers[key]
	b.managers[key] = true
	return seen
}

// tableOf returns a connection manager's route configuration, or nil if it was not given. That is a gap only if the
// manager has a rate limit filter.
func (b *builder) tableOf(manager *hcmv3.HttpConnectionManager, limited bool) *routev3.RouteConfiguration {
	rds := manager.GetRds()
	table := manager.GetRouteConfig()
	if rds != nil {
		table = b.resources.tables[rds.GetRouteConfigName()]
	}
	switch {
	case table != nil || !limited:
	case rds != nil:
		b.hidingGap(b.At(rds), MissingResource, "the routes %q, which come by RDS, were not checked; %s", rds.GetRouteConfigName(), howToGive)
	case manager.GetScopedRoutes() != nil:
		b.hidingGap(b.At(manager.GetScopedRoutes()), OpaqueExtension, "scoped routes were not checked")
	}
	return table
}
