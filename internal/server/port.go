package server

import (
	"context"
	"crypto/tls"
	"io/fs"
	"net"
	"os"
	"strings"
)

// Port is an open listener.
type Port struct {
	net.Listener
	// TLS is nil for plain text.
	TLS *tls.Config
}

// Listen opens host:port, or a socket given as unix:PATH.
func Listen(ctx context.Context, addr string, tlsConfig *tls.Config) (*Port, error) {
	network := "tcp"
	if path, isSocket := strings.CutPrefix(addr, "unix:"); isSocket {
		network, addr = "unix", strings.TrimPrefix(path, "//")
		removeDeadSocket(ctx, addr)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &Port{listener, tlsConfig}, nil
}

// removeDeadSocket clears what a killed process left behind.
func removeDeadSocket(ctx context.Context, path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
		conn.Close()
		return
	}
	_ = os.Remove(path) // Listen reports it if the path stays taken
}

// Loopback reports whether only this machine can connect.
func (p *Port) Loopback() bool {
	tcp, isTCP := p.Addr().(*net.TCPAddr)
	return !isTCP || tcp.IP.IsLoopback()
}

// URL is the address of an HTTP port.
func (p *Port) URL() string {
	if p.TLS != nil {
		return "https://" + p.Addr().String()
	}
	return "http://" + p.Addr().String()
}
