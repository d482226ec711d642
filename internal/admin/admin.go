// Package admin serves the operator's port: the status page and its API, /metrics, /rlconfig and pprof.
// It also has the client that `rls counter` uses.
package admin

import (
	"embed"
	"io/fs"
	"net/http"
	"net/http/pprof"

	"rls/internal/access"
	"rls/internal/clients"
	"rls/internal/service"
	"rls/internal/telemetry"
)

//go:embed page
var pageFiles embed.FS

// Options configure the handler.
type Options struct {
	Service *service.Service
	Clients *clients.Registry
	Metrics *telemetry.Metrics
	Access  access.Policy
	// State is called each time the status page refreshes.
	State func() State
}

// Handler serves the admin port.
func Handler(opts Options) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", opts.Access.RequireLocalHost(opts.Metrics.Handler()))
	mux.Handle("/rlconfig", opts.Access.RequireLocalHost(http.HandlerFunc(opts.rlconfig)))
	if opts.Access.Trusted() {
		mux.Handle("/", opts.Access.Guard(opts.operatorRoutes()))
	} else {
		mux.HandleFunc("/", refuseOperatorRoutes)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// operatorRoutes serves the routes that need a token or a loopback address.
func (o Options) operatorRoutes() http.Handler {
	page, _ := fs.Sub(pageFiles, "page") // Sub fails only on an invalid name.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /api/status", jsonHandler(o.status))
	mux.Handle("GET /api/rules", jsonHandler(o.rules))
	mux.Handle("POST /api/explain", jsonHandler(withDescriptor(o.explain)))
	mux.Handle("POST "+CounterPath, jsonHandler(withDescriptor(o.Service.Inspect)))
	mux.Handle("POST "+ResetPath, jsonHandler(withDescriptor(o.Service.Reset)))
	// pprof.Cmdline is left out, because a flag may hold a secret.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

// refuseOperatorRoutes explains that a token is needed. It still answers / with 200, because deployments
// of envoyproxy/ratelimit use that path as a probe.
func refuseOperatorRoutes(w http.ResponseWriter, r *http.Request) {
	status := http.StatusForbidden
	if r.URL.Path == "/" {
		status = http.StatusOK
	}
	http.Error(w, "/metrics: Prometheus metrics\n/rlconfig: the limits in force\n\n"+
		"On an address that is not loopback, the status page and the counter API need --token.", status)
}
