package generate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"rls/internal/bodyreader"
	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
)

// plan is what the templates read: the options, checked and parsed, and what the domain needs from Envoy.
type plan struct {
	Format Format
	Domain string
	// Actions make the descriptor of a request's facts, and ReleaseActions the one that tells how it ended.
	Actions        []action
	ReleaseActions []action
	// Decisions is the way to rls for the rate limit filter.
	Decisions cluster
	// Reader is nil if there is no body reader, and Verifier if the output verifies no tokens.
	Reader   *reader
	Verifier *verifier

	// These are for a bootstrap.
	Listen      address
	Upstream    cluster
	TrustedHops uint32

	// Target is for Istio.
	Target target
}

// cluster is one of Envoy's clusters.
type cluster struct {
	Name string
	address
	// IsIstios is set if Istio makes the cluster, so that the output only refers to it.
	IsIstios bool
}

// reader holds the settings of the body reader's filter.
type reader struct {
	Cluster   cluster
	Namespace string
	// DomainKey and DomainValue are the gRPC metadata that names the domain.
	DomainKey   string
	DomainValue string
}

// part is a filter or a cluster, as the name of its template with the data for it.
type part struct {
	Template string
	Data     any
}

func newPlan(domain *descriptors.Domain, opts Options) (*plan, error) {
	opts.Format = cmp.Or(opts.Format, Bootstrap)
	if err := opts.validate(); err != nil {
		return nil, err
	}
	opts = opts.withDefaults()
	inputs, err := inputsToSend(domain, opts)
	if err != nil {
		return nil, err
	}
	p := &plan{
		Format:         opts.Format,
		Domain:         domain.Name,
		Actions:        factActions(inputs, cmp.Or(opts.JWTPayload, verifierPayload)),
		ReleaseActions: releaseActions(),
		TrustedHops:    opts.TrustedHops,
	}
	if err := p.setAddresses(opts); err != nil {
		return nil, err
	}
	if !opts.NoBodyReader {
		if p.Reader, err = newReader(domain.Name, p.Decisions.address); err != nil {
			return nil, err
		}
	}
	if opts.JWKS != "" {
		if p.Verifier, err = newVerifier(opts); err != nil {
			return nil, err
		}
	}
	if p.Target, err = newTarget(domain.Name, opts); err != nil {
		return nil, err
	}
	return p, nil
}

// inputsToSend returns what the domain's rules need, and the body even if none needs it yet. It fails if the options
// leave Envoy unable to send one, since rls would then skip rules.
func inputsToSend(domain *descriptors.Domain, opts Options) ([]descriptors.Source, error) {
	if !domain.HasRoutes() {
		return nil, fmt.Errorf("no node of the domain %q has requests, so these filters would limit nothing; add a line such as requests: [POST /login] to a top-level node", domain.Name)
	}
	body := descriptors.Source{Kind: descriptors.FromBody}
	var inputs []descriptors.Source
	if !opts.NoBodyReader {
		inputs = append(inputs, body)
	}
	for _, input := range domain.Inputs() {
		switch {
		case input == body && opts.NoBodyReader:
			return nil, fmt.Errorf("the domain %q has a key from the body, which needs the body reader; remove --no-body-reader", domain.Name)
		case input.Kind == descriptors.FromClaim && opts.JWKS == "" && opts.JWTPayload == "":
			return nil, fmt.Errorf("the domain %q has a key from %s, so Envoy must verify tokens; %s", domain.Name, input, howToVerify(opts.Format))
		case !slices.Contains(inputs, input):
			inputs = append(inputs, input)
		}
	}
	return inputs, nil
}

func howToVerify(format Format) string {
	const withKeys = "give --jwks with the file or URL of your keys, and --issuer"
	switch format {
	case Filters:
		return withKeys + "; or, if your own jwt_authn filter verifies them, give --jwt-payload with its payload_in_metadata"
	case Istio:
		return withKeys + "; or, if a RequestAuthentication verifies them, give --jwt-payload payload"
	default:
		return withKeys
	}
}

func (p *plan) setAddresses(opts Options) error {
	listen, err := parseListener(opts.Listen)
	if err != nil {
		return err
	}
	upstream, err := parseAddress("--upstream", opts.Upstream, loopback)
	if err != nil {
		return err
	}
	rls, err := parseAddress("--rls", opts.RLS, loopback)
	if err != nil {
		return err
	}
	p.Listen = listen
	p.Upstream = cluster{Name: "app", address: upstream}
	p.Decisions = cluster{Name: "rls_decisions", address: rls}
	if opts.Format == Istio && isKubernetesService(rls.Host) {
		p.Decisions.Name = fmt.Sprintf("outbound|%d||%s", rls.Port, rls.Host)
		p.Decisions.IsIstios = true
	}
	return nil
}

func newReader(domainName string, rls address) (*reader, error) {
	if !httpguts.ValidHeaderFieldValue(domainName) || strings.TrimSpace(domainName) != domainName {
		return nil, fmt.Errorf("the body reader gets the domain in a header, which cannot hold %q; rename the domain, or give --no-body-reader", domainName)
	}
	return &reader{
		Cluster:   cluster{Name: "rls_body_reader", address: rls},
		Namespace: bodyreader.Namespace,
		DomainKey: facts.DomainMetadata,
		// Envoy reads this value as a format string.
		DomainValue: strings.ReplaceAll(domainName, "%", "%%"),
	}, nil
}

// Filters returns the HTTP filters, in the order in which they must run.
func (p *plan) Filters() []part {
	var filters []part
	if p.Verifier != nil {
		filters = append(filters, part{"jwt filter", p.Verifier})
	}
	if p.Reader != nil {
		filters = append(filters, part{"reader filter", p.Reader})
	}
	return append(filters, part{"limit filter", p})
}

// Clusters returns the clusters that the filters need.
func (p *plan) Clusters() []part {
	var clusters []part
	if !p.Decisions.IsIstios {
		clusters = append(clusters, part{"decision cluster", p.Decisions})
	}
	if p.Reader != nil {
		clusters = append(clusters, part{"reader cluster", p.Reader.Cluster})
	}
	if p.Verifier != nil && p.Verifier.URL != "" {
		clusters = append(clusters, part{"jwks cluster", p.Verifier})
	}
	return clusters
}
