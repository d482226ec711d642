package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	xds "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"rls/internal/testenv"
)

// controlPlane is go-control-plane's management server.
type controlPlane struct {
	t          *testing.T
	addr, node string
	cache      cache.SnapshotCache
	server     *grpc.Server
	// heard has a line for each request: its version, and its error if it is a NACK.
	heard   testenv.Inbox
	streams atomic.Int64
	// resetting ends each stream at once, with no error.
	resetting atomic.Bool
}

func startControlPlane(t *testing.T, addr, node string, opts ...grpc.ServerOption) *controlPlane {
	c := &controlPlane{t: t, addr: addr, node: node, cache: cache.NewSnapshotCache(false, cache.IDHash{}, nil)}
	c.server = grpc.NewServer(append(opts, grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		if c.streams.Add(1); c.resetting.Load() {
			return nil
		}
		return next(srv, stream)
	}))...)
	discovery.RegisterAggregatedDiscoveryServiceServer(c.server, xds.NewServer(t.Context(), c.cache, xds.CallbackFuncs{
		StreamRequestFunc: func(_ int64, r *discovery.DiscoveryRequest) error {
			fmt.Fprintf(&c.heard, "version %q error %q\n", r.GetVersionInfo(), r.GetErrorDetail().GetMessage())
			return nil
		},
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", addr)
	testenv.Must(t, err)
	go c.server.Serve(listener) //nolint:errcheck // until Stop
	t.Cleanup(c.server.Stop)
	return c
}

// publish takes each resource as JSON.
func (c *controlPlane) publish(version string, resources ...string) {
	c.t.Helper()
	var configs []types.Resource
	for _, text := range resources {
		config := new(rlsconfig.RateLimitConfig)
		testenv.Must(c.t, protojson.Unmarshal([]byte(text), config))
		configs = append(configs, config)
	}
	snapshot, err := cache.NewSnapshot(version, map[resource.Type][]types.Resource{resource.RateLimitConfigType: configs})
	testenv.Must(c.t, err)
	testenv.Must(c.t, c.cache.SetSnapshot(context.Background(), c.node, snapshot))
}

func (c *controlPlane) awaitACK(version string) {
	c.heard.Await(c.t, fmt.Sprintf(`version %q error ""`, version))
}

func costing(cost uint64, r *rlsv3.RateLimitRequest) *rlsv3.RateLimitRequest {
	for _, d := range r.GetDescriptors() {
		d.HitsAddend = wrapperspb.UInt64(cost)
	}
	return r
}

const (
	gatewayDomain = "default/eg/http"
	gatewayRoute  = "httproute/default/app/rule/0/match/-1/*_example_com"
	// Like Envoy Gateway's, this mapping has timer_type even on counters, an expression with no anchors, and no
	// scale on the timer.
	gatewayMapping = `
mappings:
  - {match: "ratelimit.service.rate_limit.*.*.over_limit", name: ratelimit_service_rate_limit_over_limit, timer_type: histogram, labels: {domain: $1, key1: $2}}
  - match: 'ratelimit\.service\.rate_limit\.([^.]*)\.([^.]*)\.([^.]*)(\..*)?\.over_limit'
    match_type: regex
    name: ratelimit_service_rate_limit_over_limit
    timer_type: histogram
    labels: {domain: $1, key1: $2, key2: $3}
  - {match: "ratelimit_server.*.total_requests", name: ratelimit_service_total_requests, match_metric_type: counter, labels: {grpc_method: $1}}
  - {match: "ratelimit_server.*.response_time", name: ratelimit_service_response_time_seconds, timer_type: histogram, labels: {grpc_method: $1}}
`
)

func gatewayLimits(more string) string {
	return `{"name":"` + gatewayDomain + `","domain":"` + gatewayDomain + `","descriptors":[{"key":"` + gatewayRoute + `","value":"` + gatewayRoute + `","descriptors":[
		{"key":"rule-0-match-0","rateLimit":{"unit":"HOUR","requestsPerUnit":2}},
		{"key":"masked_remote_address","value":"0.0.0.0/0","descriptors":[{"key":"remote_address","rateLimit":{"unit":"WEEK","requestsPerUnit":1}}]},
		{"key":"rule-2-match--1","value":"rule-2-match--1","rateLimit":{"unit":"MONTH","requestsPerUnit":1000}},
		{"key":"rule-3-method","value":"rule-3-method","shadowMode":true,"rateLimit":{"unit":"YEAR"}}` + more + `]}]}`
}

func TestEnvoyGateway(t *testing.T) {
	certs, metrics := testenv.NewCertificates(t), testenv.FreeAddr(t)
	mutual := certs.ClientConfig(t)
	mutual.MinVersion, mutual.ClientAuth, mutual.ClientCAs = tls.VersionTLS13, tls.RequireAndVerifyClientCert, mutual.RootCAs
	plane := startControlPlane(t, testenv.FreeAddr(t), "envoy-ratelimit", grpc.Creds(credentials.NewTLS(mutual)))
	s := asReference(t, []string{
		"RUNTIME_ROOT=" + filepath.Join(t.TempDir(), "nothing"), "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_IGNOREDOTFILES=true", "RUNTIME_WATCH_ROOT=false",
		"LOG_LEVEL=info", "USE_STATSD=false", "CONFIG_TYPE=GRPC_XDS_SOTW", "CONFIG_GRPC_XDS_SERVER_URL=" + plane.addr, "CONFIG_GRPC_XDS_NODE_ID=envoy-ratelimit",
		"FORCE_START_WITHOUT_INITIAL_CONFIG=true", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + startRedis(t).Addr,
		"GRPC_SERVER_USE_TLS=true", "GRPC_SERVER_TLS_CERT=" + certs.Cert, "GRPC_SERVER_TLS_KEY=" + certs.Key, "GRPC_SERVER_TLS_CA_CERT=" + certs.CA,
		"CONFIG_GRPC_XDS_SERVER_USE_TLS=true", "CONFIG_GRPC_XDS_CLIENT_TLS_CERT=" + certs.Cert, "CONFIG_GRPC_XDS_CLIENT_TLS_KEY=" + certs.Key,
		"CONFIG_GRPC_XDS_SERVER_TLS_CACERT=" + certs.CA, "USE_PROMETHEUS=true", "PROMETHEUS_ADDR=" + metrics,
		"PROMETHEUS_MAPPER_YAML=" + testenv.WriteFile(t, filepath.Join(t.TempDir(), "conf.yaml"), gatewayMapping),
	})
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK)
	conn, route := connect(t, s.GRPC, &tls.Config{RootCAs: mutual.RootCAs}), gatewayRoute+"="+gatewayRoute+" "
	if _, err := call(conn, request(gatewayDomain, route)); err == nil {
		t.Error("a call was answered before there were limits")
	}

	plane.publish("1", gatewayLimits(""),
		`{"name":"ns/policy","domain":"ns/policy","descriptors":[{"key":"ns/policy/rule/0","value":"ns/policy/rule/0","rateLimit":{"unit":"DAY","requestsPerUnit":3}}]}`)
	plane.awaitACK("1")
	for _, c := range []struct {
		domain, descriptor string
		want               int
	}{
		{gatewayDomain, route + "rule-0-match-0=one", 2}, {gatewayDomain, route + "rule-0-match-0=two", 2},
		{gatewayDomain, route + "masked_remote_address=0.0.0.0/0 remote_address=192.0.2.1", 1},
		{gatewayDomain, route + "rule-3-method=rule-3-method", 4}, {"ns/policy", "ns/policy/rule/0=ns/policy/rule/0", 3},
	} {
		if got := countAdmitted(t, conn, 4, request(c.domain, c.descriptor)); got != c.want {
			t.Errorf("%s: %d were admitted", c.descriptor, got)
		}
	}

	// A token budget looks before the request, and reports after it.
	budget := route + "rule-2-match--1=rule-2-match--1"
	before := mustCall(t, conn, costing(0, request(gatewayDomain, budget)))
	mustCall(t, conn, costing(1200, request(gatewayDomain, budget)))
	if !admitted(before) || before.GetStatuses()[0].GetCurrentLimit().GetUnit() != rlsv3.RateLimitResponse_RateLimit_MONTH ||
		admitted(mustCall(t, conn, costing(0, request(gatewayDomain, budget)))) {
		t.Errorf("the budget did not hold; before it was spent: %v", before)
	}
	get(metrics, "/metrics").want(t, http.StatusOK, `ratelimit_service_response_time_seconds_count{grpc_method="ShouldRateLimit"} 24`,
		`ratelimit_service_rate_limit_over_limit{domain="default/eg/http",key1="`+gatewayRoute+"_"+gatewayRoute+`",key2="masked_remote_address_0_0_0_0/0"} 3`)
	get(s.Admin, "/rlconfig").want(t, http.StatusOK, "unit=WEEK", "unit=YEAR")

	wantNotIn(t, s.Log(), "level=ERROR")

	// An Exact rule on the range of a Distinct one repeats its node. Below a /64, each address counts.
	plane.publish("2", gatewayLimits(`,{"key":"masked_remote_address","value":"0.0.0.0/0","rateLimit":{"unit":"HOUR","requestsPerUnit":3}},
		{"key":"masked_remote_address","value":"2001:db8:1::/64","descriptors":[{"key":"remote_address","rateLimit":{"unit":"DAY","requestsPerUnit":1}}]}`))
	plane.awaitACK("2")
	for descriptor, want := range map[string]int{
		"masked_remote_address=0.0.0.0/0":                                    3,
		"masked_remote_address=0.0.0.0/0 remote_address=192.0.2.2":           1,
		"masked_remote_address=2001:db8:1::/64 remote_address=2001:db8:1::1": 1,
		"masked_remote_address=2001:db8:1::/64 remote_address=2001:db8:1::2": 1,
	} {
		if got := countAdmitted(t, conn, 4, request(gatewayDomain, route+descriptor)); got != want {
			t.Errorf("%s: %d were admitted, want %d", descriptor, got, want)
		}
	}
	plane.publish("3")
	plane.awaitACK("3")
	awaitMetric(t, metrics, "rls_rules 0")
}

func TestInvalidResourceIsRefusedAlone(t *testing.T) {
	resource := func(domain, unit string) string {
		return fmt.Sprintf(`{"name":%q,"domain":%[1]q,"descriptors":[{"key":"k","rateLimit":{"unit":%q}}]}`, domain, unit)
	}
	plane := startControlPlane(t, testenv.FreeAddr(t), "default")
	s := testenv.StartRLS(t, testenv.Command{Path: binary, Args: []string{"--xds", plane.addr}})

	plane.publish("1", resource("a", "DAY"), resource("b", "UNKNOWN"), resource("c", "DAY"), resource("d", "DAY"))
	const refusal = `version "" error "xDS resource \"b\": the limit has no unit`
	testenv.Await(t, "the snapshot to be sent again", func() bool { return plane.heard.Count(refusal) >= 4 })
	if errors := strings.Count(s.Log(), "level=ERROR"); errors != 1 {
		t.Errorf("one refused snapshot gave %d errors:\n%s", errors, s.Log())
	}
	askJSON(s.HTTP, request("a", "k=x")).want(t, http.StatusTooManyRequests)
	askJSON(s.HTTP, request("b", "k=x")).want(t, http.StatusServiceUnavailable, "no limits are loaded yet for this domain")
	get(s.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)

	plane.publish("2", resource("a", "UNKNOWN"), resource("b", "DAY"))
	plane.heard.Await(t, `version "" error "xDS resource \"a\": the limit has no unit`)
	askJSON(s.HTTP, request("a", "k=x")).want(t, http.StatusTooManyRequests)
	askJSON(s.HTTP, request("b", "k=x")).want(t, http.StatusTooManyRequests)
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK)
	get(s.Admin, "/metrics").want(t, http.StatusOK, "\nrls_config_last_reload_successful 0\n")

	plane.publish("3", resource("b", "DAY"))
	plane.awaitACK("3")
	askJSON(s.HTTP, request("a", "k=x")).want(t, http.StatusOK)
	get(s.Admin, "/metrics").want(t, http.StatusOK, "\nrls_config_last_reload_successful 1\n")
}

