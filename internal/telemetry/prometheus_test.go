package telemetry

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// millisecondMapping keeps the name of the response time histogram, and changes its unit and buckets.
type millisecondMapping struct{}

func (millisecondMapping) ResponseTimeHistogram(opts prometheus.HistogramOpts) (prometheus.HistogramOpts, float64) {
	opts.Buckets = []float64{1, 100}
	return opts, 1000
}

func (millisecondMapping) Collect(Snapshot, chan<- prometheus.Metric) {}

func TestCallDurationIsAlwaysInSeconds(t *testing.T) {
	for _, c := range []struct {
		name            string
		opts            Options
		responseTimeSum string
	}{
		{"by default", Options{}, "0.002"},
		{"with milliseconds", Options{Milliseconds: true}, "2"},
		{"with a mapping", Options{Mapping: millisecondMapping{}}, "2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			metrics := New(c.opts)
			metrics.ObserveCall(2 * time.Millisecond)
			page := httptest.NewRecorder()
			metrics.Handler().ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
			for _, line := range []string{
				`rls_call_duration_seconds_bucket{le="0.001"} 0`,
				`rls_call_duration_seconds_bucket{le="0.0025"} 1`,
				`rls_call_duration_seconds_sum 0.002`,
				`rls_call_duration_seconds_count 1`,
				`ratelimit_service_response_time_seconds_sum{grpc_method="ShouldRateLimit"} ` + c.responseTimeSum,
			} {
				if !strings.Contains(page.Body.String(), "\n"+line+"\n") {
					t.Errorf("/metrics has no line %s", line)
				}
			}
		})
	}
}
