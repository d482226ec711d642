package app

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"rls/internal/compat/mapping"
	"rls/internal/compat/statsd"
	"rls/internal/telemetry"
)

// traceFlushTimeout bounds how long shutdown waits for the last spans to be exported.
const traceFlushTimeout = 3 * time.Second

// startMetrics creates the metrics, and starts the statsd exporter if one is configured. When ctx ends,
// the exporter sends its last counts and then leaves the exporters group.
func startMetrics(ctx context.Context, opts TelemetryOptions, exporters *sync.WaitGroup, log *slog.Logger) (*telemetry.Metrics, error) {
	metricsOpts := telemetry.Options{NearLimitRatio: opts.NearLimitRatio, Milliseconds: opts.MetricsMilliseconds}
	if opts.MetricsMapping != "" {
		loaded, err := mapping.Load(opts.MetricsMapping)
		if err != nil {
			// A mistake in the names of metrics must never stop the limiting.
			log.Error("the metrics mapping is ignored, so metrics have their default names", "error", err)
		} else {
			metricsOpts.Mapping = loaded
		}
	}
	metrics := telemetry.New(metricsOpts)
	if opts.Statsd == "" {
		return metrics, nil
	}

	exporter, err := statsd.New(statsd.Options{
		URL:        opts.Statsd,
		Interval:   opts.StatsdInterval,
		Tags:       opts.StatsdTags,
		Mogrifiers: opts.StatsdMogrifiers,
		Log:        log,
	})
	if err != nil {
		return nil, err
	}
	exporters.Go(func() { exporter.Run(ctx, metrics) })
	return metrics, nil
}

// startTracing starts the trace exporter, or returns nil if tracing is off. When ctx ends, the exporter
// sends its last spans and then leaves the exporters group.
func startTracing(ctx context.Context, opts TelemetryOptions, exporters *sync.WaitGroup, log *slog.Logger) (trace.TracerProvider, error) {
	if opts.Tracing == off {
		return nil, nil
	}
	tracing := telemetry.Tracing{Protocol: opts.Tracing, SampleRatio: opts.TracingRatio, Attributes: opts.TracingAttributes}
	provider, err := tracing.Start(ctx, log)
	if err != nil {
		return nil, err
	}
	exporters.Go(func() {
		<-ctx.Done()
		flushCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), traceFlushTimeout)
		defer cancel()
		_ = provider.Shutdown(flushCtx) // The exporter logs its own errors.
	})
	return provider, nil
}
