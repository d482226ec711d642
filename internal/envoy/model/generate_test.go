package model_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"rls/internal/envoy/model"
	"rls/internal/testenv"
)

// generator writes a random configuration that Envoy accepts, in YAML's flow style.
//
// Every input that an action reads is either in a request or not, as probe.full says. Responses name their route and
// their weighted cluster, and calls name their request and their filter.
type generator struct {
	*rand.Rand
	// names counts the names that have been made up, so that no two are the same.
	names int
}

func newGenerator(seed int) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
}

func (g *generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

// maybe returns text with a probability in percent, and otherwise nothing.
func (g *generator) maybe(percent int, text string) string {
	if g.IntN(100) < percent {
		return text
	}
	return ""
}

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

// several returns a list of from one to most items.
func (g *generator) several(most int, item func() string) string {
	items := make([]string, 1+g.IntN(most))
	for i := range items {
		items[i] = item()
	}
	return list(items...)
}

func join(parts []string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// list and mapping leave out the parts that are empty.
func list(items ...string) string     { return "[" + join(items) + "]" }
func mapping(fields ...string) string { return "{" + join(fields) + "}" }

// typed writes an Any, now and then as a TypedStruct.
func (g *generator) typed(typeName string, fields ...string) string {
	if g.IntN(8) > 0 {
		return plainTyped(typeName, fields...)
	}
	return mapping(`"@type": type.googleapis.com/xds.type.v3.TypedStruct`, "type_url: type.googleapis.com/envoy."+typeName, "value: "+mapping(fields...))
}

func plainTyped(typeName string, fields ...string) string {
	return mapping(`"@type": type.googleapis.com/envoy.`+typeName, join(fields))
}

func (g *generator) bootstrap(listeners []string, service, upstream string) string {
	cluster := func(name, addr, options string) string {
		endpoint := "[lb_endpoints: [endpoint: {address: " + socket(addr) + "}]]"
		return mapping("name: "+name, "load_assignment: {cluster_name: "+name+", endpoints: "+endpoint+"}", options)
	}
	runtime := mapping(
		"ratelimit: {zero.http_filter_enabled: 0, full: {http_filter_enabled: 100}}",
		"switch.zero: 0, switch.full: {numerator: 10000, denominator: TEN_THOUSAND}",
		g.maybe(50, model.FormatFeature+": true"),
		"envoy.features.enable_all_deprecated_features: true",
	)
	clusters := list(cluster("rls", service, "http2_protocol_options: {}"), cluster("app1", upstream, ""), cluster("app2", upstream, ""))
	return "node: {id: test, cluster: edge}\n" +
		"layered_runtime: {layers: [{name: static, static_layer: " + runtime + "}]}\n" +
		"static_resources:\n  clusters: " + clusters + "\n  listeners:\n  - " + strings.Join(listeners, "\n  - ") + "\n"
}

func socket(addr string) string {
	return "{socket_address: {address: 127.0.0.1, port_value: " + testenv.Port(addr) + "}}"
}

func (g *generator) listener(addr string) string {
	filters := []string{g.limitFilter("first"), g.maybe(50, g.limitFilter("second")), g.maybe(70, g.readerFilter()), g.maybe(50, g.metadataFilter())}
	g.Shuffle(len(filters), func(i, j int) { filters[i], filters[j] = filters[j], filters[i] })
	router := mapping("name: router", "typed_config: "+plainTyped("extensions.filters.http.router.v3.Router"))
	table := mapping("validate_clusters: false", g.overrides(15), "virtual_hosts: "+list(g.host(hosts[0]), g.host(hosts[1])))
	manager := plainTyped("extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
		"stat_prefix: test, use_remote_address: true",
		g.maybe(50, "internal_address_config: {cidr_ranges: [{address_prefix: 127.0.0.0, prefix_len: 8}]}"),
		"http_filters: "+list(append(filters, router)...),
		"route_config: "+table,
	)
	return mapping("address: "+socket(addr), "filter_chains: [filters: [{name: manager, typed_config: "+manager+"}]]")
}

func (g *generator) share(field string) string {
	return fmt.Sprintf("%s: {default_value: {numerator: %s}, runtime_key: switch.%s}", field, g.oneOf("0", "100", "100"), g.oneOf("zero", "full", "unset", "unset"))
}

func (g *generator) limitFilter(name string) string {
	metadata := fmt.Sprintf(`[{key: request, value: "%%REQ(x-probe)%%"}, {key: filter, value: %s}]`, name)
	config := g.typed("extensions.filters.http.ratelimit.v3.RateLimit",
		"domain: "+name+", timeout: 60s, failure_mode_deny: true",
		"rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}, initial_metadata: "+metadata+"}}",
		g.maybe(25, "stage: 1"),
		g.maybe(25, "request_type: "+g.oneOf("internal", "external", "both")),
		g.maybe(15, g.share("filter_enabled")),
		g.maybe(25, g.share("filter_enforced")),
		g.maybe(25, "metadata_namespace: answers"),
		g.maybe(20, g.rateLimits(true)),
	)
	return mapping("name: "+name, g.maybe(15, "disabled: true"), "typed_config: "+config)
}

func (g *generator) readerFilter() string {
	config := g.typed("extensions.filters.http.ext_proc.v3.ExternalProcessor",
		"message_timeout: 60s",
		"grpc_service: "+mapping("envoy_grpc: {cluster_name: rls}", g.maybe(70, "initial_metadata: "+g.fields())),
		g.mode(),
		g.maybe(90, g.namespaces()),
	)
	return mapping("name: reader", g.maybe(15, "disabled: true"), "typed_config: "+config)
}

func (g *generator) fields() string {
	return `[{key: rls-fields, value: "` + g.oneOf("email", "email", "phone", "phone, email") + `"}]`
}

// mode leaves out the modes in which the reader and the rate limit filter race.
func (g *generator) mode() string {
	return "processing_mode: {response_header_mode: SKIP, request_body_mode: " + g.oneOf("BUFFERED", "BUFFERED", "BUFFERED", "BUFFERED_PARTIAL", "NONE") + "}"
}

func (g *generator) namespaces() string {
	return "metadata_options: {receiving_namespaces: {untyped: [" + g.oneOf("rls", "rls", "rls", "other") + "]}}"
}

func (g *generator) metadataFilter() string {
	const pair = "{metadata_namespace: copied, key: in, value: v}"
	config := g.oneOf(
		g.typed("extensions.filters.http.header_to_metadata.v3.Config",
			"request_rules: ["+mapping("header: x-in", "on_header_present: "+pair, g.maybe(30, "on_header_missing: "+pair))+"]"),
		g.typed("extensions.filters.http.set_metadata.v3.Config", "metadata: [{metadata_namespace: copied, value: {in: v}}]"),
	)
	return mapping("name: metadata", "typed_config: "+config)
}

func (g *generator) host(name string) string {
	var routes []string
	for range g.IntN(6) {
		routes = append(routes, g.route(g.match()))
	}
	routes = append(routes, g.maybe(85, g.route("{prefix: /}")))
	return mapping("name: "+name, "domains: ["+name+"]", g.maybe(70, g.rateLimits(false)), g.overrides(20), "routes: "+list(routes...))
}

func addsHeader(name, value string) string {
	return fmt.Sprintf("response_headers_to_add: [header: {key: %s, value: %s}]", name, value)
}

func (g *generator) route(match string) string {
	name := g.name("route")
	action := g.forwarding()
	if g.IntN(7) == 0 {
		action = g.oneOf("redirect: {path_redirect: /elsewhere}", "direct_response: {status: 200}")
	}
	metadata := g.maybe(50, "metadata: {filter_metadata: {labels: {in: "+g.oneOf("gold", "7")+"}}}")
	return mapping("name: "+name, addsHeader("x-route", name), "match: "+match, action, metadata, g.overrides(30))
}

// match returns a match that some request to one of paths meets, unless an earlier route covers it alone.
func (g *generator) match() string {
	path := g.oneOf("/a", "/a/b")
	specifier := g.oneOf(
		"path: "+path, "path: "+path, "path_separated_prefix: "+path, "prefix: "+path, "prefix: /",
		"safe_regex: {regex: '"+g.oneOf(path, path+".*", "/a/b[x]")+"'}",
	)
	return mapping(specifier,
		g.maybe(30, "case_sensitive: "+g.oneOf("false", "false", "true")),
		g.maybe(30, "headers: [{name: x-flag, present_match: true}]"),
		g.maybe(8, g.share("runtime_fraction")),
	)
}

func (g *generator) forwarding() string {
	weighted := func(name, weight string) string {
		return mapping("name: "+name, "weight: "+weight, addsHeader("x-cluster", name), g.overrides(40))
	}
	target := "cluster: " + g.oneOf("app1", "app1", "app1", "app2", "app2", "app2", "missing")
	if g.IntN(4) == 0 {
		target = "weighted_clusters: {clusters: " + list(weighted("app1", "1"), weighted("app2", g.oneOf("0", "1", "1"))) + "}"
	}
	return "route: " + mapping(target, g.maybe(55, g.rateLimits(false)), g.maybe(20, "include_vh_rate_limits: "+g.oneOf("true", "false")))
}

// overrides returns a typed_per_filter_config that has each key with a probability in percent.
func (g *generator) overrides(percent int) string {
	var entries []string
	for _, key := range []string{"first", "second", "envoy.filters.http.ratelimit"} {
		entries = append(entries, g.maybe(percent, key+": "+g.wrap(g.limitOverride())))
	}
	entries = append(entries, g.maybe(percent, "reader: "+g.wrap(g.readerOverride())))
	return "typed_per_filter_config: " + mapping(entries...)
}

func (g *generator) wrap(config string) string {
	const filterConfig = "config.route.v3.FilterConfig"
	return g.oneOf(
		config, config, config, config,
		plainTyped(filterConfig, "config: "+config),
		plainTyped(filterConfig, "config: {}"),
		plainTyped(filterConfig, "disabled: true", g.maybe(50, "config: "+config)),
	)
}

func (g *generator) limitOverride() string {
	return g.typed("extensions.filters.http.ratelimit.v3.RateLimitPerRoute",
		g.maybe(60, "vh_rate_limits: "+g.oneOf("OVERRIDE", "INCLUDE", "IGNORE")),
		g.maybe(40, "override_option: "+g.oneOf("DEFAULT", "OVERRIDE_POLICY", "INCLUDE_POLICY", "IGNORE_POLICY")),
		g.maybe(30, "domain: "+g.name("domain")),
		g.maybe(40, g.rateLimits(true)),
	)
}

func (g *generator) readerOverride() string {
	settings := "overrides: " + mapping(g.maybe(60, "grpc_initial_metadata: "+g.fields()), g.maybe(30, g.mode()), g.maybe(20, g.namespaces()))
	return g.typed("extensions.filters.http.ext_proc.v3.ExtProcPerRoute", g.oneOf(settings, settings, settings, "disabled: true"))
}

// rateLimits writes a list for a filter or a RateLimitPerRoute if typed is set, and otherwise for a route or a host.
func (g *generator) rateLimits(typed bool) string {
	return "rate_limits: " + g.several(3, func() string {
		fields := []string{
			"actions: " + g.several(3, func() string { return g.action(typed) }),
			g.maybe(20, "apply_on_stream_done: true"),
			g.maybe(20, "hits_addend: {number: "+g.oneOf("0", "5")+"}"),
			g.maybe(10, "limit: {rate_limit: {requests_per_unit: 9, unit: HOUR}}"),
		}
		if !typed {
			fields = append(fields, g.maybe(25, "stage: "+g.oneOf("0", "1", "1", "2")), g.maybe(15, "disable_key: "+g.oneOf("zero", "full", "unset")))
		}
		return mapping(fields...)
	})
}

func (g *generator) action(typed bool) string {
	key := "descriptor_key: " + g.name("key")
	value := g.maybe(60, key+", ") + "descriptor_value: " + g.name("value")
	skip := g.maybe(40, "skip_if_absent: true")
	fallback := g.maybe(30, "default_value: fallback")
	expect := g.maybe(50, "expect_match: "+g.oneOf("true", "false"))
	format := `descriptor_value: "` + g.oneOf("%REQ(x-in)%", "user-%REQ(x-in)%") + `"`
	metadataKey := func(namespace, name string) string {
		return fmt.Sprintf("metadata_key: {key: %s, path: [key: %s]}", namespace, name)
	}
	extension := func(config string) string {
		return "extension: " + mapping("name: "+g.name("extension"), "typed_config: "+config)
	}
	choices := []string{
		"generic_key: " + mapping(value),
		"generic_key: " + mapping(value),
		"generic_key: " + mapping(key, format, fallback),
		g.oneOf("remote_address", "masked_remote_address", "source_cluster", "destination_cluster") + ": {}",
		"request_headers: " + mapping(key, "header_name: "+g.oneOf("x-in", "X-In", `":method"`), skip),
		"query_parameters: " + mapping(key, "query_parameter_name: in", skip),
		"header_value_match: " + mapping(value, expect, "headers: [name: x-in]"),
		"query_parameter_value_match: " + mapping(value, expect, "query_parameters: [{name: in, present_match: true}]"),
		"remote_address_match: " + mapping(g.oneOf(value, format), "address_matcher: "+mapping("ranges: [{address_prefix: 127.0.0.0, prefix_len: 8}]", g.maybe(30, "invert_match: true"))),
		"metadata: " + mapping(key, metadataKey(g.oneOf("copied", "copied", "unwritten"), "in"), fallback, skip),
		"metadata: " + mapping(key, metadataKey("rls", g.oneOf("email", "has_email")), fallback, skip),
		"metadata: " + mapping(key, metadataKey("rls", g.oneOf("email", "has_email")), fallback, skip),
		"metadata: " + mapping(key, metadataKey(g.oneOf("envoy.filters.http.ratelimit", "answers"), "release_token"), fallback, skip),
		"metadata: " + mapping(key, metadataKey("labels", "in"), "source: ROUTE_ENTRY", fallback, skip),
		extension(plainTyped("extensions.rate_limit_descriptors.expr.v3.Descriptor", key, `text: "request.headers['x-in']"`, g.maybe(40, "skip_if_error: true"))),
		extension(plainTyped("extensions.rate_limit_descriptors.jwt_claim.v3.Descriptor", key, "header_name: x-token, claim_name: sub", fallback, skip)),
		extension(plainTyped("type.matcher.v3.HttpRequestHeaderMatchInput", "header_name: x-in")),
		extension(plainTyped("type.matcher.v3.HttpRequestQueryParamMatchInput", "query_param: in")),
	}
	if !typed {
		choices = append(choices, "dynamic_metadata: "+mapping(key, metadataKey("copied", "in"), fallback))
	}
	return mapping(g.oneOf(choices...))
}
