package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"rls/internal/testenv"
)

func TestInitThenServe(t *testing.T) {
	dir := t.TempDir()
	in := func(args ...string) testenv.Command { return testenv.Command{Path: binary, Args: args, Dir: dir} }
	if log, code := run(t, in("serve")); code != 1 || !strings.Contains(log, "rls init") {
		t.Errorf("with no limits: exit %d, %s", code, log)
	}
	mine := testenv.WriteFile(t, filepath.Join(dir, "deploy", "envoy.yaml"), "mine")
	for _, command := range []string{"init", "check", "test"} {
		if log, code := run(t, in(command)); code != 0 {
			t.Fatal(log)
		}
	}
	if testenv.ReadFile(t, mine) != "mine" {
		t.Error("init overwrote a file")
	}

	s := testenv.StartRLS(t, in())
	login := request("edge", "route=login remote_address=192.0.2.1")
	for range 5 {
		askJSON(s.HTTP, login).want(t, http.StatusOK, `{"overallCode":"OK","statuses":[{"code":"OK","currentLimit":{"requestsPerUnit":5,"unit":"MINUTE"}`)
	}
	wantSeconds(t, askJSON(s.HTTP, login).want(t, http.StatusTooManyRequests, `"denied_by":"route=login,remote_address"`), "Retry-After", 60)
	s.Signal(syscall.SIGINT)
	if code := s.Wait(); code != 0 || strings.Count(s.Log(), "\n") != 4 {
		t.Errorf("exit %d, with the log:\n%s", code, s.Log())
	}
	wantIn(t, s.Log(), "embedded store", "rules=2", "grpc="+s.GRPC)
}

func TestRefusalsToStart(t *testing.T) {
	good := testenv.WriteFile(t, filepath.Join(t.TempDir(), "good.yaml"), perHour(1))
	bad := testenv.WriteFile(t, filepath.Join(t.TempDir(), "bad.yaml"), "domain: d\ndescriptor: []\n")
	manifest := testenv.WriteFile(t, filepath.Join(t.TempDir(), "map.yaml"), "apiVersion: v1\nkind: ConfigMap\n")
	empty := testenv.WriteFile(t, filepath.Join(t.TempDir(), "empty"), "\n")
	for want, flags := range map[string][]string{
		"bad.yaml:2:1: unknown field": {"--config", bad},
		"Kubernetes manifest":         {"--config", manifest},
		"no limit files":              {"--config", t.TempDir()},
		"--redis embedded":            {"--grpc", "0.0.0.0:0"},
		"empty is empty":              {"--token-file", empty},
		"--redis: ":                   {"--redis", "redis://:hunter2@a,b"},
		"must be given together":      {"--tls-cert", empty},
		"needs TLS":                   {"--tls-client-ca", empty},
	} {
		args := append([]string{"serve", "--grpc", "127.0.0.1:0", "--http", "off", "--admin", "off"}, flags...)
		log, code := run(t, testenv.Command{Path: binary, Args: args, Env: []string{"RLS_CONFIG=" + good}})
		if code != 1 || !strings.Contains(log, want) || strings.Contains(log, "hunter2") {
			t.Errorf("%v: exit %d, %s", flags, code, log)
		}
	}
}

func TestTwoReplicasAdmitExactlyTheLimit(t *testing.T) {
	redis := startRedis(t)
	replicas := []*service{serve(t, perHour(4), "--redis", redis.URL()), serve(t, perHour(4), "--redis", redis.URL())}
	conns := []*grpc.ClientConn{connect(t, replicas[0].GRPC, nil), connect(t, replicas[1].GRPC, nil)}
	for client := range 20 {
		var passed atomic.Int64
		var calls sync.WaitGroup
		for i := range 12 {
			calls.Go(func() {
				if response, err := call(conns[i%2], request("d", fmt.Sprint("k=", client))); err != nil {
					t.Error(err)
				} else if admitted(response) {
					passed.Add(1)
				}
			})
		}
		if calls.Wait(); passed.Load() != 4 {
			t.Fatalf("%d of 12 were admitted", passed.Load())
		}
	}

	// Counts survive a restart, and a reset on one replica reaches the other.
	replicas[0].Kill()
	replicas[0].Restart()
	askJSON(replicas[0].HTTP, request("d", "k=0")).want(t, http.StatusTooManyRequests)
	countAdmitted(t, conns[1], 10, request("d", "k=0"))
	for _, c := range [][2]string{{"get", "4 used, 0 remaining"}, {"reset", "0 used, 4 remaining"}} {
		log, _ := run(t, testenv.Command{Path: binary, Args: []string{"counter", c[0], "--admin", replicas[0].Admin, "d", "k=0"}})
		wantIn(t, log, c[1])
	}
	time.Sleep(250 * time.Millisecond)
	if n := countAdmitted(t, conns[1], 6, request("d", "k=0")); n != 4 {
		t.Errorf("after the reset, %d were admitted", n)
	}
}

