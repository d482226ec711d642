package service

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/limiter"
	"rls/internal/store/embedded"
	"rls/internal/telemetry"
	"rls/internal/testenv"
)

// rig is a Service on the embedded store and a virtual clock.
type rig struct {
	*testing.T
	*Service
	now atomic.Int64
	log bytes.Buffer
}

func newRig(t *testing.T, opts Options, limits string) *rig {
	r := &rig{T: t}
	r.now.Store(time.Date(2027, 1, 31, 23, 59, 59, 0, time.UTC).UnixMilli())
	if opts.Limiter == nil {
		clock := func() time.Time { return time.UnixMilli(r.now.Load()) }
		opts.Limiter = limiter.New(limiter.Options{Store: embedded.New(clock), Clock: clock, Timeout: time.Minute})
	}
	t.Cleanup(func() { opts.Limiter.Close() })
	opts.Metrics, opts.Log = telemetry.New(telemetry.Options{}), slog.New(slog.NewTextHandler(&r.log, nil))
	r.Service = New(opts)
	r.load(limits)
	return r
}

func (r *rig) load(limits string) {
	r.Helper()
	tree, problems := config.Load([]config.Source{{Name: "f", Data: []byte("domain: d\n" + limits)}}, config.StandardDefaults)
	if tree == nil {
		r.Fatal(problems)
	}
	r.SetTree(tree)
}

func (r *rig) pass(d time.Duration) { r.now.Add(d.Milliseconds()) }

func desc(text string) Descriptor {
	entries, _ := descriptors.ParseEntries(strings.Fields(text))
	return Descriptor{Entries: entries}
}

func (d Descriptor) costing(hits uint64) Descriptor {
	d.Hits, d.HasHits = hits, true
	return d
}

func (d Descriptor) refunding(hits uint64) Descriptor {
	d.Refund = true
	return d.costing(hits)
}

func (d Descriptor) limitedTo(count uint64, unit descriptors.Unit) Descriptor {
	d.Override, d.HasOverride = descriptors.Limit{Count: count, Unit: unit, Multiplier: 1}, true
	return d
}

func (r *rig) ask(descs ...Descriptor) *Answer {
	r.Helper()
	answer := new(Answer)
	testenv.Must(r, r.Decide(r.Context(), &Request{Domain: "d", Descriptors: descs}, answer))
	return answer
}

func (r *rig) repeat(times int, descs ...Descriptor) (admitted int) {
	r.Helper()
	for range times {
		if !r.ask(descs...).OverLimit {
			admitted++
		}
	}
	return admitted
}

// brief is an answer as "denied: over 0/5 60s, ok 2/10 1s, none", with any headers after it.
func brief(a *Answer) string {
	var parts []string
	for _, s := range a.Statuses {
		if s.Limit == nil {
			parts = append(parts, map[bool]string{false: "none", true: "over"}[s.Over])
		} else {
			parts = append(parts, fmt.Sprintf("%s %d/%d %ds", map[bool]string{false: "ok", true: "over"}[s.Over], s.Remaining, s.Limit.Count, s.Reset))
		}
	}
	parts = []string{map[bool]string{false: "admitted: ", true: "denied: "}[a.OverLimit] + strings.Join(parts, ", ")}
	for _, h := range a.Headers {
		parts = append(parts, h.Name+" "+h.Value)
	}
	return strings.Join(parts, "; ")
}

func (r *rig) want(want string, descs ...Descriptor) *Answer {
	r.Helper()
	answer := r.ask(descs...)
	if got := brief(answer); got != want {
		r.Fatalf("\n got %s\nwant %s", got, want)
	}
	return answer
}

func (r *rig) metrics() string {
	r.Helper()
	page := httptest.NewRecorder()
	r.opts.Metrics.Handler().ServeHTTP(page, httptest.NewRequestWithContext(r.Context(), http.MethodGet, "/", nil))
	return page.Body.String()
}

func (r *rig) wantMetrics(lines ...string) {
	r.Helper()
	page := r.metrics()
	for _, line := range lines {
		if !strings.Contains(page, line+"\n") {
			r.Errorf("the metrics lack %s:\n%s", line, page)
		}
	}
}
