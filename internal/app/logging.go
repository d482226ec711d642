package app

import (
	"io"
	"log/slog"
	"strings"
)

// NewLogger returns a logger that writes to w at the configured level and in the configured format.
func (o TelemetryOptions) NewLogger(w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(o.LogLevel)) // The flag's enum allows only valid levels.
	opts := &slog.HandlerOptions{Level: level}
	switch o.LogFormat {
	case "text":
		return slog.New(slog.NewTextHandler(w, opts))
	case "logstash":
		opts.ReplaceAttr = toLogstash
	}
	return slog.New(slog.NewJSONHandler(w, opts))
}

// toLogstash rewrites the built-in attributes to match the JSON logs of envoyproxy/ratelimit.
func toLogstash(_ []string, attr slog.Attr) slog.Attr {
	switch attr.Key {
	case slog.TimeKey:
		attr.Key = "@timestamp"
	case slog.MessageKey:
		attr.Key = "@message"
	case slog.LevelKey:
		level := strings.ToLower(attr.Value.String())
		attr.Value = slog.StringValue(strings.Replace(level, "warn", "warning", 1))
	}
	return attr
}
