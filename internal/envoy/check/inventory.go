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

// place is what stands around a part of the configuration. Any of it may be nil: an EnvoyFilter
// patches a configuration that is not in the file.
type place struct {
	manager, routeConfig, host, route *config.Value
	// sidecar is set inside an Istio patch for a sidecar.
	sidecar bool
}

type filter struct {
	*config.Value
	place
}

// list is a rate_limits field: the descriptors that some requests are sent with.
type list struct {
	*config.Value
	place
	// holder is the filter, per-route configuration, route action or virtual host that has the field.
	holder *config.Value
}

// survey is the parts of a configuration that bear on rate limits. It finds them by type and by
// field name, wherever they are, and so reads a bootstrap, a config dump and EnvoyFilters alike.
type survey struct {
	filters []filter
	readers []*config.Value
	lists   []list
	// unwrapped holds the types of messages that were given as a TypedStruct.
	unwrapped map[*config.Value]string
}

func (s *survey) is(v *config.Value, suffix string) bool {
	return strings.HasSuffix(v.Get("@type").Text(), suffix) || strings.HasSuffix(s.unwrapped[v], suffix)
}

func (s *survey) walk(v *config.Value, at place) {
	if typeURL, inner := v.Get("type_url"), v.Get("value"); typeURL != nil && inner != nil {
		s.unwrapped[inner] = typeURL.Text()
	}
	if v.Get("applyTo") != nil {
		at.sidecar = v.Get("match", "context").Text() == "SIDECAR_INBOUND"
	}
	switch {
	case s.is(v, "LocalRateLimit"):
		return
	case s.is(v, managerType):
		at.manager = v
	case s.is(v, filterType):
		s.filters = append(s.filters, filter{v, at})
	case s.is(v, readerType):
		s.readers = append(s.readers, v)
	case v.Get("virtual_hosts") != nil:
		at.routeConfig = v
	case v.Get("routes") != nil:
		at.host = v
	case v.Get("match") != nil && v.Get("route") != nil:
		at.route = v
	}
	if limits := v.Get("rate_limits"); len(limits.Parts()) > 0 {
		s.lists = append(s.lists, list{limits, at, v})
	}
	for _, part := range v.Parts() {
		s.walk(part, at)
	}
}

// filtersOf returns the filters that send a list's descriptors.
func (s *survey) filtersOf(l list) []filter {
	return slices.DeleteFunc(slices.Clone(s.filters), func(f filter) bool {
		switch rds := f.manager.Get("rds", "route_config_name"); {
		case s.is(l.holder, filterType):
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
func (s *survey) domainOf(l list, f filter) *config.Value {
	candidates := []*config.Value{l.holder}
	for _, level := range []*config.Value{l.route, l.host, l.routeConfig} {
		candidates = append(candidates, level.Get("typed_per_filter_config").Parts()...)
	}
	for _, candidate := range candidates {
		if domain := candidate.Get("domain"); domain != nil && s.is(candidate, perRouteType) {
			return domain
		}
	}
	return f.Get("domain")
}
