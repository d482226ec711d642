package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"

	"rls/internal/access"
	"rls/internal/admin"
	"rls/internal/limiter"
	"rls/internal/server"
	"rls/internal/service"
	"rls/internal/telemetry"
)

// ballastSize calms the garbage collector, which would otherwise run a hundred times a second on a
// heap this small. The ballast is never touched, so it takes no memory itself.
const ballastSize = 14 << 20

// app is a running service.
type app struct {
	*serveCmd
	log     *slog.Logger
	metrics *telemetry.Metrics
	limiter *limiter.Limiter
	service *service.Service
	loads   *loads
	store   string
}

func (c *serveCmd) Run(ctx context.Context, out *console, inherited *inheritance) error {
	defer runtime.KeepAlive(make([]byte, ballastSize))
	stop, reload := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	signal.Notify(reload, syscall.SIGHUP)

	a := &app{serveCmd: c, log: c.Telemetry.logger(out.stderr)}
	token, err := c.token()
	if err := errors.Join(inherited.err, c.validate(), err); err != nil {
		return err
	}
	inherited.log(a.log)
	source, err := a.limitSource(out, reload)
	if err != nil {
		return err
	}
	ports, err := a.listen(ctx)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	tracing, err := a.startTelemetry(ctx, &background)
	if err != nil {
		return err
	}
	if err := a.openStore(); err != nil {
		return err
	}
	defer a.limiter.Close()

	opts := service.Options{
		Limiter: a.limiter, Metrics: a.metrics, Log: a.log,
		ShadowMode: c.Answers.ShadowMode, QuotaMode: c.Answers.QuotaMode, DynamicMetadata: c.Answers.DynamicMetadata,
		HeaderNames: service.HeaderNames{Limit: c.Answers.LimitHeader, Remaining: c.Answers.RemainingHeader, Reset: c.Answers.ResetHeader},
	}
	if tracing != nil {
		opts.Tracer = tracing.Tracer("rls")
	}
	a.service = service.New(opts)
	a.loads = &loads{app: a, source: source.name}
	source.start(ctx, a.loads.apply)

	srv := server.New(server.Options{
		Service: a.service, Metrics: a.metrics, Log: a.log, Tracing: tracing, Ready: a.ready, Token: token,
		MaxConnectionAge: c.Lifetime.MaxConnectionAge, ConnectionGrace: c.Lifetime.MaxConnectionGrace,
	})
	a.serve(srv, ports, token)

	var pause time.Duration // someone who presses Ctrl-C has no load balancer to wait for
	select {
	case err = <-srv.Failed():
	case received := <-stop:
		if received == syscall.SIGTERM {
			pause = c.Lifetime.DrainPause
		}
	}
	signal.Stop(stop) // a second signal kills
	a.log.Info("stopping", "pause", pause)
	srv.Stop(pause, c.Lifetime.DrainTimeout)
	return err
}

func (c *serveCmd) validate() error {
	var errs []error
	if c.GRPC == "" || c.GRPC == "off" {
		errs = append(errs, errors.New("--grpc needs an address"))
	}
	for _, name := range []string{c.Answers.LimitHeader, c.Answers.RemainingHeader, c.Answers.ResetHeader} {
		if !httpguts.ValidHeaderFieldName(name) {
			errs = append(errs, fmt.Errorf("%q cannot be a header's name", name))
		}
	}
	for flag, d := range map[string]time.Duration{
		"redis-timeout": c.Store.RedisTimeout, "statsd-interval": c.Telemetry.StatsdInterval,
		"xds-min-backoff": c.Source.XDSMinBackoff, "xds-max-backoff": c.Source.XDSMaxBackoff,
	} {
		if d <= 0 {
			errs = append(errs, fmt.Errorf("--%s must be above 0", flag))
		}
	}
	return errors.Join(errs...)
}

func (i *inheritance) log(log *slog.Logger) {
	if len(i.Used) > 0 {
		log.Info("reading variables of envoyproxy/ratelimit", "names", strings.Join(i.Used, ","))
	}
	if len(i.Ignored) > 0 {
		log.Warn("these variables tune nothing in rls, and are ignored", "names", strings.Join(i.Ignored, ","))
	}
	if i.strayArgs > 0 {
		log.Warn("the arguments are not flags of rls, and all are ignored", "count", i.strayArgs)
	}
}

func (a *app) serve(srv *server.Server, ports ports, token string) {
	srv.ServeGRPC(ports.grpc)
	where := []any{"grpc", ports.grpc.Addr().String()}
	if ports.http != nil {
		srv.ServeJSON(ports.http)
		where = append(where, "http", ports.http.URL())
	}
	if ports.admin != nil {
		policy := access.Policy{Token: token, Loopback: ports.admin.Loopback()}
		srv.ServeHandler(ports.admin, admin.Handler(admin.Options{Service: a.service, Metrics: a.metrics, Access: policy, State: a.state}))
		where = append(where, "admin", ports.admin.URL())
	}
	if ports.metrics != nil {
		metrics := access.Policy{Token: token, Loopback: ports.metrics.Loopback()}.OwnHost(a.metrics.Handler())
		srv.ServeHandler(ports.metrics, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != a.Telemetry.MetricsPath {
				http.NotFound(w, r)
				return
			}
			metrics.ServeHTTP(w, r)
		}))
		where = append(where, "metrics", ports.metrics.URL())
	}
	a.log.Info("serving", where...)
}

// ready does not by default depend on Redis: on_store_error can answer only if Envoy still calls.
func (a *app) ready() bool {
	switch tree, rules := a.service.Tree(), a.Lifetime; {
	case rules.HealthyNeedsStore && a.limiter.Err() != nil:
		return false
	case rules.HealthyNeedsDomain:
		return tree != nil && len(tree.Domains) > 0
	default:
		return tree != nil || rules.HealthyBeforeLimits
	}
}

func (a *app) state() admin.State {
	state := admin.State{Version: buildVersion(), ShadowMode: a.Answers.ShadowMode, Store: a.store, Source: a.loads.source, Reload: a.loads.last.Load()}
	if err := a.limiter.Err(); err != nil {
		state.StoreError = err.Error()
	}
	return state
}
