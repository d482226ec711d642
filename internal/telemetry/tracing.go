package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/contrib/propagators/b3"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

// Tracing configures the export of traces. The standard OTEL_EXPORTER_OTLP_* variables set the destination.
type Tracing struct {
	// Protocol is "http" or "grpc".
	Protocol string
	// SampleRatio is the share of calls to trace when the caller has made no sampling decision.
	SampleRatio float64
	// Attributes are resource attributes, such as service.name.
	Attributes map[string]string
}

// Propagator reads W3C trace context and baggage, and B3.
func Propagator() propagation.TextMapPropagator {
	return propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}, b3.New())
}

// Start starts the exporter, and sends OpenTelemetry's global errors to log. The caller must shut the
// provider down.
func (t Tracing) Start(ctx context.Context, log *slog.Logger) (*sdktrace.TracerProvider, error) {
	client := otlptracehttp.NewClient()
	if t.Protocol == "grpc" {
		client = otlptracegrpc.NewClient()
	}
	exporter, err := otlptrace.New(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("starting the trace exporter: %w", err)
	}
	var attributes []attribute.KeyValue
	for key, value := range t.Attributes {
		attributes = append(attributes, attribute.String(key, value))
	}
	serviceResource, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "rls")),
		resource.WithFromEnv(), resource.WithAttributes(attributes...))
	if err != nil {
		return nil, fmt.Errorf("reading OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	logLimit := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		logLimit.Do(func() { log.Warn("traces are not being exported", "error", err) })
	}))
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(serviceResource),
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(t.SampleRatio)))), nil
}
