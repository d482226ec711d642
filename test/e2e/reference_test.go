package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/metadata"

	"rls/internal/testenv"
)

// asReference starts the binary as a deployment of envoyproxy/ratelimit does.
func asReference(t *testing.T, env []string, args ...string) *testenv.Service {
	t.Helper()
	return testenv.StartByVariables(t, testenv.Command{Path: filepath.Join(filepath.Dir(binary), "ratelimit"), Args: args, Env: env})
}

func TestIstioSampleRunsUnchanged(t *testing.T) {
	root := t.TempDir()
	mount := filepath.Join(root, "ratelimit", "config")
	testenv.WriteFile(t, filepath.Join(mount, "..2027_01_02", "config.yaml"), `
domain: ratelimit
descriptors:
  - key: PATH
    value: "/productpage"
    rate_limit: {unit: minute, requests_per_unit: 1}
  - key: PATH
    rate_limit: {unit: minute, requests_per_unit: 100}`)
	testenv.Must(t, os.Symlink("..2027_01_02", filepath.Join(mount, "..data")))
	testenv.Must(t, os.Symlink("..data/config.yaml", filepath.Join(mount, "config.yaml")))
	redis := startRedis(t)
	s := asReference(t, []string{
		"LOG_LEVEL=debug", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redis.Addr, "USE_STATSD=false", "RUNTIME_ROOT=" + root,
		"RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false", "RUNTIME_IGNOREDOTFILES=true",
		"CACHE_KEY_PREFIX=shop_", "RESPONSE_HEADERS_ENABLED=true", "REDIS_POOL_SIZE=4",
	}, "--quotaRateLimitServiceAddr=127.0.0.1:1")
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK, "OK")
	if n := countAdmitted(t, connect(t, s.GRPC, nil), 3, request("ratelimit", "PATH=/productpage")); n != 1 {
		t.Errorf("%d were admitted", n)
	}
	get(s.Admin, "/rlconfig").want(t, http.StatusOK, "ratelimit.PATH_/productpage: unit=MINUTE requests_per_unit=1, shadow_mode: false, quota_mode: false\n")
	if keys := redis.Keys(); len(keys) != 1 || !strings.HasPrefix(keys[0], "shop_") {
		t.Errorf("the keys are %v", keys)
	}
	wantIn(t, s.Log(), "names=RUNTIME_IGNOREDOTFILES,REDIS_POOL_SIZE", "arguments")
}

func TestVariablesThatChangeAnswers(t *testing.T) {
	certs, perSecond := testenv.NewCertificates(t), startRedis(t)
	redis := testenv.StartRedis(t, testenv.RedisOptions{TLS: certs, Password: "p@ss"})
	root := t.TempDir() // watched as a root, so a lone config.yaml counts
	testenv.WriteFile(t, filepath.Join(root, "ratelimit", "config.yaml"), `
domain: d
descriptors: [{key: k, metadata: {plan: free}, rate_limit: {unit: hour, requests_per_unit: 1}}, {key: s, rate_limit: {unit: second, requests_per_unit: 9}}]`)
	testenv.WriteFile(t, filepath.Join(root, "ratelimit", "notes.txt"), "not limits")
	s := asReference(t, []string{
		"RUNTIME_ROOT=" + root, "RUNTIME_SUBDIRECTORY=ratelimit", "USE_STATSD=false", "LOG_FORMAT=json", "LOG_LEVEL=INFO",
		"REDIS_URL=rediss://:p%40ss@" + redis.Addr, "REDIS_TLS_CACERT=" + certs.CA, "REDIS_TLS_CLIENT_CERT=" + certs.Cert, "REDIS_TLS_CLIENT_KEY=" + certs.Key,
		"REDIS_PERSECOND=true", "REDIS_PERSECOND_SOCKET_TYPE=tcp", "REDIS_PERSECOND_URL=" + perSecond.Addr,
		"SHADOW_MODE=t", "RESPONSE_DYNAMIC_METADATA=1", "LIMIT_RESPONSE_HEADERS_ENABLED=True", "LIMIT_LIMIT_HEADER=X-Most",
		"LIMIT_REMAINING_HEADER=X-Ignored", "RLS_REMAINING_HEADER=X-Left",
	})
	first := askJSON(s.HTTP, request("d", "k=a", "s=a")).want(t, http.StatusOK, `"metadata":{"plan":"free"}`, `"entries":["k=a"]`)
	if first.header.Get("X-Most") != "1" || first.header.Get("X-Left") != "0" {
		t.Errorf("the headers are %v", first.header)
	}
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusOK, `"overallCode":"OK","statuses":[{"code":"OVER_LIMIT"`)
	if keys := redis.Keys(); len(keys) != 1 {
		t.Errorf("the main Redis has the keys %v, want the hourly counter alone", keys)
	}
	testenv.Await(t, "the other counter to expire in the per-second Redis", func() bool {
		return len(perSecond.Keys()) == 0 && perSecond.Info("expired_keys") == "1"
	})
	wantIn(t, s.Log(), `"level":"info","@message":"serving"`)
	wantNotIn(t, s.Log(), "p%40ss", "p@ss")
}

