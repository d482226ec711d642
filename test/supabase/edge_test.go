//go:build supabase

package supabase

import (
	"net/http"
	"path/filepath"
	"testing"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

// changes are pairs of old and new text in the shipped files.
type changes struct{ limits, envoy []string }

// writeLimits writes a copy of config/limits.yaml, and returns its path.
func writeLimits(t *testing.T, changes ...string) string {
	limits := testenv.Replace(t, testenv.ReadFile(t, testenv.Root("config", "limits.yaml")), changes...)
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), "limits.yaml"), limits)
}

func startRLS(t *testing.T, limitsFile string) *testenv.Service {
	redis := testenv.StartRedis(t, testenv.RedisOptions{})
	return testenv.StartRLS(t, testenv.Command{Path: rlsBinary, Args: []string{"--config", limitsFile, "--redis", redis.URL()}})
}

// startEdge puts Envoy on deploy/envoy.yaml and rls on config/limits.yaml in front of Auth, and returns Envoy's URL.
func startEdge(t *testing.T, auth authServer, c changes) string {
	edge := testenv.Edge{
		Listen: testenv.FreeAddr(t),
		RLS:    startRLS(t, writeLimits(t, c.limits...)).GRPC,
		App:    hostPort(serve(t, app.New())),
		Auth:   hostPort(auth.url),
	}
	testenv.StartEnvoy(t, edge.Config(t, c.envoy...)).AwaitPort(edge.Listen)
	return "http://" + edge.Listen
}

// startUnlimitedEdge is the control: a gateway that strips the prefix and does nothing else.
func startUnlimitedEdge(t *testing.T, auth authServer) string {
	return serve(t, http.StripPrefix("/auth/v1", proxyTo(t, auth.url)))
}

func hostPort(url string) string { return url[len("http://"):] }
