package check_test

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"rls/internal/config"
	"rls/internal/envoy/check"
	"rls/internal/envoy/generate"
	"rls/internal/testenv"
)

const routedLimits = `
domain: shop
keys:
  api_key: {from: header.x-api-key}
  user: {from: claim.sub}
  account: {from: body.email}
descriptors:
  - key: route
    value: login
    requests: [POST /login]
    release_on: [2xx]
    descriptors:
      - {key: remote_address, rate_limit: 5/minute}
      - {key: api_key, rate_limit: 5/minute}
      - {key: user, rate_limit: 5/minute}
      - {key: account, rate_limit: 5/minute}
`

const (
	routedByAddress = "domain: shop\ndescriptors: [{key: remote_address, requests: [/*], rate_limit: 5/minute}]"
	routerItem      = "          - name: envoy.filters.http.router"
	catchAll        = "              - match: {prefix: /}"
	appRoute        = "route: {cluster: app, timeout: 0s"
)

func generated(t *testing.T, limits string, format generate.Format) string {
	text, err := generate.Render(loadLimits(t, limits).Domains[0], generate.Options{Format: format, JWKS: "jwks.json", Issuer: "shop"})
	testenv.Must(t, err)
	return text
}

// without removes what an expression matches.
func without(t *testing.T, text, expression string) string {
	shorter := regexp.MustCompile(expression).ReplaceAllString(text, "")
	if shorter == text {
		t.Fatalf("nothing matches %s", expression)
	}
	return shorter
}

func TestGeneratedFormatsAreClean(t *testing.T) {
	for _, format := range []generate.Format{generate.Bootstrap, generate.Filters, generate.Istio} {
		wantWarnings(t, run(t, routedLimits, generated(t, routedLimits, format)))
		stale := run(t, routedLimits, generated(t, routedByAddress, format))
		wantError(t, stale, `need header.x-api-key are skipped, because this Envoy does not send it; run rls envoy --domain "shop"`)
		wantError(t, stale, "need claim.sub are skipped")
	}
}

func TestMistakesInGeneratedFilters(t *testing.T) {
	bootstrap := generated(t, routedLimits, generate.Bootstrap)
	edit := func(pairs ...string) string { return testenv.Replace(t, bootstrap, pairs...) }
	const readerItem = `(?s)# Shows rls.*?ServiceUnavailable\}`
	for _, c := range []struct{ envoy, want string }{
		{edit("address body claim.sub", "address claim.sub"), "need body are skipped"},
		{without(t, bootstrap, `.*descriptor_key: header\.x-api-key.*`), "lists it but has no action for it"},
		{edit("header_name: x-api-key", "header_name: x-key"), "takes it from something else"},
		{edit("headers.x-api-key", "other"), "a second value goes unnoticed"},
		{edit("several_tokens", "other"), "a second token goes unnoticed"},
		{edit("{key: sub}", "{key: name}"), "reads the metadata envoy.filters.http.jwt_authn:rls_claims.name"},
		{edit("x-api-key, skip_if_absent: true", "x-api-key"), "no limit applies to a request that has no header.x-api-key"},
		{edit(`header_name: ":path"`, "header_name: x-path"), "does not have the header :path as path"},
		{edit("- remote_address: {}", ""), "has no remote_address"},
		{edit("payload_in_metadata: rls_claims", "payload_in_metadata: other"), "need claim.sub never get it: no provider"},
		{without(t, bootstrap, `(?s)# Verifies the token.*?rules: [^\n]*`), "need claim.sub never get it: no filter before"},
		{without(t, bootstrap, readerItem), "need body never get it"},
		{without(t, generated(t, routedLimits, generate.Filters), readerItem), "there is no body reader"},
		{edit("allow_mode_override: true", ""), "cannot ask for a body"},
		{edit("allow_mode_override: true", "allow_mode_override: true\n                  allowed_override_modes: [{}]"), "cannot ask for a body"},
		{edit("request_header_mode: SEND", "request_body_mode: STREAMED"), "request_body_mode: STREAMED"},
		{edit("request_header_mode: SEND", "request_header_mode: SKIP"), "does not wait for the body reader"},
		{edit("rls-domain, value: shop", "rls-domain, value: edge"), `does not follow the routes of the domain "shop"`},
		{edit("{prefix: content-}, ", ""), "keep the header content-type from it"},
		{edit("untyped: [rls]", "untyped: [other]"), "Envoy discards what the body reader"},
		{edit("{cluster_name: rls_body_reader}", "{cluster_name: reader}"), "every call to the body reader fails"},
		{without(t, bootstrap, `(?s)- apply_on_stream_done.*?code_details[^\n]*`), "no slot comes back; run rls envoy"},
		{edit("{key: rls_release_token}", "{key: release_token}"), "no slot comes back; run rls envoy"},
	} {
		wantError(t, run(t, routedLimits, c.envoy), c.want)
	}
	wantError(t, run(t, byAccount, bootstrap), `no node of the domain "shop" has requests`)
}