func TestVariableThatCannotBeHonouredStopsStartUp(t *testing.T) {
	for variable, want := range map[string]string{
		"BACKEND_TYPE=memcache": "Redis only", "SHADOW_MODE=maybe": "SHADOW_MODE must be true or false", "CONFIG_TYPE=DELTA": "CONFIG_TYPE must be",
	} {
		if log, code := run(t, testenv.Command{Path: binary, Env: []string{variable}}); code != 1 || !strings.Contains(log, want) {
			t.Errorf("%s: exit %d, %s", variable, code, log)
		}
	}
}

// fourCallsThenStop leaves it to the last flush to send the counts.
func fourCallsThenStop(t *testing.T, env ...string) {
	_, variables := testenv.FileVariables(t, "{domain: d, descriptors: [{key: ip, value: 192.0.2.1, descriptors: [{key: k, rate_limit: {unit: hour, requests_per_unit: 3}}]}]}", startRedis(t).Addr)
	s := asReference(t, append(append(variables, "STATS_FLUSH_INTERVAL=1h", "STATSD_HOST=127.0.0.1", "EXTRA_TAGS=env:test"), env...))
	countAdmitted(t, connect(t, s.GRPC, nil), 4, request("d", "ip=192.0.2.1 k=a"))
	s.Signal(syscall.SIGINT)
	s.Wait()
}

func TestStatsd(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	var got testenv.Inbox
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(&got, conn)
		}
	}()
	fourCallsThenStop(t, "USE_STATSD=true", "STATSD_PORT="+testenv.Port(listener.Addr().String()))
	const rule = "ratelimit.service.rate_limit.d.ip_192_0_2_1.k."
	got.Await(t, rule+"total_hits.__env=test:4|c\n", rule+"within_limit.__env=test:3|c\n", rule+"over_limit.__env=test:1|c\n", rule+"near_limit.__env=test:1|c\n",
		"ratelimit_server.ShouldRateLimit.total_requests.__env=test:4|c\n", "ratelimit_server.ShouldRateLimit.response_time.__env=test:", "|ms|@")
}

func TestDogStatsd(t *testing.T) {
	socket, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer socket.Close()
	var got testenv.Inbox
	go bufio.NewReaderSize(socket.(*net.UDPConn), 64<<10).WriteTo(&got) //nolint:errcheck // until the socket closes
	fourCallsThenStop(t, "USE_DOG_STATSD=true", "STATSD_PORT="+testenv.Port(socket.LocalAddr().String()), "USE_DOG_STATSD_MOGRIFIERS=HITS",
		`DOG_STATSD_MOGRIFIER_HITS_PATTERN=^ratelimit\.service\.rate_limit\.(\w+)\.(.*)\.(total_hits)$`,
		"DOG_STATSD_MOGRIFIER_HITS_NAME=limits.$3_count", "DOG_STATSD_MOGRIFIER_HITS_TAGS=domain:$1,rule:$2")
	got.Await(t, "limits.total_hits_count:4|c|#env:test,domain:d,rule:ip_192_0_2_1.k\n", "ratelimit.service.config_load_success:1|c|#env:test\n")
}

func TestTraces(t *testing.T) {
	var got testenv.Inbox
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&got, r.Body) }))
	defer collector.Close()
	_, env := testenv.FileVariables(t, perHour(1), startRedis(t).Addr)
	s := asReference(t, append(env, "TRACING_ENABLED=true", "TRACING_SERVICE_NAME=edge-limits", "TRACING_SAMPLING_RATE=0", "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL))

	const traceID = "sixteen byte id!"
	parent := fmt.Sprintf("00-%x-0102030405060708-01", traceID)
	ctx := metadata.AppendToOutgoingContext(context.Background(), "traceparent", parent)
	_, err := rlsv3.NewRateLimitServiceClient(connect(t, s.GRPC, nil)).ShouldRateLimit(ctx, request("d", "k=someone@example.com"))
	testenv.Must(t, err)
	askJSON(s.HTTP, request("d", "k=a"), "Traceparent: "+parent).want(t, http.StatusOK)
	askJSON(s.HTTP, request("d", "k=not-sampled")).want(t, http.StatusOK)
	s.Signal(syscall.SIGINT)
	s.Wait()
	wantIn(t, got.String(), "edge-limits", traceID, "RateLimitService/ShouldRateLimit", "/json")
	wantNotIn(t, got.String(), "example.com")
	if n := strings.Count(got.String(), "rls.denied"); n != 2 {
		t.Errorf("%d decisions were traced", n)
	}
}
