package check_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"

	"rls/internal/bodyreader"
	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/envoy/check"
	"rls/internal/testenv"
)

// These are parts of testdata/envoy.yaml.
const (
	planAction = "generic_key: {descriptor_key: plan, descriptor_value: free}"
	planList   = "rate_limits: [actions: [" + planAction + "]]"
	planRoute  = "route: {cluster: app, " + planList + "}"
	plainRoute = "route: {cluster: app}"
	http2      = "http2_protocol_options: {}"
	rlsService = "rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}}}"
)

const (
	otherList = "rate_limits: [actions: [generic_key: {descriptor_value: other}]]"
	byAccount = "domain: shop\ndescriptors: [{key: account, rate_limit: {unit: minute, requests_per_unit: 5}}]"
	// planAndOther has a limit for planList, and no limit for otherList.
	planAndOther = "domain: shop\ndescriptors: [{key: plan, rate_limit: {unit: day, requests_per_unit: 1}}, {key: generic_key, rate_limit: {unlimited: true}}]"
)

func planListWith(fields string) string {
	return "rate_limits: [{actions: [" + planAction + "], " + fields + "}]"
}

// typed writes an Any.
func typed(typeName, fields string) string {
	return `{"@type": type.googleapis.com/envoy.` + typeName + ", " + fields + "}"
}

func httpFilter(name, typeName, fields string) string {
	return "- {name: " + name + ", typed_config: " + typed("extensions.filters.http."+typeName, fields) + "}"
}

func limitFilter(name, fields string) string {
	return httpFilter(name, "ratelimit.v3.RateLimit", "timeout: 60s, failure_mode_deny: true, "+rlsService+", "+fields)
}

func override(key, config string) string {
	return "typed_per_filter_config: {" + key + ": " + config + "}"
}

func perRoute(fields string) string {
	return typed("extensions.filters.http.ratelimit.v3.RateLimitPerRoute", fields)
}

func protocolOptions(fields string) string {
	const name = "extensions.upstreams.http.v3.HttpProtocolOptions"
	return "typed_extension_protocol_options: {envoy." + name + ": " + typed(name, fields) + "}"
}

func runtime(values string) string {
	return "layered_runtime: {layers: [{name: static, static_layer: {" + values + "}}]}"
}

func metadataAction(key, namespace, path string) string {
	return fmt.Sprintf("metadata: {descriptor_key: %s, metadata_key: {key: %s, path: [key: %s]}}", key, namespace, path)
}

var (
	disabled = typed("config.route.v3.FilterConfig", "disabled: true")
	reader   = httpFilter("reader", "ext_proc.v3.ExternalProcessor",
		"grpc_service: {envoy_grpc: {cluster_name: rls}, initial_metadata: [{key: rls-fields, value: email}]}, message_timeout: 60s, "+
			"processing_mode: {request_header_mode: SEND, request_body_mode: BUFFERED}, metadata_options: {receiving_namespaces: {untyped: [rls]}}")
	lua = httpFilter("script", "lua.v3.Lua", `default_source_code: {inline_string: "function envoy_on_request(h) end"}`)
)

// withReader returns the edits that limit by a field of the body, followed by more edits.
func withReader(edits ...string) []string {
	return append([]string{"# BEFORE_LIMIT", reader, planAction, metadataAction("account", "rls", "email")}, edits...)
}

func readerOverride(fields string) string {
	return override("reader", typed("extensions.filters.http.ext_proc.v3.ExtProcPerRoute", fields))
}

// readerTurnedOffAndOn overrides settings of the reader for the route configuration, disables it for the virtual host,
// and enables it again for the route.
func readerTurnedOffAndOn(settings string) []string {
	return withReader("# TABLE", readerOverride("overrides: {"+settings+"}"), "# HOST", readerOverride("disabled: true"), "# ROUTE", readerOverride("overrides: {}"))
}

// scenario is testdata/envoy.yaml with some edits, and the limits for it.
type scenario struct {
	// edits are pairs of old and new text.
	edits []string
	// limits is testdata/limits.yaml if it is empty.
	limits string
	// want is a part of a message.
	want string
}

func (s scenario) envoyFile(t *testing.T) string {
	return testenv.Replace(t, testenv.ReadFile(t, "testdata/envoy.yaml"), s.edits...)
}

func (s scenario) check(t *testing.T) check.Report {
	return run(t, s.limits, s.envoyFile(t))
}

