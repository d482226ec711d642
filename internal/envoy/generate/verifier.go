package generate

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// verifierPayload is where the generated JWT filter puts claims. All JWT filters share one namespace of metadata,
// so this is a name that no other is likely to use.
const verifierPayload = "rls_claims"

// verifier holds the settings of the JWT filter.
type verifier struct {
	Issuer    string
	Audiences []string
	Payload   string
	// The keys are in File, or else at URL, which Envoy reaches through Cluster.
	File    string
	URL     string
	Cluster cluster
	// CA is the file of root certificates. It is empty unless the URL is https.
	CA string
}

func newVerifier(opts Options) (*verifier, error) {
	v := &verifier{Issuer: opts.Issuer, Audiences: opts.Audiences, Payload: verifierPayload}
	if strings.Contains(opts.JWKS, "://") {
		if err := v.setURL(opts.JWKS, cmp.Or(opts.JWKSCA, DefaultCA)); err != nil {
			return nil, err
		}
	} else {
		v.File = opts.JWKS
	}
	if opts.JWKSCA != "" && v.CA == "" {
		return nil, errors.New("--jwks-ca is for a --jwks that starts with https://")
	}
	return v, nil
}

func (v *verifier) setURL(text, ca string) error {
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	location, err := url.Parse(text)
	if err != nil || defaultPorts[location.Scheme] == "" || location.Hostname() == "" || location.User != nil {
		return errors.New("--jwks: give a file, or an http:// or https:// URL that has a host and no password")
	}
	port := cmp.Or(location.Port(), defaultPorts[location.Scheme])
	server, err := parseAddress("--jwks", net.JoinHostPort(location.Hostname(), port), "")
	if err != nil {
		return fmt.Errorf("%w, in the URL %q", err, text)
	}
	v.URL = location.String()
	v.Cluster = cluster{Name: "rls_jwks", address: server}
	if location.Scheme == "https" {
		v.CA = ca
	}
	return nil
}
