//go:build supabase

package supabase

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

// shippedLimits returns config/limits.yaml. changes are pairs of old and new text.
func shippedLimits(t *testing.T, changes ...string) string {
	return testenv.Replace(t, testenv.ReadFile(t, testenv.Root("config", "limits.yaml")), changes...)
}

func writeLimits(t *testing.T, limits string) string {
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), "limits.yaml"), limits)
}

func startRLS(t *testing.T, limitsFile string) *testenv.Service {
	redis := testenv.StartRedis(t, testenv.RedisOptions{})
	return testenv.StartRLS(t, testenv.Command{Path: rlsBinary, Args: []string{"--config", limitsFile, "--redis", redis.URL()}})
}

// edge is Envoy and rls in front of Auth.
type edge struct {
	url string
	rls *testenv.Service
}

// startEdge runs deploy/envoy.yaml and config/limits.yaml. If there are changes to the limits, it generates Envoy's
// filters again, as a user would.
func startEdge(t *testing.T, auth authServer, changes ...string) edge {
	limitsFile := writeLimits(t, shippedLimits(t, changes...))
	rls := startRLS(t, limitsFile)
	addresses := testenv.Edge{Listen: testenv.FreeAddr(t), RLS: rls.GRPC, App: hostPort(serve(t, app.New())), Auth: hostPort(auth.url)}
	config := addresses.Config(t)
	if len(changes) > 0 {
		args := []string{"envoy", "--config", limitsFile, "--format", "filters", "--jwt-payload", "claims", "--rls", rls.GRPC}
		config = testenv.PasteFilters(t, config, run(t, testenv.Command{Path: rlsBinary, Args: args}))
	}
	testenv.StartEnvoy(t, config).AwaitPort(addresses.Listen)
	return edge{url: "http://" + addresses.Listen, rls: rls}
}

// awaitReleases waits until rls has given back so many slots. Envoy asks for that after the client has its answer.
func (e edge) awaitReleases(t *testing.T, n int) {
	line := fmt.Sprintf("rls_released_total %d\n", n)
	testenv.Await(t, line, func() bool {
		_, metrics := send(t, "http://"+e.rls.Admin, call{line: "GET /metrics"})
		return strings.Contains(string(metrics), line)
	})
}

// startUnlimitedEdge is the control: a gateway that strips the prefix and does nothing else.
func startUnlimitedEdge(t *testing.T, auth authServer) string {
	return serve(t, http.StripPrefix("/auth/v1", proxyTo(t, auth.url)))
}

func hostPort(url string) string { return strings.TrimPrefix(url, "http://") }
