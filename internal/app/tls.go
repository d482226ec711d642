package app

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"

	"rls/internal/certs"
)

// open reads the server's certificate files. It returns nil if TLS is off.
func (o ServerTLSOptions) open(log *slog.Logger) (*certs.Source, error) {
	switch {
	case o.ClientName != "" && o.ClientCA == "":
		return nil, errors.New("--tls-client-name needs --tls-client-ca")
	case o.ClientCA != "" && (o.Cert == "" || !slices.Contains(o.Ports, grpcPort)):
		return nil, errors.New("--tls-client-ca needs TLS on the gRPC port: give --tls-cert and --tls-key")
	case o.Cert == "" && o.Key == "":
		return nil, nil
	}
	return certs.Open(certs.Files{Cert: o.Cert, Key: o.Key, CA: o.ClientCA}, log)
}

// portConfig returns the TLS configuration of the named port, or nil if the port uses plain text.
func (o ServerTLSOptions) portConfig(certificates *certs.Source, port string) *tls.Config {
	if certificates == nil || !slices.Contains(o.Ports, port) {
		return nil
	}
	mutual := port == grpcPort && o.ClientCA != ""
	return certificates.Server(mutual, o.ClientName)
}

func (o ClientTLSOptions) isSet() bool { return o != ClientTLSOptions{} }

// open reads the client's certificate files. The function that it returns makes the configuration for one
// new connection, from the files as they are at that time.
func (o ClientTLSOptions) open(log *slog.Logger) (func() *tls.Config, error) {
	certificates, err := certs.Open(certs.Files{Cert: o.Cert, Key: o.Key, CA: o.CA}, log)
	if err != nil {
		return nil, err
	}
	return func() *tls.Config { return certificates.Client(o.ServerName, o.AnyName) }, nil
}
