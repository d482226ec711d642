// Package certs builds TLS configurations that pick up changes to their certificate files without a restart.
package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// Files are the paths of PEM files. Any may be empty, but Cert and Key must be given together.
type Files struct{ Cert, Key, CA string }

// Source rereads its files for each new connection, which costs little compared with a handshake. While the files
// are unreadable or only partly replaced, it keeps using the last good ones.
type Source struct {
	files Files
	log   *slog.Logger

	mu       sync.Mutex
	lastRead pemData // the files as last read, even if they were not usable
	lastGood credentials
}

// pemData is the content of the Files.
type pemData struct{ cert, key, ca []byte }

func (p pemData) equal(other pemData) bool {
	return bytes.Equal(p.cert, other.cert) && bytes.Equal(p.key, other.key) && bytes.Equal(p.ca, other.ca)
}

// credentials are the parsed Files. A field is nil if its files were not given.
type credentials struct {
	certificates []tls.Certificate
	caPool       *x509.CertPool
}

// Open reads the files for the first time.
func Open(files Files, log *slog.Logger) (*Source, error) {
	if (files.Cert == "") != (files.Key == "") {
		return nil, errors.New("a TLS certificate and its key must be given together")
	}
	data, err := files.read()
	s := &Source{files: files, log: log, lastRead: data}
	if err != nil {
		return s, err
	}
	s.lastGood, err = files.parse(data)
	return s, err
}

// read stops at the first error, and returns it together with what it has read so far.
func (f Files) read() (data pemData, err error) {
	data.cert, err = readOptional(f.Cert)
	if err != nil {
		return data, err
	}
	data.key, err = readOptional(f.Key)
	if err != nil {
		return data, err
	}
	data.ca, err = readOptional(f.CA)
	return data, err
}

func readOptional(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	return os.ReadFile(path)
}

func (f Files) parse(data pemData) (credentials, error) {
	var parsed credentials
	if f.Cert != "" {
		pair, err := tls.X509KeyPair(data.cert, data.key)
		if err != nil {
			return credentials{}, fmt.Errorf("%s with %s: %w", f.Cert, f.Key, err)
		}
		parsed.certificates = []tls.Certificate{pair}
	}
	if f.CA != "" {
		parsed.caPool = x509.NewCertPool()
		if !parsed.caPool.AppendCertsFromPEM(data.ca) {
			return credentials{}, fmt.Errorf("%s has no PEM certificate in it", f.CA)
		}
	}
	return parsed, nil
}

// reload rereads the files and returns the last good credentials. It parses the files only if they
// have changed, so a bad change is logged once and not for every connection.
func (s *Source) reload() credentials {
	s.mu.Lock()
	defer s.mu.Unlock()
	data, err := s.files.read()
	if data.equal(s.lastRead) {
		return s.lastGood
	}
	s.lastRead = data

	var parsed credentials
	if err == nil {
		parsed, err = s.files.parse(data)
	}
	if err != nil {
		s.log.Warn("the changed TLS files are not usable; the old ones stay in use", "error", err)
		return s.lastGood
	}
	s.lastGood = parsed
	return parsed
}

// Server returns the configuration for a listener. If mutual is set, a client must present a certificate that was
// issued by the CA; the system's roots are not trusted. That certificate must also be valid for clientName, unless
// clientName is empty.
func (s *Source) Server(mutual bool, clientName string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := s.reload()
		config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: current.certificates}
		if mutual {
			config.ClientAuth = tls.RequireAndVerifyClientCert
			config.ClientCAs = current.caPool
			// A session ticket would let a client resume after its CA had been replaced.
			config.SessionTicketsDisabled = true
		}
		if mutual && clientName != "" {
			config.VerifyConnection = func(state tls.ConnectionState) error { return state.PeerCertificates[0].VerifyHostname(clientName) }
		}
		return config, nil
	}}
}

// Client returns the configuration for one new connection. It trusts the CA, or the system's roots if there is no
// CA. If serverName is not empty, it is used in place of the dialed host's name. If anyName is set, the server's
// certificate chain is verified but its name is not.
func (s *Source) Client(serverName string, anyName bool) *tls.Config {
	current := s.reload()
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: current.certificates, RootCAs: current.caPool, ServerName: serverName}
	if anyName {
		// crypto/tls cannot skip only the name check, so turn its verification off and verify the chain here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: current.caPool, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				opts.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(opts)
			return err
		}
	}
	return config
}
