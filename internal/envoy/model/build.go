package model

import (
	"fmt"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	headermetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	jsonmetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/json_to_metadata/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	localv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	setmetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_metadata/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/ratelimit/v3"
	exprv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	claimv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/jwt_claim/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// newReader returns a reader for the extensions that the model looks into. Of any other it knows only the type's name.
func newReader() *config.ProtoReader {
	return config.NewProtoReader(CodeUnknownField,
		new(hcmv3.HttpConnectionManager), new(networkv3.RateLimit), new(upstreamv3.HttpProtocolOptions),
		new(ratelimitv3.RateLimit), new(ratelimitv3.RateLimitPerRoute), new(localv3.LocalRateLimit),
		new(routev3.FilterConfig), new(matchingv3.ExtensionWithMatcher),
		new(extprocv3.ExternalProcessor), new(extprocv3.ExtProcPerRoute), new(jwtv3.JwtAuthentication), new(jwtv3.PerRouteConfig),
		new(headermetadatav3.Config), new(jsonmetadatav3.JsonToMetadata), new(setmetadatav3.Config),
		new(exprv3.Descriptor), new(claimv3.Descriptor),
		new(matcherv3.HttpRequestHeaderMatchInput), new(matcherv3.HttpRequestQueryParamMatchInput),
	)
}

// Build reads bootstraps, files of xDS resources, config dumps, Istio EnvoyFilters and filters with their clusters, and
// models them together. It ignores other documents. The problems are those of reading, and the model is nil if there
// is an error among them.
func Build(sources []config.Source) (*Model, config.Problems) {
	l := loader{reader: newReader(), loose: newResources(descriptors.Position{})}
	for _, source := range sources {
		l.read(source)
	}
	problems := slices.Concat(l.problems, l.reader.Problems())
	if len(problems.Errors()) > 0 {
		return nil, problems
	}

	b := builder{
		ProtoReader: l.reader,
		model:       &Model{Positions: l.reader},
		lists:       map[proto.Message]*list{},
		descriptors: map[*routev3.RateLimit]*Descriptor{},
		overrides:   map[*anypb.Any]*overrideUse{},
		services:    map[*corev3.GrpcService]Service{},
	}
	for _, r := range b.combine(l.proxies, l.loose) {
		b.addProxy(r)
	}
	if len(l.patches) > 0 {
		b.addMesh(l.patches)
	}
	for _, p := range l.pasteables {
		b.addPasteable(p)
	}
	for _, at := range l.fragments {
		b.model.Incomplete = true
		b.gap(at, MissingResource, "this was not checked, since it is not inside a bootstrap, a listener, a route configuration or an EnvoyFilter")
	}
	for _, at := range l.replaced {
		b.model.Incomplete = true
		b.gap(at, MissingResource, "this was not checked, since a later resource has the same name; check the files of each Envoy separately")
	}
	b.explainWithheld()
	b.collectStrayOverrides()
	return b.model, problems
}

// builder turns resources into a model.
type builder struct {
	*config.ProtoReader
	model *Model

	// These belong to the proxy that is being built.
	proxy     *Proxy
	resources *resources
	runtime   runtime
	// managers holds a fingerprint of each connection manager that has been built.
	managers map[string]bool
	services map[*corev3.GrpcService]Service

	// Several chains can share a route configuration, so what was found in one is kept by its message.
	lists         map[proto.Message]*list
	listOrder     []*list
	descriptors   map[*routev3.RateLimit]*Descriptor
	overrides     map[*anypb.Any]*overrideUse
	overrideOrder []*overrideUse
}

// combine gives the loose resources to the proxies that load them, and returns all proxies.
func (b *builder) combine(proxies []*resources, loose *resources) []*resources {
	loaded := false
	for _, r := range proxies {
		dynamic := r.bootstrap.GetDynamicResources()
		addMissing(r.tables, loose.tables)
		addMissing(r.extensions, loose.extensions)
		if r.bootstrap != nil && dynamic.GetCdsConfig() == nil {
			r.hasAllClusters = true
		} else if len(loose.clusters) > 0 && !r.hasAllClusters {
			addMissing(r.clusters, loose.clusters)
			r.hasAllClusters = r.bootstrap != nil
		}
		if !r.isDump && dynamic.GetLdsConfig() != nil {
			r.listeners = slices.Concat(r.listeners, loose.listeners)
			loaded = true
		}
	}
	if loaded || len(loose.listeners) == 0 {
		return proxies
	}
	loose.at = b.At(loose.listeners[0])
	if slices.ContainsFunc(proxies, func(r *resources) bool { return !r.isDump }) {
		b.refuse(loose.at, "Envoy never loads this listener, because the bootstrap has no dynamic_resources.lds_config")
	}
	return append(proxies, loose)
}

// startProxy makes r the proxy that the builder adds to.
func (b *builder) startProxy(r *resources) {
	b.proxy = &Proxy{At: r.at}
	b.resources = r
	b.runtime = newRuntime(r.bootstrap)
	b.managers = map[string]bool{}
	clear(b.services)
	b.model.Proxies = append(b.model.Proxies, b.proxy)
}

func (b *builder) addProxy(r *resources) {
	b.startProxy(r)
	if b.runtime.canChange {
		b.note("runtime values from a disk or RTDS layer, which can turn limits off")
	}
	lds := r.bootstrap.GetDynamicResources().GetLdsConfig()
	if lds != nil && len(r.listeners) == len(r.bootstrap.GetStaticResources().GetListeners()) && !r.isDump {
		b.hidingGap(b.At(lds), MissingResource, "the listeners that come by LDS were not checked; %s", howToGive)
	}
	for _, listener := range r.listeners {
		b.addListener(listener)
	}
}

const howToGive = "give the file with another --envoy, or check a config dump"

func (b *builder) refuse(at descriptors.Position, format string, args ...any) {
	b.model.Refusals = append(b.model.Refusals, config.Problem{Position: at, Message: fmt.Sprintf(format, args...)})
}

func (b *builder) gap(at descriptors.Position, kind GapKind, format string, args ...any) {
	b.model.Gaps = append(b.model.Gaps, Gap{At: at, Kind: kind, Message: fmt.Sprintf(format, args...)})
}

// hidingGap records a gap that may hide filters or descriptors.
func (b *builder) hidingGap(at descriptors.Position, kind GapKind, format string, args ...any) {
	b.proxy.Incomplete = true
	b.model.Incomplete = true
	b.gap(at, kind, format, args...)
}

func (b *builder) note(text string) {
	if !slices.Contains(b.model.Notes, text) {
		b.model.Notes = append(b.model.Notes, text)
	}
}

// validatable is a message with the constraints that Envoy's protos declare.
type validatable interface {
	proto.Message
	Validate() error
}

// validate records a refusal if m breaks a constraint.
func (b *builder) validate(m validatable) {
	if err := m.Validate(); err != nil {
		b.refuse(b.At(m), "Envoy refuses this: %v", err)
	}
}

// fingerprint returns a text that is the same for equal messages.
func fingerprint(m proto.Message) string {
	// Marshal fails only on text that is not UTF-8, which the parser has already refused.
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	return string(data)
}
