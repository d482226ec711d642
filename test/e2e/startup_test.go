package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"rls/internal/testenv"
)

func awaitReady(t *testing.T, s *testenv.Service) {
	t.Helper()
	testenv.Await(t, "readiness", func() bool { return get(s.HTTP, "/healthcheck").status == http.StatusOK })
}

func TestNotReadyUntilThereAreLimitFiles(t *testing.T) {
	file, env := testenv.FileVariables(t, "", startRedis(t).Addr)
	testenv.Must(t, os.RemoveAll(filepath.Dir(file)))
	s := asReference(t, env)
	awaitMetric(t, s.Admin, "rls_store_up 1")
	get(s.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusServiceUnavailable)
	wantIn(t, s.Log(), "there are no limits yet", filepath.Dir(file))

	allowed := asReference(t, append(env, "RLS_ALLOW_NO_FILES=true"))
	awaitReady(t, allowed)
	askJSON(allowed.HTTP, request("d", "k=a")).want(t, http.StatusOK)

	testenv.WriteFile(t, file, perHour(0))
	awaitReady(t, s)
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusTooManyRequests)
}

func TestDanglingLinkStopsStartUp(t *testing.T) {
	file, env := testenv.FileVariables(t, perHour(1), testenv.FreeAddr(t))
	testenv.Must(t, os.Symlink("nowhere", filepath.Join(filepath.Dir(file), "more.yaml")))
	loopback := []string{"RLS_GRPC=127.0.0.1:0", "RLS_HTTP=off", "RLS_ADMIN=off"}
	log, code := run(t, testenv.Command{Path: binary, Env: slices.Concat(env, loopback)})
	if code != 1 {
		t.Errorf("exit %d, want 1", code)
	}
	wantIn(t, log, "more.yaml: this link points to nothing")
}

func TestServeLeavesAnotherProgramsRedisAlone(t *testing.T) {
	redis := startRedis(t)
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "limits.yaml"), perHour(1))
	s := testenv.StartRLS(t, testenv.Command{Path: binary, Args: []string{"--config", file}, Env: []string{"REDIS_URL=" + redis.URL(), "SHADOW_MODE=true"}})
	if n := countAdmitted(t, connect(t, s.GRPC, nil), 3, request("d", "k=a")); n != 1 {
		t.Errorf("%d were admitted, want 1", n)
	}
	if keys := redis.Keys(); len(keys) > 0 {
		t.Errorf("the other program's Redis has the keys %v", keys)
	}
	wantIn(t, s.Log(), "rls serve ignores", "names=REDIS_URL,SHADOW_MODE")
}

func TestUnreadableMappingNeverStopsLimiting(t *testing.T) {
	_, env := testenv.FileVariables(t, perHour(1), startRedis(t).Addr)
	for _, mapping := range []string{
		"mappings: [",
		`mappings: [{match: "ratelimit_server.*.response_time", name: t, labels: {le: "$1"}}]`,
		`mappings: [{match: "ratelimit_server.*.response_time", name: t, observer_type: histogram, histogram_options: {buckets: [2, 1]}}]`,
		`mappings: [{match: "ratelimit_server.*.response_time", name: go_goroutines}]`,
		`mappings: [{match: "ratelimit_server.*.response_time", name: t, labels: {__reserved: "$1"}}]`,
	} {
		path := testenv.WriteFile(t, filepath.Join(t.TempDir(), "conf.yaml"), mapping)
		s := asReference(t, append(env, "PROMETHEUS_MAPPER_YAML="+path))
		conn := connect(t, s.GRPC, nil)
		if n := countAdmitted(t, conn, 2, request("d", "k="+path)); n != 1 {
			t.Errorf("%s: %d were admitted, want 1", mapping, n)
		}
		get(s.Admin, "/metrics").want(t, http.StatusOK, `ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} 2`)
		wantIn(t, s.Log(), "the metrics mapping is ignored")
	}
}
