package check

import (
	"slices"
	"strings"

	"rls/internal/config"
)

const (
	managerType  = "http_connection_manager.v3.HttpConnectionManager"
	filterType   = "filters.http.ratelimit.v3.RateLimit"
	perRouteType = "filters.http.ratelimit.v3.RateLimitPerRoute"
	readerType   = "filters.http.ext_proc.v3.ExternalProcessor"
)

// scope holds the objects that enclose a part of the configuration. Any of them may be nil, because an EnvoyFilter
// patches a configuration that is not in the file.
type scope struct {
	manager, routeConfig, host, route *config.Value
	// sidecar is set inside an Istio patch for a sidecar.
	sidecar bool
}

type filter struct {
	*config.Value
	scope
}

// list is a rate_limits field: the descriptors that some requests are sent with.
type list struct {
	*config.Value
	scope
	// holder is the filter, per-route configuration, route action or virtual host that has the field.
	holder *config.Value
}

// inventory holds the parts of a configuration that affect rate limits. It finds them by type and by field name,
// wherever they are, so the same code reads a bootstrap, a config dump and EnvoyFilters.
type inventory struct {
	filters []filter
	readers []*config.Value
	lists   []list
	// unwrapped holds the types of messages that were given as a TypedStruct.
	unwrapped map[*config.Value]string
}

func (inv *inventory) is(v *config.Value, suffix string) bool {
	return strings.HasSuffix(v.Get("@type").Text(), suffix) || strings.HasSuffix(inv.unwrapped[v], suffix)
}

func (inv *inventory) walk(v *config.Value, enclosing scope) {
	if typeURL, inner := v.Get("type_url"), v.Get("value"); typeURL != nil && inner != nil {
		inv.unwrapped[inner] = typeURL.Text()
	}
	if v.Get("applyTo") != nil {
		enclosing.sidecar = v.Get("match", "context").Text() == "SIDECAR_INBOUND"
	}
	switch {
	case inv.is(v, "LocalRateLimit"):
		return
	case inv.is(v, managerType):
		enclosing.manager = v
	case inv.is(v, filterType):
		inv.filters = append(inv.filters, filter{v, enclosing})
	case inv.is(v, readerType):
		inv.readers = append(inv.readers, v)
	case v.Get("virtual_hosts") != nil:
		enclosing.routeConfig = v
	case v.Get("routes") != nil:
		enclosing.host = v
	case v.Get("match") != nil && v.Get("route") != nil:
		enclosing.route = v
	}
	if limits := v.Get("rate_limits"); len(limits.Parts()) > 0 {
		inv.lists = append(inv.lists, list{limits, enclosing, v})
	}
	for _, part := range v.Parts() {
		inv.walk(part, enclosing)
	}
}

// filtersOf returns the filters that send a list's descriptors.
func (inv *inventory) filtersOf(l list) []filter {
	return slices.DeleteFunc(slices.Clone(inv.filters), func(f filter) bool {
		switch rds := f.manager.Get("rds", "route_config_name"); {
		case inv.is(l.holder, filterType):
			return f.Value != l.holder
		case l.manager != nil:
			return f.manager != l.manager
		case l.routeConfig != nil && f.manager.Get("http_filters") != nil:
			return rds == nil || rds.Text() != l.routeConfig.Get("name").Text()
		}
		return f.sidecar != l.sidecar
	})
}

// domainOf returns the field that names the domain of a list's calls through a filter.
func (inv *inventory) domainOf(l list, f filter) *config.Value {
	candidates := []*config.Value{l.holder}
	for _, level := range []*config.Value{l.route, l.host, l.routeConfig} {
		candidates = append(candidates, level.Get("typed_per_filter_config").Parts()...)
	}
	for _, candidate := range candidates {
		if domain := candidate.Get("domain"); domain != nil && inv.is(candidate, perRouteType) {
			return domain
		}
	}
	return f.Get("domain")
}
