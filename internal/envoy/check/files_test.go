package check_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"

	"rls/internal/config"
	"rls/internal/envoy/check"
	"rls/internal/testenv"
)

func splitFile(t *testing.T, name string, edits ...string) string {
	return testenv.Replace(t, testenv.ReadFile(t, filepath.Join("testdata", "split", name+".yaml")), edits...)
}

func TestFilesAreCheckedTogether(t *testing.T) {
	bootstrap := splitFile(t, "bootstrap")
	lds := splitFile(t, "lds")
	rds := splitFile(t, "rds")
	cds := splitFile(t, "cds")

	wantWarnings(t, run(t, "", cds, rds, lds, bootstrap))
	for name, files := range map[string][]string{
		"no listeners": {bootstrap}, "no routes": {bootstrap, lds, cds}, "no clusters": {bootstrap, lds, rds}, "no bootstrap": {lds, rds},
	} {
		t.Run(name, func(t *testing.T) { wantWarnings(t, run(t, "", files...), check.CodeUncheckedResource) })
	}
	wantError(t, run(t, "", bootstrap, lds, rds, splitFile(t, "cds", "  name: rls", "  name: limits")), `there is no cluster "rls"`)
	wantError(t, run(t, "", splitFile(t, "bootstrap", "  lds_config", "  # "), lds, rds, cds), "never loads this listener")
	wantError(t, run(t, "", rds), "never calls rls")
}

func TestMissingRoutesMayTurnFiltersOn(t *testing.T) {
	offByDefault := strings.Replace(reader, "name: reader,", "name: reader, disabled: true,", 1)
	list := "rate_limits: [actions: [" + metadataAction("account, default_value: none", "rls", "email") + "]]"
	lds := splitFile(t, "lds", "- name: limit", offByDefault+"\n        - name: limit\n          disabled: true", "domain: shop", "domain: shop\n            "+list)
	wantWarnings(t, run(t, byAccount, lds), check.CodeUncheckedResource, check.CodeUncheckedMetadata)
}

func TestResourceThatAnotherReplacesIsReportedAsUnchecked(t *testing.T) {
	after := func(first string) check.Report {
		return run(t, "", first, splitFile(t, "bootstrap"), splitFile(t, "lds"), splitFile(t, "rds"), splitFile(t, "cds"))
	}
	wantWarnings(t, after(splitFile(t, "rds")))
	wantWarnings(t, after(splitFile(t, "rds", "free", "paid")), check.CodeUncheckedResource)
	wantWarnings(t, after(splitFile(t, "cds", http2, "")), check.CodeUncheckedResource)
}

func TestFragmentIsReportedAsUnchecked(t *testing.T) {
	whole := scenario{}.envoyFile(t)
	for _, fragment := range []string{limitFilter("second", "domain: shop"), planRoute} {
		wantWarnings(t, run(t, "", whole, fragment), check.CodeUncheckedResource)
	}
	wantWarnings(t, run(t, "", whole, "descriptors: [{key: k, rate_limits: [{unit: day, requests_per_unit: 1}]}]"))
}

func TestEachBootstrapHasItsOwnClusters(t *testing.T) {
	working := scenario{}.envoyFile(t)
	broken := scenario{edits: []string{http2, ""}}.envoyFile(t)
	errors := run(t, "", working, broken).Problems.Errors()
	if len(errors) != 1 || errors[0].File != "file2" {
		t.Errorf("want one error, in file2, got:\n%s", errors)
	}
	idle := scenario{edits: []string{planRoute, plainRoute}}.envoyFile(t)
	wantError(t, run(t, "", working, idle), "file2:2:1: Envoy applies no limit")
}

func TestBootstrapInConfigMap(t *testing.T) {
	bootstrap := scenario{edits: []string{"domain: shop", "domain: shops"}}.envoyFile(t)
	manifest := "apiVersion: v1\nkind: ConfigMap\ndata:\n  envoy.yaml: |\n    " + strings.ReplaceAll(bootstrap, "\n", "\n    ")
	wantError(t, run(t, "", manifest), "file1:24:27: every request is admitted")
}

// dumpOf returns the config dump of a real Envoy.
func dumpOf(t *testing.T, bootstrap string) string {
	admin := testenv.FreeAddr(t)
	envoy := testenv.StartEnvoy(t, testenv.Replace(t, bootstrap, "9901", testenv.Port(admin)))
	envoy.AwaitPort(admin)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+admin+"/config_dump?include_eds", nil)
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	dump, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return string(dump)
}

func TestDumpOfDynamicResources(t *testing.T) {
	dir := t.TempDir()
	testenv.WriteFile(t, filepath.Join(dir, "lds.yaml"), splitFile(t, "lds", "/etc/envoy", dir, "10000", testenv.Port(testenv.FreeAddr(t))))
	testenv.WriteFile(t, filepath.Join(dir, "rds.yaml"), splitFile(t, "rds"))
	testenv.WriteFile(t, filepath.Join(dir, "cds.yaml"), splitFile(t, "cds"))
	dump := dumpOf(t, splitFile(t, "bootstrap", "/etc/envoy", dir))

	wantWarnings(t, run(t, "", dump))
	wantError(t, run(t, byAccount, dump), "(plan=free) reaches no rule")
}

func TestDumpHasStaticResourcesOnce(t *testing.T) {
	admin := "admin: {address: {socket_address: {address: 127.0.0.1, port_value: 9901}}}"
	bootstrap := scenario{edits: []string{"# BOOTSTRAP", admin, "10000", testenv.Port(testenv.FreeAddr(t)), "failure_mode_deny: true", ""}}.envoyFile(t)
	problems := run(t, "", dumpOf(t, bootstrap)).Problems
	if len(problems) != 1 || problems[0].Code != check.CodeFailsOpen {
		t.Errorf("want one warning that the filter fails open, got:\n%s", problems)
	}
}