func TestAIGatewayQuotasAndAServerThatComesAndGoes(t *testing.T) {
	const node, domain, model = "envoy-ai-gateway-ratelimit", "ai-gateway-quota", "backend_name=ns/b model_name_override=m "
	quotas := func(perUser int) string {
		return fmt.Sprintf(`{"name":"q","domain":%q,"descriptors":[{"key":"backend_name","value":"ns/b","descriptors":[{"key":"model_name_override","value":"m","descriptors":[
			{"key":"rule-0-x-user-match-0","quotaMode":true,"metadata":{"tier":{"n":1.5}},"rateLimit":{"unit":"HOUR","requestsPerUnit":%d}},
			{"key":"rule-1-match--1","value":"rule-1-match--1","quotaMode":true,"rateLimit":{"unit":"HOUR","requestsPerUnit":500}}]}]}]}`, domain, perUser)
	}
	plane := startControlPlane(t, testenv.FreeAddr(t), node)
	s := asReference(t, []string{
		"CONFIG_TYPE=GRPC_XDS_SOTW", "CONFIG_GRPC_XDS_SERVER_URL=" + plane.addr, "CONFIG_GRPC_XDS_NODE_ID=" + node, "USE_STATSD=false", "LOG_LEVEL=debug",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + startRedis(t).Addr, "RESPONSE_DYNAMIC_METADATA=true",
		"XDS_CLIENT_BACKOFF_INITIAL_INTERVAL=50ms", "XDS_CLIENT_BACKOFF_MAX_INTERVAL=400ms",
	}, "--quotaRateLimitServiceAddr=127.0.0.1:1")
	get(s.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)
	plane.publish("1", quotas(100))
	plane.awaitACK("1")
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK)

	buckets := func(cost uint64) reply {
		return askJSON(s.HTTP, costing(cost, request(domain, model+"rule-0-x-user-match-0=u", model+"rule-1-match--1=rule-1-match--1")))
	}
	buckets(0).want(t, http.StatusOK, `"metadata":{"tier":{"n":1.5}}`)
	buckets(300)
	buckets(0).want(t, http.StatusOK, `[{"code":"OVER_LIMIT"`)
	buckets(300)
	buckets(0).want(t, http.StatusTooManyRequests)

	// The server restarts, resets every stream for a while, and then has other limits under the same version.
	plane.server.Stop()
	plane = startControlPlane(t, plane.addr, node)
	plane.resetting.Store(true)
	testenv.Await(t, "some resets", func() bool { return plane.streams.Load() >= 4 })
	lines, streams, since := strings.Count(s.Log(), "\n"), plane.streams.Load(), time.Now()
	time.Sleep(time.Second)
	if n := plane.streams.Load() - streams; n > int64(time.Since(since)/(200*time.Millisecond))+1 || strings.Count(s.Log(), "\n") != lines {
		t.Errorf("%d streams were opened, and the log is:\n%s", n, s.Log())
	}
	buckets(0).want(t, http.StatusTooManyRequests)
	plane.publish("1", quotas(1000))
	plane.resetting.Store(false)
	plane.awaitACK("1")
	buckets(0).want(t, http.StatusOK)
}
