package server

import (
	"log/slog"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"rls/internal/telemetry"
	"rls/internal/testenv"
)

func TestPanicEndsOnlyItsCall(t *testing.T) {
	metrics, addr := telemetry.New(telemetry.Options{}), "unix:"+testenv.SocketPath(t)
	s := New(Options{Service: nil, Metrics: metrics, Log: slog.New(slog.DiscardHandler), Ready: func() bool { return true }})
	port, err := Listen(t.Context(), addr, nil)
	testenv.Must(t, err)
	s.ServeGRPC(port)
	defer s.Stop(0, time.Second)
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	defer conn.Close()

	for range 2 {
		if _, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), new(rlsv3.RateLimitRequest)); status.Code(err) != codes.Internal {
			t.Errorf("got %v", err)
		}
	}
	if _, err := healthpb.NewHealthClient(conn).Check(t.Context(), new(healthpb.HealthCheckRequest)); err != nil || metrics.Panics.Load() != 2 {
		t.Errorf("%d panics, and then %v", metrics.Panics.Load(), err)
	}
}
