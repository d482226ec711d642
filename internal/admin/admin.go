// Package admin serves the operator's port: the status page and its API, /metrics, /rlconfig and pprof.
package admin

import (
	"bufio"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/pprof"
	"strings"

	"rls/internal/access"
	"rls/internal/service"
	"rls/internal/telemetry"
)

//go:embed page
var files embed.FS

// Options configure the handler.
type Options struct {
	Service *service.Service
	Metrics *telemetry.Metrics
	Access  access.Policy
	// State is asked whenever the page refreshes.
	State func() State
}

// Handler serves the admin port.
func Handler(opts Options) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", opts.Access.OwnHost(opts.Metrics.Handler()))
	mux.Handle("/rlconfig", opts.Access.OwnHost(http.HandlerFunc(opts.rlconfig)))
	if opts.Access.Trusted() {
		mux.Handle("/", opts.Access.Guard(opts.operator()))
	} else {
		mux.HandleFunc("/", closed)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (o Options) operator() http.Handler {
	page, _ := fs.Sub(files, "page") // fails only on an invalid name
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /api/status", api(o.status))
	mux.Handle("GET /api/rules", api(o.rules))
	mux.Handle("POST /api/explain", api(onDescriptor(o.explain)))
	mux.Handle("POST "+CounterPath, api(onDescriptor(o.Service.Inspect)))
	mux.Handle("POST "+ResetPath, api(onDescriptor(o.Service.Reset)))
	// Not pprof.Cmdline: a flag may hold a secret.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

// closed answers / with 200 all the same, since deployments of envoyproxy/ratelimit probe it.
func closed(w http.ResponseWriter, r *http.Request) {
	status := http.StatusForbidden
	if r.URL.Path == "/" {
		status = http.StatusOK
	}
	http.Error(w, "/metrics: Prometheus metrics\n/rlconfig: the limits in force\n\n"+
		"On an address that is not loopback, the status page and the counter API need --token.", status)
}

// rlconfig prints the limits in the form of envoyproxy/ratelimit, which egctl reads.
func (o Options) rlconfig(w http.ResponseWriter, _ *http.Request) {
	tree := o.Service.Tree()
	if tree == nil {
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := bufio.NewWriter(w)
	for _, rule := range tree.Rules {
		levels := []string{rule.Domain.Name}
		for _, n := range rule.Lineage() {
			levels = append(levels, n.Joined())
		}
		name := strings.Join(levels, ".")
		for _, limit := range rule.Limits {
			fmt.Fprintf(out, "%s: unit=%s requests_per_unit=%d, shadow_mode: %t, quota_mode: %t",
				strings.ReplaceAll(name, "\n", " "), strings.ToUpper(limit.Unit.String()), limit.Count, rule.Shadow, rule.Quota)
			if limit.Multiplier > 1 {
				fmt.Fprintf(out, ", unit_multiplier: %d", limit.Multiplier)
			}
			fmt.Fprintln(out)
		}
	}
	_ = out.Flush() // fails only if the caller has gone
}
