// Package certs makes TLS configurations that follow their files on disk.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
)

// Files are the paths of PEM files. Cert and Key go together; any may be empty.
type Files struct{ Cert, Key, CA string }

// Source reads its files for each new connection, which costs little beside a handshake. While they
// are unreadable or half replaced, the last good ones stay in use.
type Source struct {
	files Files
	log   *slog.Logger

	mu      sync.Mutex
	content [3][]byte // as last read, good or bad
	pairs   []tls.Certificate
	pool    *x509.CertPool
}

// Open reads the files for the first time.
func Open(files Files, log *slog.Logger) (*Source, error) {
	if (files.Cert == "") != (files.Key == "") {
		return nil, errors.New("a TLS certificate and its key must be given together")
	}
	s := &Source{files: files, log: log}
	content, err := s.read()
	if err == nil {
		err = s.parse(content)
	}
	s.content = content
	return s, err
}

func (s *Source) read() (content [3][]byte, err error) {
	for i, path := range []string{s.files.Cert, s.files.Key, s.files.CA} {
		if path != "" && err == nil {
			content[i], err = os.ReadFile(path)
		}
	}
	return content, err
}

func (s *Source) parse(content [3][]byte) error {
	var pairs []tls.Certificate
	if s.files.Cert != "" {
		pair, err := tls.X509KeyPair(content[0], content[1])
		if err != nil {
			return fmt.Errorf("%s with %s: %w", s.files.Cert, s.files.Key, err)
		}
		pairs = append(pairs, pair)
	}
	var pool *x509.CertPool
	if s.files.CA != "" {
		if pool = x509.NewCertPool(); !pool.AppendCertsFromPEM(content[2]) {
			return fmt.Errorf("%s has no PEM certificate in it", s.files.CA)
		}
	}
	s.pairs, s.pool = pairs, pool
	return nil
}

func (s *Source) current() ([]tls.Certificate, *x509.CertPool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	content, err := s.read()
	if !slices.EqualFunc(content[:], s.content[:], bytes.Equal) {
		if s.content = content; err == nil {
			err = s.parse(content)
		}
		if err != nil {
			s.log.Warn("the changed TLS files are not usable; the old ones stay in use", "error", err)
		}
	}
	return s.pairs, s.pool
}

// Server serves the certificate. If mutual, a client must have a certificate from the CA, and from
// no other root; it must also be valid for clientName, unless that is empty.
func (s *Source) Server(mutual bool, clientName string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		pairs, pool := s.current()
		config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: pairs}
		if mutual {
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, pool
			config.SessionTicketsDisabled = true // a ticket would outlive its CA
		}
		if mutual && clientName != "" {
			config.VerifyConnection = func(state tls.ConnectionState) error { return state.PeerCertificates[0].VerifyHostname(clientName) }
		}
		return config, nil
	}}
}

// Client returns the configuration for one new connection. It trusts the CA, or the system's roots
// if there is none. serverName, if not empty, replaces the host that is dialled; anyName checks the
// server's chain but not its name.
func (s *Source) Client(serverName string, anyName bool) *tls.Config {
	pairs, pool := s.current()
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: pairs, RootCAs: pool, ServerName: serverName}
	if anyName {
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: pool, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				opts.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(opts)
			return err
		}
	}
	return config
}
