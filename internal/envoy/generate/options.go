package generate

import (
	"cmp"
	"errors"
	"fmt"
	"unicode/utf8"
)

// The values of the options that are left empty.
const (
	DefaultListen   = "0.0.0.0:10000"
	DefaultUpstream = "127.0.0.1:9000"
	DefaultRLS      = "127.0.0.1:8081"
	// DefaultIstioRLS is the Service of the Helm chart, installed as rls in the namespace rls.
	DefaultIstioRLS  = "rls.rls.svc.cluster.local:8081"
	DefaultNamespace = "istio-system"
	DefaultGateway   = "istio=ingressgateway"
	// DefaultCA is where Envoy's official image and Istio's proxy have their root certificates.
	DefaultCA = "/etc/ssl/certs/ca-certificates.crt"
)

// Options are the flags of `rls envoy`, whose help explains each. The zero value gives a bootstrap.
type Options struct {
	Format       Format
	RLS          string
	NoBodyReader bool

	// These are for a bootstrap.
	Listen      string
	Upstream    string
	TrustedHops uint32

	// These say where verified claims come from: JWKS with the three after it, or else JWTPayload.
	JWKS       string
	JWKSCA     string
	Issuer     string
	Audiences  []string
	JWTPayload string

	// These are for Istio. Gateway and Workload are labels, as in "app=orders,version=v1".
	Namespace string
	Gateway   string
	Workload  string
}

// validate refuses an option that would have no effect, since the user would believe that it had one.
func (o Options) validate() error {
	hasBootstrapOption := o.Listen != "" || o.Upstream != "" || o.TrustedHops != 0
	hasIstioOption := o.Namespace != "" || o.Gateway != "" || o.Workload != ""
	hasJWKSOption := o.Issuer != "" || len(o.Audiences) > 0 || o.JWKSCA != ""
	switch {
	case hasBootstrapOption && o.Format != Bootstrap:
		return errors.New("--listen, --upstream and --trusted-hops are for --format bootstrap; the other formats go into a listener that has its own")
	case hasIstioOption && o.Format != Istio:
		return errors.New("--namespace, --gateway and --workload are for --format istio")
	case o.Gateway != "" && o.Workload != "":
		return errors.New("an EnvoyFilter is for --gateway or for --workload; remove one")
	case o.Workload != "" && o.Namespace == "":
		return errors.New("--workload needs the --namespace of its pods")
	case o.JWKS != "" && o.JWTPayload != "":
		return errors.New("claims come from --jwks or from --jwt-payload; remove one")
	case o.JWTPayload != "" && o.Format == Bootstrap:
		return errors.New("--jwt-payload names a JWT filter of your own, and a bootstrap has none; use --jwks, or --format filters")
	case o.JWKS != "" && o.Issuer == "":
		return errors.New("--jwks needs --issuer, the iss claim of your tokens")
	case o.JWKS == "" && hasJWKSOption:
		return errors.New("--issuer, --audience and --jwks-ca need --jwks")
	}
	for _, text := range append([]string{o.JWKS, o.JWKSCA, o.Issuer, o.JWTPayload}, o.Audiences...) {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%q is not UTF-8, so Envoy's configuration cannot hold it", text)
		}
	}
	return nil
}

func (o Options) withDefaults() Options {
	if o.Format == Istio {
		o.RLS = cmp.Or(o.RLS, DefaultIstioRLS)
	}
	o.RLS = cmp.Or(o.RLS, DefaultRLS)
	o.Listen = cmp.Or(o.Listen, DefaultListen)
	o.Upstream = cmp.Or(o.Upstream, DefaultUpstream)
	o.Namespace = cmp.Or(o.Namespace, DefaultNamespace)
	o.Gateway = cmp.Or(o.Gateway, DefaultGateway)
	return o
}
