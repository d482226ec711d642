package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"rls/internal/certs"
	"rls/internal/server"
)

// ports are nil where they are off.
type ports struct{ grpc, http, admin, metrics *server.Port }

func (a *app) listen(ctx context.Context) (p ports, err error) {
	source, err := a.TLS.open(a.log)
	if err != nil {
		return p, err
	}
	for _, want := range []struct {
		name, addr string
		port       **server.Port
	}{{"grpc", a.GRPC, &p.grpc}, {"http", a.HTTP, &p.http}, {"admin", a.Admin, &p.admin}, {"metrics", a.Telemetry.Metrics, &p.metrics}} {
		if want.addr == "off" || want.addr == "" {
			continue
		}
		var config *tls.Config
		if source != nil && slices.Contains(a.TLS.Ports, want.name) {
			config = source.Server(want.name == "grpc" && a.TLS.ClientCA != "", a.TLS.ClientName)
		}
		if *want.port, err = server.Listen(ctx, want.addr, config); err != nil {
			return p, fmt.Errorf("--%s: %w", want.name, err)
		}
		if a.Redis == "" && !(*want.port).Loopback() {
			return p, fmt.Errorf("--%s %s is open to other machines, but there is no --redis, and replicas on the embedded store would each allow "+
				"the whole limit; give --redis a URL, or --redis embedded for a single replica", want.name, want.addr)
		}
	}
	return p, nil
}

// open returns nil if TLS is off.
func (f tlsFlags) open(log *slog.Logger) (*certs.Source, error) {
	switch {
	case f.ClientName != "" && f.ClientCA == "":
		return nil, errors.New("--tls-client-name needs --tls-client-ca")
	case f.ClientCA != "" && (f.Cert == "" || !slices.Contains(f.Ports, "grpc")):
		return nil, errors.New("--tls-client-ca needs TLS on the gRPC port: give --tls-cert and --tls-key")
	case f.Cert == "" && f.Key == "":
		return nil, nil
	}
	return certs.Open(certs.Files{Cert: f.Cert, Key: f.Key, CA: f.ClientCA}, log)
}

// open returns a function that gives each new connection its configuration.
func (f clientTLSFlags) open(log *slog.Logger) (func() *tls.Config, error) {
	source, err := certs.Open(certs.Files{Cert: f.Cert, Key: f.Key, CA: f.CA}, log)
	return func() *tls.Config { return source.Client(f.ServerName, f.AnyName) }, err
}
