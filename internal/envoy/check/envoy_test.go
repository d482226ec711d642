package check_test

import (
	"strings"
	"testing"
)

// Each of these must be an error, and a real Envoy must agree that it limits nothing.
func TestNoLimitIsAnError(t *testing.T) {
	const noLimit = "Envoy applies no limit"
	fromResponse := func(typeName, rules string) []string {
		return []string{"# BEFORE_LIMIT", httpFilter("copy", typeName, "response_rules: "+rules), planAction, metadataAction("account", "m", "user")}
	}
	const toUser = "{metadata_namespace: m, key: user, value: a}"
	onHost := func(edits ...string) []string {
		return append([]string{planRoute, plainRoute, "# HOST", planList}, edits...)
	}
	for name, s := range map[string]scenario{
		"no descriptors": {edits: []string{planRoute, plainRoute}, want: noLimit},
		"the route's list hides the host's": {
			edits:  []string{planList, otherList, "# HOST", planList},
			limits: planAndOther,
			want:   "replace the virtual host's",
		},
		"the filter's list hides the route's":       {edits: []string{"# FILTER_CONFIG", otherList}, want: "replace its list"},
		"a per-route list hides the route's":        {edits: []string{"# HOST", override("limit", perRoute(otherList))}, want: "replace its list"},
		"the route ignores the host's list":         {edits: onHost("# ROUTE", override("limit", perRoute("vh_rate_limits: IGNORE"))), want: "vh_rate_limits is IGNORE"},
		"override_option is not implemented":        {edits: []string{planList, otherList, "# HOST", planList, "# ROUTE", override("limit", perRoute("override_option: INCLUDE_POLICY"))}, want: "replace the virtual host's"},
		"per-route settings are not merged":         {edits: []string{planRoute, plainRoute, "# HOST", override("limit", perRoute(planList)), "# ROUTE", override("limit", perRoute("domain: shop"))}, want: "more specific"},
		"a key that is not the filter's name":       {edits: []string{planRoute, plainRoute, "# ROUTE", override("envoy.filters.http.ratelimit", perRoute(planList))}, want: "no ratelimit filter has that name"},
		"another stage":                             {edits: []string{"# FILTER_CONFIG", "stage: 1"}, want: "no filter has that stage"},
		"internal requests only":                    {edits: []string{"# FILTER_CONFIG", "request_type: internal"}, want: "no request is internal"},
		"a disable_key that is off":                 {edits: []string{planList, planListWith("disable_key: k"), "# BOOTSTRAP", runtime("ratelimit.k.http_filter_enabled: 0")}, want: noLimit},
		"filter_enabled is 0":                       {edits: []string{"# FILTER_CONFIG", "filter_enabled: {default_value: {numerator: 0}}"}, want: noLimit},
		"filter_enforced is 0":                      {edits: []string{"# FILTER_CONFIG", "filter_enforced: {default_value: {numerator: 0}}"}, want: noLimit},
		"the runtime turns the filter off":          {edits: []string{"# BOOTSTRAP", runtime("ratelimit: {http_filter_enabled: 0}")}, want: noLimit},
		"the runtime stops enforcing":               {edits: []string{"# BOOTSTRAP", runtime("ratelimit.http_filter_enforcing: 0")}, want: noLimit},
		"a runtime value in quotes":                 {edits: []string{"# BOOTSTRAP", runtime(`ratelimit.http_filter_enabled: "0"`)}, want: noLimit},
		"a runtime value below 1%":                  {edits: []string{"# BOOTSTRAP", runtime("ratelimit.http_filter_enforcing: 0.5")}, want: noLimit},
		"a runtime key overrides filter_enabled":    {edits: []string{"# FILTER_CONFIG", "filter_enabled: {runtime_key: k, default_value: {numerator: 100}}", "# BOOTSTRAP", runtime("k: 0.0")}, want: noLimit},
		"metadata from a response header":           {edits: fromResponse("header_to_metadata.v3.Config", "[{header: x, on_header_missing: "+toUser+"}]"), limits: byAccount, want: "no filter before"},
		"metadata from a response body":             {edits: fromResponse("json_to_metadata.v3.JsonToMetadata", "{rules: [{selectors: [key: x], on_missing: "+toUser+"}]}"), limits: byAccount, want: "no filter before"},
		"a pseudo-header that does not exist":       {edits: []string{planAction, accountHeader, "x-account", "':host'"}, limits: byAccount, want: "the header :host is not set"},
		"a prefix without its slash":                {edits: []string{"{prefix: /}", "{prefix: login}"}, want: "no request matches"},
		"a path with a query":                       {edits: []string{"{prefix: /}", "{path: '/login?a=b'}"}, want: "no request matches"},
		"a prefix with a query":                     {edits: []string{"{prefix: /}", "{prefix: '/login?a='}"}, want: "no request matches"},
		"a per-route domain that no file has":       {edits: []string{"# TABLE", override("limit", perRoute("domain: shops"))}, want: "did you mean shop?"},
		"a disabled filter":                         {edits: []string{"# FILTER_ITEM", "disabled: true"}, want: "the filter is disabled"},
		"disabled for the route configuration":      {edits: []string{"# TABLE", override("limit", disabled)}, want: "the filter is disabled"},
		"disabled for the host":                     {edits: []string{"# HOST", override("limit", disabled)}, want: "the filter is disabled"},
		"disabled for the route":                    {edits: []string{"# ROUTE", override("limit", disabled)}, want: "the filter is disabled"},
		"disabled for the weighted cluster":         {edits: []string{"{cluster: app,", "{weighted_clusters: {clusters: [{name: app, weight: 1, " + override("limit", disabled) + "}]},"}, want: "the filter is disabled"},
		"a direct response":                         {edits: onHost(plainRoute, "direct_response: {status: 200}"), want: "direct responses"},
		"a redirect":                                {edits: onHost(plainRoute, "redirect: {path_redirect: /}"), want: "redirects"},
		"a shadowed route":                          {edits: []string{"- match: {prefix: /}", "- match: {path: /login}", "# EARLIER_ROUTES", "- {match: {prefix: /log}, " + plainRoute + "}"}, want: "the earlier route"},
		"a route to a missing cluster":              {edits: []string{"{cluster: app,", "{cluster: ap,", "# TABLE", "validate_clusters: false"}, want: `no cluster "ap"`},
		"only when the stream is done":              {edits: []string{planList, planListWith("apply_on_stream_done: true")}, want: noLimit},
		"a value that no rule has":                  {edits: []string{"descriptor_value: free", "descriptor_value: paid"}, want: "reaches no rule"},
		"another destination cluster":               {edits: []string{planAction, "destination_cluster: {}"}, limits: strings.Replace(byAccount, "account", "destination_cluster, value: api", 1), want: "reaches no rule"},
		"only an unlimited rule":                    {limits: "domain: shop\ndescriptors: [{key: plan, rate_limit: {unlimited: true}}]", want: noLimit},
		"no cluster for rls":                        {edits: []string{"{cluster_name: rls}}}", "{cluster_name: rsl}}}"}, want: `no cluster "rsl"`},
		"HTTP/1.1 by default":                       {edits: []string{http2, ""}, want: "needs HTTP/2"},
		"explicit HTTP/1.1":                         {edits: []string{http2, protocolOptions("explicit_http_config: {http_protocol_options: {}}")}, want: "needs HTTP/2"},
		"the downstream protocol":                   {edits: []string{http2, protocolOptions("use_downstream_protocol_config: {" + http2 + "}")}, want: "needs HTTP/2"},
		"no endpoints":                              {edits: []string{"load_assignment: {cluster_name: rls,", "# "}, want: "no endpoints"},
		"a namespace that nothing writes":           {edits: withReader("{key: rls,", "{key: rls.body,"), limits: byAccount, want: "no filter before"},
		"route metadata that the route lacks":       {edits: []string{planAction, metadataAction("account, source: ROUTE_ENTRY", "labels", "account")}, limits: byAccount, want: "the route has no such text"},
		"no reader":                                 {edits: withReader(reader, ""), limits: byAccount, want: "no filter before"},
		"the reader comes after the filter":         {edits: withReader(reader, "", "# AFTER_LIMIT", reader), limits: byAccount, want: "must come before"},
		"the reader is off for the route":           {edits: withReader("# ROUTE", override("reader", disabled)), limits: byAccount, want: `"reader" is disabled`},
		"the reader gets no body":                   {edits: withReader("BUFFERED", "NONE"), limits: byAccount, want: "request_body_mode: BUFFERED"},
		"the reader gets the body as a stream":      {edits: withReader("BUFFERED", "STREAMED", "# MANAGER", "proxy_100_continue: true"), limits: byAccount, want: "request_body_mode: BUFFERED"},
		"the reader gets no headers":                {edits: withReader("SEND", "SKIP"), limits: byAccount, want: "request_header_mode: SEND"},
		"the reader's namespace is not let in":      {edits: withReader("untyped: [rls]", "untyped: [other]"), limits: byAccount, want: "receiving_namespaces"},
		"disabling the reader keeps its fields":     {edits: readerTurnedOffAndOn("grpc_initial_metadata: [{key: rls-fields, value: phone}]"), limits: byAccount, want: "rls-fields"},
		"disabling the reader keeps its namespaces": {edits: readerTurnedOffAndOn("metadata_options: {receiving_namespaces: {untyped: [other]}}"), limits: byAccount, want: "receiving_namespaces"},
		"the reader is asked for another field":     {edits: withReader("value: email", "value: phone"), limits: byAccount, want: "list email in the gRPC metadata rls-fields"},
	} {
		t.Run(name, func(t *testing.T) {
			report := s.check(t)
			wantError(t, report, "")
			if !strings.Contains(report.Problems.String(), s.want) {
				t.Errorf("no problem says %q:\n%s", s.want, report.Problems)
			}
			if s.isLimited(t) {
				t.Error("Envoy applies a limit")
			}
		})
	}
}

