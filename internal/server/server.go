// Package server puts the service on the network: gRPC, /json and health, with TLS and an orderly stop.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"rls/internal/service"
	"rls/internal/telemetry"
)

// maxCallSize is far above anything that a client can cause within Envoy's header limit. By default,
// Envoy lets a request through when its call is refused.
const maxCallSize = 4 << 20

// Options configure a Server.
type Options struct {
	Service *service.Service
	Metrics *telemetry.Metrics
	Log     *slog.Logger
	// Tracing is nil when traces are off.
	Tracing trace.TracerProvider
	// Ready says whether the service should get calls.
	Ready func() bool
	// Token, if not empty, guards /json.
	Token string
	// AdminToken, if not empty, also opens /json, and a refund there needs it.
	AdminToken string
	// MaxConnectionAge makes clients reconnect, and so find new replicas. ConnectionGrace is how
	// long their calls then get to finish.
	MaxConnectionAge, ConnectionGrace time.Duration
}

// Server serves on the ports that it is given, until Stop.
type Server struct {
	opts     Options
	health   *health.Server
	grpc     *grpc.Server
	https    []*http.Server
	failed   chan error
	stopping atomic.Bool
	panicLog rate.Sometimes
}

// New returns a Server with no ports.
func New(opts Options) *Server {
	s := &Server{opts: opts, health: health.NewServer(), failed: make(chan error, 1), panicLog: rate.Sometimes{Interval: 10 * time.Second}}
	s.publishHealth()
	go func() {
		for !s.stopping.Load() {
			time.Sleep(100 * time.Millisecond)
			s.publishHealth()
		}
	}()
	return s
}

// Failed yields the error of a port that has stopped working.
func (s *Server) Failed() <-chan error { return s.failed }

func (s *Server) run(serve func() error) {
	go func() {
		if err := serve(); err != nil && !errors.Is(err, http.ErrServerClosed) {
			select {
			case s.failed <- err:
			default:
			}
		}
	}()
}

// ServeHandler serves any HTTP handler, with time limits. It returns at once.
func (s *Server) ServeHandler(port *Port, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      30 * time.Second, // pprof lengthens it for a profile
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug), // its lines hold clients' addresses
	}
	s.https = append(s.https, server)
	listener := port.Listener
	if port.TLS != nil {
		listener = tls.NewListener(listener, port.TLS)
	}
	s.run(func() error { return server.Serve(listener) })
}

func (s *Server) healthy() bool { return !s.stopping.Load() && s.opts.Ready() }

func (s *Server) publishHealth() {
	status := healthpb.HealthCheckResponse_NOT_SERVING
	if s.healthy() {
		status = healthpb.HealthCheckResponse_SERVING
	}
	for _, name := range []string{"", "ratelimit", rlsv3.RateLimitService_ServiceDesc.ServiceName} {
		s.health.SetServingStatus(name, status)
	}
}

// Stop reports unready, keeps serving for pause so that load balancers notice, and then gives the
// calls in flight until timeout.
func (s *Server) Stop(pause, timeout time.Duration) {
	s.stopping.Store(true)
	s.health.Shutdown()
	time.Sleep(pause)

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, server := range s.https {
		draining.Go(func() {
			if server.Shutdown(ctx) != nil {
				server.Close()
			}
		})
	}
	if s.grpc != nil {
		// An open stream, such as a health watch, keeps GracefulStop from ever returning.
		drained := make(chan struct{})
		go func() {
			s.grpc.GracefulStop()
			close(drained)
		}()
		select {
		case <-drained:
		case <-ctx.Done():
			go s.grpc.Stop()
		}
	}
	draining.Wait()
}

var errPanic = errors.New("internal error")

// recoverPanic is deferred by each call, so that a panic ends only that one.
func (s *Server) recoverPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = errPanic
		s.opts.Metrics.Panics.Add(1)
		s.panicLog.Do(func() { s.opts.Log.Error("a call panicked", "cause", cause, "stack", string(debug.Stack())) })
	}
}
