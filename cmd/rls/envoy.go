package main

import (
	"github.com/alecthomas/kong"

	"rls/internal/envoy/generate"
)

// envoyCmd takes no flag but --config from the environment, so that a command line always prints the same.
type envoyCmd struct {
	Config       string `default:"${config_path}" placeholder:"PATH" help:"Limit file, directory or ConfigMap manifest."`
	Domain       string `env:"-" placeholder:"NAME" help:"Domain to ask about, if several have requests."`
	Format       string `env:"-" enum:"bootstrap,filters,istio" default:"bootstrap" help:"What to print: a complete bootstrap, the filters and clusters to paste into yours, or an istio EnvoyFilter."`
	RLS          string `env:"-" name:"rls" placeholder:"HOST:PORT" help:"gRPC address of rls, as Envoy reaches it. The default is ${envoy_rls}, and for istio ${envoy_istio_rls}."`
	NoBodyReader bool   `env:"-" help:"Leave out the body reader. A key from the body then needs a change in Envoy."`

	Listen      string `env:"-" group:"For a bootstrap" placeholder:"HOST:PORT" help:"Address that Envoy listens on. The default is ${envoy_listen}."`
	Upstream    string `env:"-" group:"For a bootstrap" placeholder:"HOST:PORT" help:"Address of your application. The default is ${envoy_upstream}."`
	TrustedHops uint32 `env:"-" group:"For a bootstrap" placeholder:"N" help:"Number of your proxies in front of Envoy that add to X-Forwarded-For."`

	JWKS       string   `env:"-" group:"For claims" name:"jwks" placeholder:"FILE|URL" help:"Keys that verify the token in the Authorization header: a file that Envoy can read, or an http(s) URL."`
	Issuer     string   `env:"-" group:"For claims" placeholder:"TEXT" help:"The iss claim that a token must have."`
	Audience   []string `env:"-" group:"For claims" placeholder:"TEXT" sep:"none" help:"An aud claim that a token may have. It may be repeated. Without it, any audience is accepted."`
	JWKSCA     string   `env:"-" group:"For claims" name:"jwks-ca" placeholder:"FILE" help:"Root certificates for an https --jwks, where Envoy runs. The default is ${envoy_ca}."`
	JWTPayload string   `env:"-" group:"For claims" name:"jwt-payload" placeholder:"NAME" help:"Instead of --jwks: the payload_in_metadata of your own jwt_authn filter."`

	Namespace string `env:"-" group:"For Istio" placeholder:"NAME" help:"Namespace of the gateway or the workload. The default is ${envoy_namespace}."`
	Gateway   string `env:"-" group:"For Istio" placeholder:"LABELS" help:"Labels of the gateway's pods. The default is ${envoy_gateway}."`
	Workload  string `env:"-" group:"For Istio" placeholder:"LABELS" help:"Limit the calls to these pods in their sidecars, instead of at a gateway."`

	limitFlags
}

// envoyHelpVars are the defaults that the help of envoyCmd names.
var envoyHelpVars = kong.Vars{
	"envoy_rls":       generate.DefaultRLS,
	"envoy_istio_rls": generate.DefaultIstioRLS,
	"envoy_listen":    generate.DefaultListen,
	"envoy_upstream":  generate.DefaultUpstream,
	"envoy_ca":        generate.DefaultCA,
	"envoy_namespace": generate.DefaultNamespace,
	"envoy_gateway":   generate.DefaultGateway,
}

func (envoyCmd) Help() string {
	return "Routes and rules stay in the limit file. Run this again only when the limits use a new header or claim.\n\n" +
		"Examples:\n\n" +
		"  rls envoy --upstream localhost:3000 > envoy.yaml\n" +
		"  rls envoy --format filters --rls rls:8081\n" +
		"  rls envoy --format istio --namespace shop --workload app=orders"
}

func (c *envoyCmd) Run(out *console) error {
	tree, problems := c.loadLimits(c.Config)
	if tree == nil {
		printProblems(out.stderr, problems)
		return errReported
	}
	domain, err := tree.PickDomain(c.Domain)
	if err != nil {
		return err
	}
	text, err := generate.Render(domain, c.options())
	if err != nil {
		return err
	}
	_, err = out.stdout.Write([]byte(text))
	return err
}

func (c *envoyCmd) options() generate.Options {
	return generate.Options{
		Format:       generate.Format(c.Format),
		RLS:          c.RLS,
		NoBodyReader: c.NoBodyReader,
		Listen:       c.Listen,
		Upstream:     c.Upstream,
		TrustedHops:  c.TrustedHops,
		JWKS:         c.JWKS,
		JWKSCA:       c.JWKSCA,
		Issuer:       c.Issuer,
		Audiences:    c.Audience,
		JWTPayload:   c.JWTPayload,
		Namespace:    c.Namespace,
		Gateway:      c.Gateway,
		Workload:     c.Workload,
	}
}