func TestWhatEnvoyRefusesIsAnError(t *testing.T) {
	router := `- {name: early, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}`
	typedList := func(fields string) []string {
		return []string{"# ROUTE", override("limit", perRoute(planListWith(fields)))}
	}
	for name, s := range map[string]scenario{
		"a filter after the router":   {edits: []string{"# BEFORE_LIMIT", router}, want: "after the router"},
		"no service":                  {edits: []string{rlsService, ""}, want: "RateLimitService"},
		"a stage in a per-route list": {edits: typedList("stage: 0"), want: "stage and disable_key"},
		"an empty hits_addend":        {edits: typedList("hits_addend: {}"), want: "either a number or a format"},
		"an empty FilterConfig":       {edits: []string{"# ROUTE", override("limit", typed("config.route.v3.FilterConfig", "disabled: false"))}, want: "add config: {}"},
		"the dynamic_metadata action": {edits: withReader("[metadata:", "[dynamic_metadata:"), limits: byAccount, want: "rename it to metadata"},
		"an action that is null":      {edits: []string{planAction, "{remote_address: null}"}, want: "ActionSpecifier"},
		"two actions in one item":     {edits: []string{planAction, "{remote_address: {}, source_cluster: {}}"}, want: "cannot be given together"},
		"a number in place of text":   {edits: []string{"descriptor_value: free", "descriptor_value: 5"}, want: "put it in quotes"},
		"a duration in milliseconds":  {edits: []string{"timeout: 60s", "timeout: 500ms"}, want: "such as 0.5s"},
	} {
		t.Run(name, func(t *testing.T) {
			wantError(t, s.check(t), s.want)
			if !s.isRefused(t) {
				t.Error("Envoy accepts it")
			}
		})
	}
}