func TestWarningsAboutGeneratedFilters(t *testing.T) {
	bootstrap := generated(t, routedLimits, generate.Bootstrap)
	switchedOff := "              - {match: {prefix: /static/}, route: {cluster: app}, typed_per_filter_config: {rls.limits: " + disabled + ", rls.body_reader: " + disabled + "}}\n"
	ownFilter := "          " + strings.Replace(limitFilter("own", "domain: shop"), "cluster_name: rls", "cluster_name: rls_decisions", 1) + "\n" + routerItem
	ownLogin := ", rate_limits: [actions: [generic_key: {descriptor_key: route, descriptor_value: login}, remote_address: {}]]"
	for name, c := range map[string]struct {
		edits  []string
		limits string
		want   []config.Code
	}{
		"a route with the filters off": {edits: []string{catchAll, switchedOff + catchAll}},
		"inputs that no rule needs":    {limits: routedByAddress, edits: []string{"allow_mode_override: true", ""}},
		"a rule with no requests":      {limits: routedLimits + "  - {key: plan, rate_limit: 1/day}", want: []config.Code{check.CodeUnreachedRule}},
		"a hand-written limit":         {limits: routedLimits + "  - {key: plan, rate_limit: 1/day}", edits: []string{routerItem, ownFilter, appRoute, appRoute + ", " + planList}},
		"a limit that is sent twice":   {edits: []string{routerItem, ownFilter, appRoute, appRoute + ownLogin}, want: []config.Code{check.CodeCountedTwice}},
		"a chosen address":             {edits: []string{"use_remote_address: true", ""}, want: []config.Code{check.CodeChosenAddress}},
		"a reader with no address":     {edits: []string{"request_attributes: [source.address]", ""}, want: []config.Code{check.CodeReaderAddress}},
		"a reader that skips POST":     {edits: []string{"GET|HEAD", "GET|POST"}, want: []config.Code{check.CodeUncheckedExtension}},
	} {
		t.Run(name, func(t *testing.T) {
			wantWarnings(t, run(t, cmp.Or(c.limits, routedLimits), testenv.Replace(t, bootstrap, c.edits...)), c.want...)
		})
	}
}

func TestTypesInTheFieldList(t *testing.T) {
	typedField := scenario{limits: byAccount, edits: withReader("value: email", `value: "email:text"`)}
	wantWarnings(t, typedField.check(t), check.CodeAbsentInput)
	mistyped := scenario{limits: byAccount, edits: withReader("value: email", `value: "email:txet"`)}
	wantError(t, mistyped.check(t), `every call to the body reader fails, because of a mistake in "email:txet"`)
}

func TestRequestsThatEnvoyNeverSends(t *testing.T) {
	const plan = "domain: shop\ndescriptors:\n  - {key: plan, value: free, requests: [/*], rate_limit: 1/day}\n"
	wantWarnings(t, scenario{limits: plan}.check(t), check.CodeUnusedRequests)
	withMore := scenario{limits: plan + "  - {key: remote_address, requests: [/*], rate_limit: 1/day}"}
	wantError(t, withMore.check(t), "never sends the descriptor rls_request; run rls envoy")
}
