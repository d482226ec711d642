package check_test

import (
	"strings"
	"testing"

	"rls/internal/config"
	"rls/internal/envoy/check"
	"rls/internal/envoy/model"
)

const (
	accountHeader = "request_headers: {descriptor_key: account, header_name: x-account}"
	// hardened are the settings that keep a path from being spelled in several ways.
	hardened = "normalize_path: true\n          merge_slashes: true\n          path_with_escaped_slashes_action: REJECT_REQUEST"
)

func expression(key, fields string) string {
	return "extension: {name: e, typed_config: " + typed("extensions.rate_limit_descriptors.expr.v3.Descriptor", "descriptor_key: "+key+", "+fields) + "}"
}

func ruleFor(key string) string { return strings.Replace(byAccount, "account", key, 1) }

func TestWarnings(t *testing.T) {
	earlier := func(match, action string) string { return "- {match: {" + match + "}, " + action + "}" }
	withMatcher := func(config string) string {
		return "- {name: wrapped, typed_config: " + typed("extensions.common.matching.v3.ExtensionWithMatcher", "extension_config: {name: inner, typed_config: "+config+"}") + "}"
	}
	jwt := httpFilter("jwt", "jwt_authn.v3.JwtAuthentication", "providers: {app: {payload_in_metadata: claims}}, rules: [{match: {prefix: /}, requires: {provider_name: app}}]")
	withFallback := func(fields string) []string {
		fallback := "header_value_match: {descriptor_key: account, descriptor_value: none, " + fields + "}"
		return []string{planAction, accountHeader + "], actions: [" + fallback}
	}
	withCosts := func(costs ...string) []string {
		var items []string
		for _, cost := range costs {
			items = append(items, "{actions: ["+planAction+"], "+cost+"}")
		}
		return []string{planRoute, plainRoute, "# FILTER_CONFIG", "rate_limits: [" + strings.Join(items, ", ") + "]"}
	}
	const format = "generic_key: {descriptor_key: account, descriptor_value: '%REQ(x-account)%'}"
	for name, c := range map[string]struct {
		scenario
		codes []config.Code
	}{
		"none":                         {},
		"a header that may be absent":  {scenario{edits: []string{planAction, accountHeader}, limits: byAccount}, []config.Code{check.CodeAbsentInput}},
		"the host header":              {scenario{edits: []string{planAction, accountHeader, "x-account", "Host"}, limits: byAccount}, nil},
		"a fallback for its absence":   {scenario{edits: withFallback("expect_match: false, headers: [name: x-account]"), limits: byAccount}, nil},
		"an inverted test of a value":  {scenario{edits: withFallback("headers: [{name: x-account, invert_match: true, string_match: {exact: a}}]"), limits: byAccount}, []config.Code{check.CodeAbsentInput}},
		"a gate on a field":            {scenario{edits: withReader("key: email", "key: has_email"), limits: byAccount}, nil},
		"a claim with a default":       {scenario{edits: []string{"# BEFORE_LIMIT", jwt, planAction, metadataAction("account, default_value: none", "envoy.filters.http.jwt_authn", "claims, key: sub")}, limits: byAccount}, nil},
		"the address of a header":      {scenario{edits: []string{planAction, "remote_address: {}", "use_remote_address: true", ""}, limits: ruleFor("remote_address")}, []config.Code{check.CodeChosenAddress}},
		"failing open at times":        {scenario{edits: []string{"# FILTER_CONFIG", "failure_mode_deny_percent: {default_value: {numerator: 50}}"}}, []config.Code{check.CodeFailsOpen}},
		"a route hides the host":       {scenario{edits: []string{"# HOST", otherList, "# EARLIER_ROUTES", earlier("prefix: /x", plainRoute)}, limits: planAndOther}, []config.Code{check.CodeHiddenHostLimits}},
		"a route means to hide it":     {scenario{edits: []string{"# HOST", otherList, "# EARLIER_ROUTES", earlier("prefix: /x", plainRoute), "# ROUTE", override("limit", perRoute("vh_rate_limits: IGNORE"))}, limits: planAndOther}, nil},
		"an override with a wrong key": {scenario{edits: []string{"# ROUTE", override("limits", perRoute("domain: other"))}}, []config.Code{check.CodeIgnoredOverride}},
		"a format that is not on":      {scenario{edits: []string{planAction, format}, limits: byAccount}, []config.Code{check.CodeLiteralFormat}},
		"a format that is on":          {scenario{edits: []string{planAction, format, "# BOOTSTRAP", runtime(model.FormatFeature + ": true")}, limits: byAccount}, []config.Code{check.CodeAbsentInput}},
		"a count that never denies":    {scenario{edits: []string{"free}]]", "free}], {apply_on_stream_done: true, actions: [remote_address: {}]}]"}, limits: strings.Replace(planAndOther, "generic_key, rate_limit: {unlimited: true}", "remote_address, rate_limit: {unit: day, requests_per_unit: 1}", 1)}, []config.Code{check.CodeNeverDenies}},
		"only a look":                  {scenario{edits: withCosts("hits_addend: {number: 0}")}, []config.Code{check.CodeNeverCounted}},
		"only a refund":                {scenario{edits: withCosts("hits_addend: {number: 1, is_negative_hits: true}")}, []config.Code{check.CodeNeverCounted}},
		"a look, and a cost later":     {scenario{edits: withCosts("hits_addend: {number: 0}", "hits_addend: {number: 5}, apply_on_stream_done: true")}, nil},
		"a partial body":               {scenario{edits: withReader("BUFFERED", "BUFFERED_PARTIAL", "key: email", "key: has_email"), limits: byAccount}, []config.Code{check.CodePartialBody}},
		"a reader that fails open":     {scenario{edits: withReader("key: email", "key: has_email", "# ROUTE", readerOverride("overrides: {failure_mode_allow: true}")), limits: byAccount}, []config.Code{check.CodeReaderFailsOpen}},
		"half enforced":                {scenario{edits: []string{"# FILTER_CONFIG", "filter_enforced: {default_value: {numerator: 50}}"}}, []config.Code{check.CodePartlyEnforced}},
		"an exact path":                {scenario{edits: []string{"{prefix: /}", "{path: /login}"}}, []config.Code{check.CodePathCase, check.CodePathNormalization, check.CodePathParameters, check.CodePathTrailingSlash}},
		"a hardened path":              {scenario{edits: []string{"{prefix: /}", "{path_separated_prefix: /login, case_sensitive: false}", "# MANAGER", hardened, "# TABLE", "ignore_path_parameters_in_path_matching: true"}}, nil},
		"external requests only":       {scenario{edits: []string{"# FILTER_CONFIG", "request_type: external", "# MANAGER", "internal_address_config: {unix_sockets: true}"}}, []config.Code{check.CodeRequestType}},
		"every request is external":    {scenario{edits: []string{"# FILTER_CONFIG", "request_type: external"}}, nil},
		"a route in another domain":    {scenario{edits: []string{planRoute, plainRoute, "# HOST", planList, "# EARLIER_ROUTES", earlier("prefix: /x", plainRoute+", "+override("limit", perRoute("domain: empty")))}, limits: ruleFor("plan") + "\n---\ndomain: empty"}, []config.Code{check.CodeUnlimitedRoute}},
		"a list for a local limit":     {scenario{edits: []string{"# BEFORE_LIMIT", httpFilter("local", "local_ratelimit.v3.LocalRateLimit", "descriptors: [entries: [{key: remote_address}]]"), "free}]]", "free}], actions: [remote_address: {}]]"}}, []config.Code{check.CodeUnmatchedDescriptor}},
		"a needless list":              {scenario{edits: []string{"free}]]", "free}], {stage: 1, actions: [remote_address: {}]}]"}}, []config.Code{check.CodeUnsentDescriptor}},
		"a misspelled field":           {scenario{edits: []string{"# FILTER_CONFIG", "stages: 1"}}, []config.Code{model.CodeUnknownField}},

		"an unknown action":         {scenario{edits: []string{planAction, `extension: {name: x, typed_config: {"@type": example.com/acme.Action, a: b}}`}}, []config.Code{check.CodeUncheckedExtension}},
		"a composite filter":        {scenario{edits: []string{planRoute, plainRoute, "# BEFORE_LIMIT", withMatcher(typed("extensions.filters.http.composite.v3.Composite", ""))}}, []config.Code{check.CodeUncheckedExtension}},
		"a filter under a matcher":  {scenario{edits: []string{"# BEFORE_LIMIT", withMatcher(typed("extensions.filters.http.ratelimit.v3.RateLimit", "domain: shop, failure_mode_deny: true, "+rlsService))}}, []config.Code{check.CodeUncheckedExtension}},
		"routes in a matcher":       {scenario{edits: []string{planRoute, plainRoute, "# HOST", "matcher: {}"}}, []config.Code{check.CodeUncheckedExtension}},
		"filters for upgrades":      {scenario{edits: []string{"# MANAGER", "upgrade_configs: [{upgrade_type: websocket, filters: [name: router]}]"}}, []config.Code{check.CodeUncheckedExtension}},
		"metadata of a script":      {scenario{edits: []string{"# BEFORE_LIMIT", lua, planAction, metadataAction("account, default_value: none", "script", "user")}, limits: byAccount}, []config.Code{check.CodeUncheckedMetadata}},
		"a filter that ECDS brings": {scenario{edits: []string{"# BEFORE_LIMIT", "- {name: later, config_discovery: {type_urls: [type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit]}}"}}, []config.Code{check.CodeUncheckedResource}},
	} {
		t.Run(name, func(t *testing.T) {
			report := c.check(t)
			wantWarnings(t, report, c.codes...)
			wantPartial := len(c.codes) > 0 && strings.HasPrefix(string(c.codes[0]), "unchecked-") || name == "a misspelled field"
			if report.Partial() != wantPartial {
				t.Errorf("Partial is %t, want %t", report.Partial(), wantPartial)
			}
		})
	}
}