// None of these may be an error, and a real Envoy must agree that it applies a limit.
func TestWorkingLimitIsNoError(t *testing.T) {
	const limitType = "type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit"
	networkFilter := "- {name: connections, typed_config: " + typed("extensions.filters.network.ratelimit.v3.RateLimit",
		"stat_prefix: c, domain: shop, timeout: 60s, "+rlsService+", descriptors: [entries: [{key: account, value: '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%'}]]") + "}"
	for name, s := range map[string]scenario{
		"as it is": {},
		"two filters with one list": {
			edits:  []string{"# AFTER_LIMIT", limitFilter("second", "domain: accounts"), "free}]]", "free}], actions: [" + accountHeader + "]]"},
			limits: "domain: shop\ndescriptors: [{key: plan, rate_limit: {unlimited: true}}]\n---\n" + strings.Replace(byAccount, "shop", "accounts", 1),
		},
		"every route overrides the filter's domain": {edits: []string{"domain: shop", "domain: unused", "# HOST", override("limit", perRoute("domain: shop"))}},
		"a route turns the filter on":               {edits: []string{"# FILTER_ITEM", "disabled: true", "# ROUTE", override("limit", typed("config.route.v3.FilterConfig", "config: {}"))}},
		"the network filter":                        {edits: []string{"# NETWORK_FILTERS", networkFilter, planRoute, plainRoute}, limits: byAccount},
		"the body reader":                           {edits: withReader(), limits: byAccount},
		"disabling the reader forgets its mode":     {edits: readerTurnedOffAndOn("processing_mode: {request_body_mode: NONE}"), limits: byAccount},
		"Google's gRPC client":                      {edits: []string{"envoy_grpc: {cluster_name: rls}", "google_grpc: {stat_prefix: rls, target_uri: '127.0.0.1:8081'}", http2, ""}},
		"explicit HTTP/2":                           {edits: []string{http2, protocolOptions("explicit_http_config: {" + http2 + "}")}},
		"other extensions":                          {edits: []string{"# BEFORE_LIMIT", lua}},
		"one value in place of a list":              {edits: []string{planList, "rate_limits: {actions: {" + planAction + "}}", `["*"]`, `"*"`}},
		"nested lists and nulls":                    {edits: []string{"[actions: [", "[actions: [[", "free}]]", "free}]]]", `["*"]`, `["*", null]`, "# FILTER_CONFIG", "stage: null"}},
		"camel case":                                {edits: []string{"rate_limits", "rateLimits", "generic_key", "genericKey", "typed_config", "typedConfig", "static_resources", "staticResources"}},
		"enums in lower case and as numbers":        {edits: []string{planList, otherList, "# HOST", planList, "# ROUTE", override("limit", perRoute(`vh_rate_limits: include, override_option: "2"`))}, limits: planAndOther},
		"numbers and booleans in other forms":       {edits: []string{"# FILTER_CONFIG", `stage: "1"`, planList, planListWith("stage: 1.0"), "deny: true", `deny: "yes"`}},
		"well-known types as mappings":              {edits: []string{"timeout: 60s", "timeout: {seconds: 60}", "use_remote_address: true", "use_remote_address: {value: true}"}},
		"anchors under an ignored key":              {edits: []string{planAction, "*plan", "static_resources:", "!ignore anchors: [&plan {" + planAction + "}]\nstatic_resources:"}},
		"a negative runtime value":                  {edits: []string{"# BOOTSTRAP", runtime("ratelimit.http_filter_enabled: -1")}},
		"a TypedStruct": {edits: []string{
			"- name: limit", "- name: unused", "# FILTER_ITEM", "disabled: true",
			"# AFTER_LIMIT", `- {name: limit, typed_config: {"@type": type.googleapis.com/udpa.type.v1.TypedStruct, type_url: ` + limitType + ", value: {domain: shop, timeout: 60s, " + rlsService + "}}}",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			report := s.check(t)
			if len(report.Problems.Errors()) > 0 || report.Partial() {
				t.Errorf("want a whole check and no error, got:\n%s", report.Problems)
			}
			if !s.isLimited(t) {
				t.Error("Envoy applies no limit")
			}
		})
	}
}
