package main

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"rls/internal/compat/mapping"
	"rls/internal/compat/statsd"
	"rls/internal/telemetry"
)

func (f telemetryFlags) logger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.LogLevel)) // the flag takes only names that it knows
	opts := &slog.HandlerOptions{Level: level}
	switch f.LogFormat {
	case "text":
		return slog.New(slog.NewTextHandler(w, opts))
	case "logstash":
		opts.ReplaceAttr = logstashKeys
	}
	return slog.New(slog.NewJSONHandler(w, opts))
}

func logstashKeys(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Key {
	case slog.TimeKey:
		attr.Key = "@timestamp"
	case slog.MessageKey:
		attr.Key = "@message"
	case slog.LevelKey:
		attr.Value = slog.StringValue(strings.Replace(strings.ToLower(attr.Value.String()), "warn", "warning", 1))
	}
	return attr
}

// startTelemetry sets a.metrics, and returns nil if traces are off. What is still to be sent goes
// out in the background when ctx ends.
func (a *app) startTelemetry(ctx context.Context, background *sync.WaitGroup) (trace.TracerProvider, error) {
	flags := a.Telemetry
	opts := telemetry.Options{NearLimitRatio: flags.NearLimitRatio, Milliseconds: flags.MetricsMilliseconds}
	if flags.MetricsMapping != "" {
		var err error
		if opts.Mapping, err = mapping.Load(flags.MetricsMapping); err != nil {
			return nil, err
		}
	}
	a.metrics = telemetry.New(opts)

	if flags.Statsd != "" {
		exporter, err := statsd.New(statsd.Options{URL: flags.Statsd, Interval: flags.StatsdInterval, Tags: flags.StatsdTags, Mogrifiers: flags.StatsdMogrifiers, Log: a.log})
		if err != nil {
			return nil, err
		}
		background.Go(func() { exporter.Run(ctx, a.metrics) })
	}
	if flags.Tracing == "off" {
		return nil, nil
	}
	provider, err := telemetry.Tracing{Protocol: flags.Tracing, SampleRatio: flags.TracingRatio, Attributes: flags.TracingAttributes}.Start(ctx, a.log)
	if err != nil {
		return nil, err
	}
	background.Go(func() {
		<-ctx.Done()
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		_ = provider.Shutdown(last) // the exporter has logged why
	})
	return provider, nil
}
