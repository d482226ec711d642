package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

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
		if opts.Mapping, err = telemetry.LoadMapping(flags.MetricsMapping); err != nil {
			return nil, err
		}
	}
	a.metrics = telemetry.New(opts)

	if flags.Statsd != "" {
		statsd, err := flags.statsd(a.log)
		if err != nil {
			return nil, err
		}
		background.Go(func() { statsd.Run(ctx, a.metrics) })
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

func (f telemetryFlags) statsd(log *slog.Logger) (*telemetry.Statsd, error) {
	s := &telemetry.Statsd{Interval: f.StatsdInterval, Tags: f.StatsdTags, Log: log}
	switch s.Network, s.Addr, _ = strings.Cut(f.Statsd, "://"); s.Network {
	case "tcp", "udp":
	case "dogstatsd":
		s.Network, s.Dog = "udp", true
	default:
		return nil, errors.New("--statsd must be tcp://ADDR, udp://ADDR or dogstatsd://ADDR")
	}
	if f.StatsdMogrifiers == "" {
		return s, nil
	}
	if err := json.Unmarshal([]byte(f.StatsdMogrifiers), &s.Mogrifiers); err != nil {
		return nil, fmt.Errorf("--statsd-mogrifiers: %w", err)
	}
	if !s.Dog || slices.ContainsFunc(s.Mogrifiers, func(m telemetry.Mogrifier) bool { return m.Pattern == nil || m.Name == "" }) {
		return nil, errors.New("--statsd-mogrifiers needs dogstatsd://, and each item a pattern and a name")
	}
	return s, nil
}