func TestMetadataThatIsNeverSet(t *testing.T) {
	claim := metadataAction("account, default_value: none", "envoy.filters.http.jwt_authn", "claims, key: sub")
	withJWT := func(fields string) []string {
		return []string{planAction, claim, "# BEFORE_LIMIT", httpFilter("jwt", "jwt_authn.v3.JwtAuthentication", fields)}
	}
	for name, s := range map[string]scenario{
		"no filter":      {edits: []string{planAction, claim}, want: "all clients share the default_value"},
		"no requirement": {edits: withJWT("providers: {app: {payload_in_metadata: claims}}"), want: "no requirement for the route"},
		"another key":    {edits: withJWT("providers: {app: {payload_in_metadata: jwt}}, rules: [match: {prefix: /}]"), want: "payload_in_metadata: claims"},
		"a later script": {edits: []string{planAction, claim, "# AFTER_LIMIT", lua}, want: "no filter before"},
	} {
		s.limits = byAccount
		t.Run(name, func(t *testing.T) { wantError(t, s.check(t), s.want) })
	}
}

func TestRelease(t *testing.T) {
	release := "{apply_on_stream_done: true, actions: [" + metadataAction("release_token", "envoy.filters.http.ratelimit", "release_token") + ", " +
		expression("status", "text: response.code, skip_if_error: true") + ", " + expression("details", "text: response.code_details") + "]}"
	releasing := func(edits ...string) []string {
		return append([]string{"free}]]", "free}], " + release + "]"}, edits...)
	}
	keepingRoute := []string{"# EARLIER_ROUTES", "- {match: {prefix: /, headers: [name: x-keep]}, " + planRoute + "}"}
	onFailure := ruleFor("plan, release_on: [4xx]")
	inFlight := ruleFor("plan, release_on: [any]")

	for name, s := range map[string]scenario{
		"no route releases":          {want: "no slot comes back"},
		"no status":                  {edits: releasing("descriptor_key: status", "descriptor_key: code"), want: "no slot comes back"},
		"the filter's own namespace": {edits: releasing("# FILTER_CONFIG", "metadata_namespace: mine"), want: "metadata_key: {key: mine, path: [key: release_token]}"},
		"another key":                {edits: releasing("path: [key: release_token]", "path: [key: token]"), want: "the token is not in"},
		"before the request":         {edits: releasing("apply_on_stream_done: true, ", ""), want: "before there is a token"},
	} {
		s.limits = onFailure
		t.Run(name, func(t *testing.T) { wantError(t, s.check(t), s.want) })
	}

	for name, c := range map[string]struct {
		scenario
		codes []config.Code
	}{
		"one route keeps its slots":    {scenario{edits: releasing(keepingRoute...), limits: onFailure}, nil},
		"the host's list releases":     {scenario{edits: []string{"# HOST", "rate_limits: [" + release + "]", "{cluster: app,", "{cluster: app, include_vh_rate_limits: true,"}, limits: onFailure}, nil},
		"no details":                   {scenario{edits: releasing("descriptor_key: details", "descriptor_key: why"), limits: onFailure}, []config.Code{check.CodeReleaseDetails}},
		"a route leaks slots":          {scenario{edits: releasing(keepingRoute...), limits: inFlight}, []config.Code{check.CodeLostRelease}},
		"a hang-up leaks a slot":       {scenario{edits: releasing(", skip_if_error: true", ""), limits: inFlight}, []config.Code{check.CodeLostRelease}},
		"two filters in one namespace": {scenario{edits: releasing("# AFTER_LIMIT", limitFilter("second", "domain: shop")), limits: onFailure}, []config.Code{check.CodeLostRelease}},
	} {
		t.Run(name, func(t *testing.T) { wantWarnings(t, c.check(t), c.codes...) })
	}
}
