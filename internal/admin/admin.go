// Package admin serves the operator's port: the status page, the API under /v1, /metrics, /rlconfig and pprof.
// It also has the client through which the commands call that API.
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

// resourcePolicyHeader keeps the pages of other sites from embedding an answer.
const resourcePolicyHeader = "Cross-Origin-Resource-Policy"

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
		mux.Handle("/v1/", opts.Access.Guard(opts.apiRoutes()))
	} else {
		mux.HandleFunc("/", refuseOperatorRoutes)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set(resourcePolicyHeader, "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// operatorRoutes serves the routes that need a token or a loopback address.
func (o Options) operatorRoutes() http.Handler {
	page, _ := fs.Sub(pageFiles, "page") // Sub fails only on an invalid name.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	// pprof.Cmdline is left out, because a flag may hold a secret.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

// refuseOperatorRoutes explains that a token is needed. It still answers / with 200, because deployments
// of envoyproxy/ratelimit use that path as a probe.
func refuseOperatorRoutes(w http.ResponseWriter, r *http.Request) {
	const message = "on an address that is not loopback, the status page and the admin API need --token or --admin-token"
	if r.URL.Path == "/" {
		http.Error(w, "/metrics: Prometheus metrics\n/rlconfig: the limits in force\n\nNote: "+message, http.StatusOK)
		return
	}
	access.Refuse(w, r, http.StatusForbidden, message)
}
