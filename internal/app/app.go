// Package app builds and runs the server. It opens the ports and the store, loads the limits and keeps
// them up to date, starts telemetry, reports readiness, and shuts down in order.
//
// It parses no arguments and handles no signals. The caller does both.
package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"rls/internal/clients"
	"rls/internal/compat"
	"rls/internal/descriptors"
	"rls/internal/limiter"
	"rls/internal/penalty"
	"rls/internal/server"
	"rls/internal/service"
	"rls/internal/telemetry"
)

// ErrInterrupted makes Run skip the drain pause if it is the cause of the context's cancellation. Someone
// who presses Ctrl-C has no load balancer to wait for.
var ErrInterrupted = errors.New("interrupted")

// Process is what the server needs from the program that runs it. Only Log is required.
type Process struct {
	Log *slog.Logger
	// Version is shown on the status page.
	Version string
	// Invocation tells which variables of envoyproxy/ratelimit went into the options.
	Invocation compat.Invocation
	// Reload makes the server read its limit files at once, each time it receives a value.
	Reload <-chan os.Signal
	// OnShutdown is called when the server begins to shut down.
	OnShutdown func()
}

// app holds the parts of a running server.
type app struct {
	opts      Options
	process   Process
	tokens    tokens
	metrics   *telemetry.Metrics
	limiter   *limiter.Limiter
	clients   *clients.Registry
	penalties *penalty.Enforcer
	service   *service.Service
	reloader  *reloader
}

// Run serves until ctx ends or a port fails, and then lets the open calls finish. It returns nil after an
// orderly stop, and a *LimitsError if the limit files do not load at start-up.
func Run(ctx context.Context, opts Options, process Process) error {
	log := process.Log
	tokens, tokenErr := opts.readTokens()
	if err := errors.Join(process.Invocation.Err, opts.validate(), tokenErr); err != nil {
		return err
	}
	process.Invocation.Log(log)
	if process.Invocation.AsReference || opts.Source.XDS != "" {
		// Whoever wrote these limits expects costs to be counted as envoyproxy/ratelimit counts them.
		opts.Defaults.Cost = cmp.Or(opts.Defaults.Cost, descriptors.Calendar)
	}

	// Reloads and exporters must keep running while calls drain, so they do not end with ctx.
	backgroundCtx, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var exporters sync.WaitGroup
	defer exporters.Wait()
	defer stopBackground()

	source, err := openLimitSource(&opts, process.Reload, log)
	if err != nil {
		return err
	}
	ports, err := openPorts(backgroundCtx, &opts, log)
	if err != nil {
		return err
	}
	metrics, err := startMetrics(backgroundCtx, opts.Telemetry, &exporters, log)
	if err != nil {
		return err
	}
	tracing, err := startTracing(backgroundCtx, opts.Telemetry, &exporters, log)
	if err != nil {
		return err
	}
	counters, records, err := openLimiter(&opts, metrics, log)
	if err != nil {
		return err
	}
	defer counters.Close()

	a := &app{opts: opts, process: process, tokens: tokens, metrics: metrics, limiter: counters}
	stopRecords := a.startRecords(backgroundCtx, records)
	defer stopRecords()
	a.service = a.newService(tracing)
	a.reloader = &reloader{service: a.service, metrics: metrics, log: log, sourceName: source.name()}
	source.start(backgroundCtx, a.reloader.apply)

	srv := a.newServer(tracing)
	a.servePorts(srv, ports)
	return a.waitAndShutDown(ctx, srv)
}

func (a *app) newService(tracing trace.TracerProvider) *service.Service {
	answers := a.opts.Answers
	opts := service.Options{
		Limiter:         a.limiter,
		Clients:         a.clients,
		Penalties:       a.penalties,
		Metrics:         a.metrics,
		Log:             a.process.Log,
		ShadowMode:      answers.ShadowMode,
		QuotaMode:       answers.QuotaMode,
		DynamicMetadata: answers.DynamicMetadata,
		HeaderNames:     service.HeaderNames{Limit: answers.LimitHeader, Remaining: answers.RemainingHeader, Reset: answers.ResetHeader},
	}
	if tracing != nil {
		opts.Tracer = tracing.Tracer("rls")
	}
	return service.New(opts)
}

func (a *app) newServer(tracing trace.TracerProvider) *server.Server {
	return server.New(server.Options{
		Service:          a.service,
		Metrics:          a.metrics,
		Log:              a.process.Log,
		Tracing:          tracing,
		Ready:            a.ready,
		Token:            a.tokens.caller,
		AdminToken:       a.tokens.admin,
		MaxConnectionAge: a.opts.Lifecycle.MaxConnectionAge,
		ConnectionGrace:  a.opts.Lifecycle.MaxConnectionGrace,
	})
}

// waitAndShutDown stops srv once ctx ends or a port fails. It returns the port's error, if any.
func (a *app) waitAndShutDown(ctx context.Context, srv *server.Server) error {
	var portErr error
	var pause time.Duration
	select {
	case portErr = <-srv.Failed():
	case <-ctx.Done():
		if !errors.Is(context.Cause(ctx), ErrInterrupted) {
			pause = a.opts.Lifecycle.DrainPause
		}
	}
	if a.process.OnShutdown != nil {
		a.process.OnShutdown()
	}
	a.process.Log.Info("stopping", "pause", pause)
	srv.Stop(pause, a.opts.Lifecycle.DrainTimeout)
	return portErr
}
