package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

func TestStoppingOneOfTwoReplicasFailsNoRequest(t *testing.T) {
	testenv.Tool(t, "envoy")
	redis, upstream := startRedis(t), httptest.NewServer(app.New())
	defer upstream.Close()
	first, second := serve(t, shippedLimits(t), "--redis", redis.URL(), "--drain-timeout", "1s"), serve(t, shippedLimits(t), "--redis", redis.URL())
	healthChecks := regexp.MustCompile(`(?m)^ *health_checks: .*$`).FindString(testenv.ReadFile(t, testenv.Root("docs", "operations.md")))
	endpoint := `{endpoint: {address: {socket_address: {address: "127.0.0.1", port_value: %s}}}}`
	one := fmt.Sprintf(endpoint, testenv.Port(first.GRPC))
	addresses := testenv.Edge{Listen: testenv.FreeAddr(t), RLS: first.GRPC, App: upstream.Listener.Addr().String(), Auth: upstream.Listener.Addr().String()}
	testenv.StartEnvoy(t, addresses.Config(t,
		one, one+", "+fmt.Sprintf(endpoint, testenv.Port(second.GRPC)),
		"    circuit_breakers:", "    "+strings.TrimSpace(healthChecks)+"\n    circuit_breakers:", // on both clusters of rls
		"timeout: 0.5s", "timeout: 10s",
	)).AwaitPort(addresses.Listen)

	l := startLoad(t, func(n int64) error {
		if got := fetch(http.MethodPost, "http://"+addresses.Listen+[]string{"/api/login", fmt.Sprint("/api/", n)}[n%2], "{}"); got.status != 200 && got.status != 429 {
			return fmt.Errorf("%d %s", got.status, got.body)
		}
		return nil
	})
	// An open stream must not keep it from stopping.
	watch, err := healthpb.NewHealthClient(connect(t, first.GRPC, nil)).Watch(t.Context(), new(healthpb.HealthCheckRequest))
	testenv.Must(t, err)
	_, err = watch.Recv()
	testenv.Must(t, err)

	first.Signal(syscall.SIGTERM)
	if update, err := watch.Recv(); update.GetStatus() != healthpb.HealthCheckResponse_NOT_SERVING {
		t.Errorf("got %v, %v", update, err)
	}
	get(first.HTTP, "/healthcheck").want(t, http.StatusInternalServerError)
	askJSON(first.HTTP, request("edge", "route=ai user=u")).want(t, http.StatusOK)
	code := first.Wait()
	l.awaitMore(t)
	if failures := l.stop(); failures > 0 || code != 0 {
		t.Errorf("%d requests failed, and it exited with %d", failures, code)
	}
	wantNotIn(t, first.Log(), "ERROR")
}

func TestConnectionAgeMovesCallsToANewReplica(t *testing.T) {
	redis := startRedis(t)
	old, added := serve(t, perHour(9), "--redis", redis.URL(), "--max-connection-age", "500ms"), serve(t, perHour(9), "--redis", redis.URL())
	var target atomic.Value // where a load balancer sends new connections
	target.Store(old.GRPC)
	l := startLoad(t, spreadOver(connect(t, "passthrough:rls", nil, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", target.Load().(string))
	}))))
	target.Store(added.GRPC)
	testenv.Await(t, "calls on the new replica", func() bool { return strings.Contains(get(added.Admin, "/metrics").body, "rate_limit_total_hits{") })
	if failures := l.stop(); failures > 0 {
		t.Errorf("%d calls failed", failures)
	}
}

func TestKeepalivePingsAreWelcome(t *testing.T) {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", serve(t, perHour(1)).GRPC)
	testenv.Must(t, err)
	defer conn.Close()
	fmt.Fprint(conn, http2.ClientPreface)
	frames := http2.NewFramer(conn, conn)
	testenv.Must(t, frames.WriteSettings())
	for range 20 {
		time.Sleep(10 * time.Millisecond)
		testenv.Must(t, frames.WritePing(false, [8]byte{}))
		for answered := false; !answered; {
			frame, err := frames.ReadFrame()
			if err != nil || frame.Header().Type == http2.FrameGoAway {
				t.Fatalf("got %v, %v", frame, err)
			}
			answered = frame.Header().Type == http2.FramePing
		}
	}
}