// load calls from several goroutines until it is stopped, or its test is.
type load struct {
	calls, failures atomic.Int64
	stopped         atomic.Bool
	callers         sync.WaitGroup
}

func startLoad(t *testing.T, once func(n int64) error) *load {
	l := new(load)
	for range 4 {
		l.callers.Go(func() {
			for !l.stopped.Load() && l.calls.Load() < 1_000_000 {
				if err := once(l.calls.Add(1)); err != nil && l.failures.Add(1) == 1 {
					t.Log("the first failure: ", err)
				}
			}
		})
	}
	t.Cleanup(func() { l.stop() })
	l.awaitMore(t)
	return l
}

func (l *load) awaitMore(t *testing.T) {
	t.Helper()
	enough := l.calls.Load() + 100
	testenv.Await(t, "more calls", func() bool { return l.calls.Load() > enough })
}

func (l *load) stop() (failures int64) {
	l.stopped.Store(true)
	l.callers.Wait()
	return l.failures.Load()
}

func spreadOver(conn *grpc.ClientConn) func(int64) error {
	return func(n int64) error {
		_, err := call(conn, request("d", fmt.Sprint("k=load", n)))
		return err
	}
}

func TestReloadUnderLoad(t *testing.T) {
	s := serve(t, perHour(5), "--redis", startRedis(t).URL(), "--log-format", "json")
	conn, client := connect(t, s.GRPC, nil), request("d", "k=client")
	l := startLoad(t, spreadOver(conn))
	countAdmitted(t, conn, 20, client)

	testenv.WriteFile(t, s.file, perHour(8))
	s.AwaitLog("limits loaded", 2)
	if n := countAdmitted(t, conn, 20, client); n != 3 {
		t.Errorf("raising 5 to 8 left %d", n)
	}

	testenv.WriteFile(t, s.file, strings.Replace(perHour(100), "rate_limit", "ratelimit", 1))
	awaitMetric(t, s.Admin, "rls_config_last_reload_successful 0")
	time.Sleep(1200 * time.Millisecond) // two more reads, which must not log it again
	if n := countAdmitted(t, conn, 5, client); n != 0 || strings.Count(s.Log(), "did you mean rate_limit?") != 1 {
		t.Errorf("after a bad edit, %d were admitted, and the log is:\n%s", n, s.Log())
	}

	testenv.Must(t, os.Rename(testenv.WriteFile(t, s.file+".new", perHour(9)), s.file))
	s.Signal(syscall.SIGHUP)
	awaitMetric(t, s.Admin, `rls_rule_limit{domain="d",rule="k",window_seconds="3600"} 9`)
	if failures := l.stop(); failures > 0 {
		t.Errorf("%d calls failed", failures)
	}
	lines := strings.Split(strings.TrimSpace(s.Log()), "\n")
	for _, line := range lines {
		if !json.Valid([]byte(line)) || len(lines) > 8 {
			t.Fatalf("the log is not a few lines of JSON:\n%s", s.Log())
		}
	}
}

func TestEveryKeyExpiresWheneverTheServiceIsKilled(t *testing.T) {
	redis := startRedis(t)
	s := serve(t, perHour(5)+"release_on: [5xx]", "--redis", redis.URL())
	for range 3 {
		l := startLoad(t, spreadOver(connect(t, s.GRPC, nil)))
		s.Kill()
		l.stop()
		s.Restart()
	}
	keys := redis.Keys()
	for _, key := range keys {
		if redis.Do("pttl", key) == "-1" {
			t.Fatalf("%s does not expire", key)
		}
	}
	if len(keys) < 100 {
		t.Errorf("only %d keys", len(keys))
	}
}