// envoyFilter writes an EnvoyFilter with one patch. An empty label selects every pod.
func envoyFilter(namespace, label, patch string) string {
	return fmt.Sprintf("apiVersion: networking.istio.io/v1alpha3\nkind: EnvoyFilter\nmetadata: {namespace: %s}\n"+
		"spec: {workloadSelector: {labels: {%s}}, configPatches: [%s]}\n", namespace, label, patch)
}

func filterPatch(operation, domain string) string {
	limit := typed("extensions.filters.http.ratelimit.v3.RateLimit",
		"domain: "+domain+", failure_mode_deny: true, rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: 'outbound|8081||rls'}}}")
	return "{applyTo: HTTP_FILTER, match: {context: GATEWAY, listener: {filterChain: {filter: {subFilter: {name: envoy.filters.http.router}}}}}, " +
		"patch: {operation: " + operation + ", value: {name: limit, typed_config: " + limit + "}}}"
}

func mergePatch(applyTo, match, value string) string {
	return "{applyTo: " + applyTo + ", match: {" + match + "}, patch: {operation: MERGE, value: {" + value + "}}}"
}

func TestEnvoyFilters(t *testing.T) {
	filter := filterPatch("INSERT_BEFORE", "shop")
	actions := mergePatch("VIRTUAL_HOST", "", planList)
	shopFilter := envoyFilter("shop", "app: shop", filter)
	shopActions := envoyFilter("shop", "app: shop", actions)
	routePatch := func(route, value string) string {
		return envoyFilter("shop", "app: shop", mergePatch("HTTP_ROUTE", "routeConfiguration: {vhost: {route: {name: '"+route+"'}}}", value))
	}
	twoDomains := ruleFor("plan") + "\n---\n" + strings.Replace(ruleFor("generic_key"), "shop", "blog", 1)

	for name, c := range map[string]struct {
		files  []string
		limits string
		codes  []config.Code
	}{
		"two files":                   {files: []string{shopActions, shopFilter}},
		"a filter for the whole mesh": {files: []string{envoyFilter("istio-system", "", filter), shopActions}},
		"actions for the whole mesh":  {files: []string{shopFilter, envoyFilter("istio-system", "", actions)}},
		"a list from kubectl":         {files: []string{"apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(envoyFilter("shop", "", filter+", "+actions), "\n", "\n  ")}},
		"two workloads": {
			files:  []string{shopFilter, shopActions, envoyFilter("shop", "app: blog", filterPatch("INSERT_FIRST", "blog")+", "+mergePatch("VIRTUAL_HOST", "", otherList))},
			limits: twoDomains,
		},
		"different labels": {files: []string{shopFilter, envoyFilter("shop", "tier: web", actions)}, codes: []config.Code{check.CodeUncheckedExtension}},
		"one route has its own list": {
			files: []string{shopFilter, shopActions, routePatch("login", "route: {"+otherList+"}")}, limits: planAndOther, codes: []config.Code{check.CodeHiddenHostLimits},
		},
	} {
		t.Run(name, func(t *testing.T) {
			report := run(t, c.limits, c.files...)
			wantWarnings(t, report, c.codes...)
			if !report.Partial() {
				t.Error("the report does not say that EnvoyFilters show only a part")
			}
		})
	}

	for want, files := range map[string][][]string{
		"Envoy applies no limit": {
			{shopFilter},
			{shopFilter, envoyFilter("shop", "app: blog", actions)},
			{shopFilter, envoyFilter("blog", "app: shop", actions)},
			{shopFilter, envoyFilter("shop", "app: shop", mergePatch("VIRTUAL_HOST", "context: SIDECAR_INBOUND", planList))},
		},
		"after the router":           {{envoyFilter("shop", "", filterPatch("INSERT_AFTER", "shop")), shopActions}},
		"the filter is disabled":     {{shopFilter, shopActions, routePatch("", override("limit", disabled))}},
		"replace the virtual host's": {{shopFilter, shopActions, routePatch("", "route: {"+otherList+"}")}},
	} {
		for _, set := range files {
			wantError(t, run(t, "", set...), want)
		}
	}
}

func TestWorkGrowsLinearlyWithPatches(t *testing.T) {
	allocated := func(routes int) uint64 {
		patches := []string{filterPatch("INSERT_BEFORE", "shop")}
		for i := range routes {
			match := fmt.Sprintf("routeConfiguration: {vhost: {route: {name: r%d}}}", i)
			patches = append(patches, mergePatch("HTTP_ROUTE", match, "route: {"+planList+"}"))
		}
		var before, after goruntime.MemStats
		goruntime.ReadMemStats(&before)
		wantWarnings(t, run(t, "", envoyFilter("shop", "", strings.Join(patches, ", "))))
		goruntime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	few := allocated(200)
	many := allocated(2000)
	if many > 15*few {
		t.Errorf("ten times the patches allocate %d times the memory", many/few)
	}
}

func FuzzRun(f *testing.F) {
	for _, path := range []string{"testdata/envoy.yaml", "testdata/split/lds.yaml", "../../../deploy/envoy.yaml", "../../../deploy/istio/gateway.yaml"} {
		f.Add(testenv.ReadFile(f, path))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, p := range run(t, "", text).Problems {
			if p.File == "" || p.Warning == (p.Code == "") {
				t.Errorf("a problem needs a file, and a code if it is a warning: %+v", p)
			}
		}
	})
}
