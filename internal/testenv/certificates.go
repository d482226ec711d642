package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"time"
)

// Certificates are the paths of a CA and of a certificate that it has signed. That is good for a
// server on 127.0.0.1, and for a client named peer.test.
type Certificates struct{ CA, Cert, Key string }

// NewCertificates writes a new set.
func NewCertificates(o Owner) *Certificates {
	dir := o.TempDir()
	c := &Certificates{filepath.Join(dir, "ca.crt"), filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")}
	c.Renew(o)
	return c
}

// Renew replaces all three files, the CA too.
func (c *Certificates) Renew(o Owner) {
	o.Helper()
	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "peer"}, NotBefore: from, NotAfter: until,
		DNSNames: []string{"peer.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	write := func(path, kind string) func([]byte, error) {
		return func(der []byte, err error) {
			Must(o, err)
			WriteFile(o, path, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
		}
	}
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(o, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(o, err)
	write(c.CA, "CERTIFICATE")(x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey))
	write(c.Cert, "CERTIFICATE")(x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey))
	write(c.Key, "PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(key))
}

// ClientConfig trusts the CA and presents the certificate, as they are now.
func (c *Certificates) ClientConfig(o Owner) *tls.Config {
	o.Helper()
	pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
	Must(o, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ReadFile(o, c.CA)))
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}, RootCAs: roots}
}