func loadLimits(t *testing.T, limits string) *descriptors.Tree {
	if limits == "" {
		limits = testenv.ReadFile(t, "testdata/limits.yaml")
	}
	tree, problems := config.Load([]config.Source{{Name: "limits.yaml", Data: []byte(limits)}}, config.StandardDefaults)
	if tree == nil {
		t.Fatal(problems)
	}
	return tree
}

func run(t *testing.T, limits string, files ...string) check.Report {
	var sources []config.Source
	for i, text := range files {
		sources = append(sources, config.Source{Name: fmt.Sprint("file", i+1), Data: []byte(text)})
	}
	return check.Run(sources, loadLimits(t, limits))
}

func wantError(t *testing.T, report check.Report, text string) {
	t.Helper()
	if !strings.Contains(report.Problems.Errors().String(), text) || len(report.Problems.Errors()) == 0 {
		t.Errorf("no error says %q:\n%s", text, report.Problems)
	}
}

// wantWarnings requires that there is no error, and that the warnings have exactly these codes.
func wantWarnings(t *testing.T, report check.Report, codes ...config.Code) {
	t.Helper()
	var got []config.Code
	for _, p := range report.Problems {
		got = append(got, p.Code)
		if p.Warning && !slices.Contains(check.Codes, p.Code) {
			t.Errorf("check.Codes lacks %s", p.Code)
		}
	}
	slices.Sort(got)
	slices.Sort(codes)
	if !slices.Equal(slices.Compact(got), codes) {
		t.Errorf("want only warnings with the codes %v, got:\n%s", codes, report.Problems)
	}
}

// denier is a rate limit service on which every limit is used up.
type denier struct{ tree *descriptors.Tree }

func (d denier) ShouldRateLimit(_ context.Context, request *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	response := &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK}
	domain := d.tree.Domain(request.GetDomain())
	for _, descriptor := range request.GetDescriptors() {
		var entries []descriptors.Entry
		for _, e := range descriptor.GetEntries() {
			entries = append(entries, descriptors.Entry{Key: e.GetKey(), Value: e.GetValue()})
		}
		if domain == nil {
			continue
		}
		if rule := domain.Match(entries, nil).Rule; rule != nil && !rule.Limits[0].Unlimited {
			response.OverallCode = rlsv3.RateLimitResponse_OVER_LIMIT
		}
	}
	return response, nil
}

// isLimited runs the scenario on a real Envoy, and reports whether that denies a request.
func (s scenario) isLimited(t *testing.T) bool {
	testenv.Tool(t, "envoy")
	service, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	server := grpc.NewServer()
	rlsv3.RegisterRateLimitServiceServer(server, denier{loadLimits(t, s.limits)})
	extprocv3.RegisterExternalProcessorServer(server, bodyreader.New(bodyreader.Options{}))
	go func() { _ = server.Serve(service) }()
	defer server.Stop()
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer app.Close()

	addr := testenv.FreeAddr(t)
	ports := strings.NewReplacer(
		"port_value: 10000}", "port_value: "+testenv.Port(addr)+"}",
		"port_value: 8081}", "port_value: "+testenv.Port(service.Addr().String())+"}",
		"127.0.0.1:8081", service.Addr().String(),
		"port_value: 9000}", "port_value: "+testenv.Port(app.Listener.Addr().String())+"}",
	)
	envoy := testenv.StartEnvoy(t, ports.Replace(s.envoyFile(t)))
	defer envoy.Kill()
	envoy.AwaitPort(addr)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+addr+"/login?a=b", strings.NewReader(`{"email":"a@example.com"}`))
	testenv.Must(t, err)
	request.Header.Set("x-account", "a")
	// With proxy_100_continue, this holds the body back until the headers have reached the application.
	request.Header.Set("expect", "100-continue")
	transport := &http.Transport{ExpectContinueTimeout: time.Minute, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		// The network filter denies by closing the connection.
		return !envoy.Exited()
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusTooManyRequests
}

// isRefused reports whether a real Envoy refuses the scenario's file.
func (s scenario) isRefused(t *testing.T) bool {
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "envoy.yaml"), s.envoyFile(t))
	return testenv.Start(t, testenv.Command{Path: testenv.Tool(t, "envoy"), Args: []string{"--mode", "validate", "-c", file}}).Wait() != 0
}