func TestJSON(t *testing.T) {
	redis := startRedis(t)
	s := serve(t, perHour(1)+"deny_response: {headers: {content-type: text/html, x-why: busy}, body: no}", "--redis", redis.URL())
	post := func(body string) reply { return fetch(http.MethodPost, "http://"+s.HTTP+"/json", body) }
	const snakeCase = `{"domain":"d","hits_addend":1,"descriptors":[{"entries":[{"key":"k","value":"{{{"}]}]}`
	post("\uFEFF"+snakeCase).want(t, http.StatusOK)
	denied := post(snakeCase).want(t, http.StatusTooManyRequests, `"rawBody":"bm8="`)
	if fmt.Sprint(denied.header.Values("Content-Type"), denied.header.Values("X-Why")) != "[application/json] [busy]" {
		t.Errorf("the headers are %v", denied.header)
	}
	post(strings.Replace(snakeCase, "{{{", strings.Repeat("{", 100_000), 1)).want(t, http.StatusOK)

	for body, want := range map[string]string{
		"": "syntax error", `{"domian":"d"}`: "domian", `{"domain":"d"}`: "no descriptors", `{"descriptors":[{}]}`: "domain is empty",
		`{"domain":"d","descriptors":[{}` + strings.Repeat(",{}", 1000) + "]}":      "more than 1000",
		`{"domain":"d","descriptors":[{}` + strings.Repeat(",{}", 1_000_000) + "]}": "more than 1000",
	} {
		post(body).want(t, http.StatusBadRequest, want)
	}
	post(strings.Repeat(" ", 4<<20+1)).want(t, http.StatusRequestEntityTooLarge)
	get(s.HTTP, "/other").want(t, http.StatusNotFound)

	redis.Kill()
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusServiceUnavailable)
	awaitMetric(t, s.Admin, "rls_store_up 0")
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK, "OK")
}

func TestGRPC(t *testing.T) {
	s := serve(t, perHour(1))
	conn := connect(t, s.GRPC, nil)
	for _, name := range []string{"", "ratelimit"} {
		if got, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: name}); got.GetStatus() != healthpb.HealthCheckResponse_SERVING {
			t.Errorf("the health of %q is %v, %v", name, got, err)
		}
	}

	reflection, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, reflection.Send(&reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "envoy.service.ratelimit.v3.RateLimitService"},
	}))
	if described, err := reflection.Recv(); len(described.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("reflection gives %v, %v", described, err)
	}

	mustCall(t, conn, request("d", "k="+strings.Repeat("x", 3<<20), ""))
	for _, c := range []struct {
		descriptors []string
		want        codes.Code
	}{
		{nil, codes.InvalidArgument},
		{make([]string, 1001), codes.InvalidArgument},
		{[]string{"k=" + strings.Repeat("x", 4<<20)}, codes.ResourceExhausted},
	} {
		if _, err := call(conn, request("d", c.descriptors...)); status.Code(err) != c.want {
			t.Errorf("got %v, want %v", err, c.want)
		}
	}
	awaitMetric(t, s.Admin, `ratelimit_service_should_rate_limit_error{err_type="service_error"} 3`)
}

func TestCallsOverJSONAreCounted(t *testing.T) {
	s := serve(t, perHour(1))
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusOK)
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusTooManyRequests)
	fetch(http.MethodPost, "http://"+s.HTTP+"/json", "{").want(t, http.StatusBadRequest)
	get(s.Admin, "/metrics").want(t, http.StatusOK,
		`ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} 3`,
		`ratelimit_service_response_time_seconds_count{grpc_method="ShouldRateLimit"} 3`,
		`ratelimit_service_should_rate_limit_error{err_type="service_error"} 1`)
}

func TestFlagsForRetryAfterAndIPv6Prefix(t *testing.T) {
	const limits = "domain: d\ndescriptors: [{key: remote_address, rate_limit: {unit: hour, requests_per_unit: 1}}]"
	s := serve(t, limits, "--no-retry-after", "--ipv6-prefix", "48")
	askJSON(s.HTTP, request("d", "remote_address=2001:db8:0:1::1")).want(t, http.StatusOK)
	denial := askJSON(s.HTTP, request("d", "remote_address=2001:db8:0:2::1")).want(t, http.StatusTooManyRequests)
	if wait := denial.header.Get("Retry-After"); wait != "" {
		t.Errorf("the denial has Retry-After: %s", wait)
	}
}

func TestStoreErrorPolicies(t *testing.T) {
	redis := startRedis(t)
	redis.Kill()
	s := serve(t, `
domain: d
x-limit: &l {unit: day, requests_per_unit: 1}
descriptors: [{key: allow, rate_limit: *l}, {key: error, on_store_error: error, rate_limit: *l}, {key: deny, on_store_error: deny, rate_limit: *l}]`,
		"--redis", redis.URL(), "--on-store-error", "allow", "--healthy-needs-store")
	conn := connect(t, s.GRPC, nil)
	if _, err := call(conn, request("d", "error=x")); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
	if countAdmitted(t, conn, 50, request("d", "allow=x")) != 50 || countAdmitted(t, conn, 50, request("d", "deny=x")) != 0 {
		t.Error("a policy was not followed")
	}
	get(s.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)

	redis.Restart()
	s.AwaitLog("the store is back", 1)
	if countAdmitted(t, conn, 3, request("d", "allow=x")) != 1 || strings.Count(s.Log(), "level=ERROR") != 1 {
		t.Errorf("counting did not begin, or the log is loud:\n%s", s.Log())
	}
	awaitReady(t, s.Service) // The records are loaded by the next poll.
}
