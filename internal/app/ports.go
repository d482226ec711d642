package app

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"rls/internal/access"
	"rls/internal/admin"
	"rls/internal/server"
)

// Each port has one name, which is also its flag, its value in --tls-ports and its key in the log.
const (
	grpcPort    = "grpc"
	httpPort    = "http"
	adminPort   = "admin"
	metricsPort = "metrics"
)

// namedPort is a port that is open.
type namedPort struct {
	name string
	*server.Port
}

// openPorts listens on every port that is not off.
func openPorts(ctx context.Context, opts *Options, log *slog.Logger) ([]namedPort, error) {
	certificates, err := opts.TLS.open(log)
	if err != nil {
		return nil, err
	}
	addresses := []struct{ name, addr string }{
		{grpcPort, opts.GRPC},
		{httpPort, opts.HTTP},
		{adminPort, opts.Admin},
		{metricsPort, opts.Telemetry.Metrics},
	}
	var ports []namedPort
	for _, address := range addresses {
		if isOff(address.addr) {
			continue
		}
		port, err := server.Listen(ctx, address.addr, opts.TLS.portConfig(certificates, address.name))
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", address.name, err)
		}
		if opts.Redis == "" && !port.Loopback() {
			return nil, fmt.Errorf("--%s %s is open to other machines, but there is no --redis, and replicas on the embedded store would each allow "+
				"the whole limit; give --redis a URL, or --redis embedded for a single replica", address.name, address.addr)
		}
		ports = append(ports, namedPort{name: address.name, Port: port})
	}
	return ports, nil
}

// servePorts starts serving on each port, and logs their addresses.
func (a *app) servePorts(srv *server.Server, ports []namedPort) {
	var addresses []slog.Attr
	for _, port := range ports {
		address := port.URL()
		policy := access.Policy{Token: cmp.Or(a.tokens.admin, a.tokens.caller), Loopback: port.Loopback()}
		switch port.name {
		case grpcPort:
			address = port.Addr().String()
			srv.ServeGRPC(port.Port)
		case httpPort:
			srv.ServeJSON(port.Port)
		case adminPort:
			srv.ServeHandler(port.Port, admin.Handler(admin.Options{Service: a.service, Clients: a.clients, Metrics: a.metrics, Access: policy, State: a.state}))
		case metricsPort:
			srv.ServeHandler(port.Port, onlyPath(a.opts.Telemetry.MetricsPath, policy.RequireLocalHost(a.metrics.Handler())))
		}
		addresses = append(addresses, slog.String(port.name, address))
	}
	a.process.Log.LogAttrs(context.Background(), slog.LevelInfo, "serving", addresses...)
}

// onlyPath serves handler at exactly one path, and answers 404 elsewhere.
func onlyPath(path string, handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			http.NotFound(w, r)
			return
		}
		handler.ServeHTTP(w, r)
	})
}
