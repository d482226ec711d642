package model

import (
	"cmp"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	exprv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	claimv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/jwt_claim/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"

	"rls/internal/descriptors"
)

// Source says where an action takes its value from.
type Source int

// The sources. A comment says what Action.Name or Action.Value holds for the source.
const (
	// Unknown is an extension that the model does not know. Even its key is a guess.
	Unknown Source = iota
	// Constant is a generic_key. Value is the text.
	Constant
	// Condition is a match action, which sends Value if the request matches and otherwise drops the descriptor.
	Condition
	// ConnectionFormat is an entry of a network filter. Value is a format string.
	ConnectionFormat
	// Address is the client's address as Envoy determined it.
	Address
	// Header is the request header Name, which is in lower case.
	Header
	// QueryParameter is the query parameter Name.
	QueryParameter
	// Claim is the claim Name of a token that nothing has verified.
	Claim
	// Expression is the CEL expression Name.
	Expression
	// Literal is a CEL expression that is only a string. Value is the text.
	Literal
	// MatcherInput is a matcher input other than a header or a query parameter.
	MatcherInput
	// DynamicMetadata is what a filter wrote under Path in the namespace Name.
	DynamicMetadata
	// RouteMetadata is what the route has under Path in the namespace Name.
	RouteMetadata
	// ClusterMetadata is metadata of the upstream cluster or its locality.
	ClusterMetadata
	// SourceCluster is the name of Envoy's own service cluster.
	SourceCluster
	// DestinationCluster is the name of the route's cluster.
	DestinationCluster
)

// Action is how one entry of a descriptor is made.
type Action struct {
	At descriptors.Position
	// Config is nil for a network filter.
	Config *routev3.RateLimit_Action
	Key    string
	Source Source
	Name   string
	Path   []string
	Value  string
	// If the source has no value, Envoy sends Default. Without a default it leaves the entry out if Optional is set,
	// and otherwise drops the whole descriptor.
	Default  string
	Optional bool
}

// valueAction is an action whose value is written in the configuration.
type valueAction interface {
	GetDescriptorKey() string
	GetDescriptorValue() string
	GetDefaultValue() string
}

// metadataAction is the metadata action, or its deprecated form.
type metadataAction interface {
	GetDescriptorKey() string
	GetMetadataKey() *metadatav3.MetadataKey
	GetDefaultValue() string
}

func (b *builder) action(written *routev3.RateLimit_Action) *Action {
	var a Action
	switch kind := written.GetActionSpecifier().(type) {
	case *routev3.RateLimit_Action_GenericKey_:
		a = withValue(kind.GenericKey, Constant, "generic_key")
	case *routev3.RateLimit_Action_HeaderValueMatch_:
		a = withValue(kind.HeaderValueMatch, Condition, "header_match")
	case *routev3.RateLimit_Action_QueryParameterValueMatch_:
		a = withValue(kind.QueryParameterValueMatch, Condition, "query_match")
	case *routev3.RateLimit_Action_RemoteAddressMatch_:
		a = withValue(kind.RemoteAddressMatch, Condition, "remote_address_match")
	case *routev3.RateLimit_Action_RemoteAddress_:
		a = Action{Key: "remote_address", Source: Address}
	case *routev3.RateLimit_Action_MaskedRemoteAddress_:
		a = Action{Key: "masked_remote_address", Source: Address}
	case *routev3.RateLimit_Action_SourceCluster_:
		a = Action{Key: "source_cluster", Source: SourceCluster}
	case *routev3.RateLimit_Action_DestinationCluster_:
		a = Action{Key: "destination_cluster", Source: DestinationCluster}
	case *routev3.RateLimit_Action_RequestHeaders_:
		header := kind.RequestHeaders
		a = Action{Key: header.GetDescriptorKey(), Source: Header, Name: strings.ToLower(header.GetHeaderName()), Optional: header.GetSkipIfAbsent()}
	case *routev3.RateLimit_Action_QueryParameters_:
		query := kind.QueryParameters
		a = Action{Key: query.GetDescriptorKey(), Source: QueryParameter, Name: query.GetQueryParameterName(), Optional: query.GetSkipIfAbsent()}
	case *routev3.RateLimit_Action_Metadata:
		a = withMetadata(kind.Metadata, metadataSource(kind.Metadata.GetSource()))
		a.Optional = kind.Metadata.GetSkipIfAbsent()
	case *routev3.RateLimit_Action_DynamicMetadata:
		a = withMetadata(kind.DynamicMetadata, DynamicMetadata) //nolint:staticcheck // A runtime key still allows it.
		if !b.runtime.allowsDeprecated("envoy.config.route.v3.RateLimit.Action.dynamic_metadata") {
			b.refuse(b.At(written), "Envoy refuses the deprecated dynamic_metadata action; rename it to metadata")
		}
	case *routev3.RateLimit_Action_Extension:
		a = b.extensionAction(kind.Extension)
	}
	a.At = b.At(written)
	a.Config = written
	return &a
}

func withValue(action valueAction, source Source, defaultKey string) Action {
	return Action{Key: cmp.Or(action.GetDescriptorKey(), defaultKey), Source: source, Value: action.GetDescriptorValue(), Default: action.GetDefaultValue()}
}

func withMetadata(action metadataAction, source Source) Action {
	a := Action{Key: action.GetDescriptorKey(), Source: source, Name: action.GetMetadataKey().GetKey(), Default: action.GetDefaultValue()}
	for _, segment := range action.GetMetadataKey().GetPath() {
		a.Path = append(a.Path, segment.GetKey())
	}
	return a
}

func metadataSource(source routev3.RateLimit_Action_MetaData_Source) Source {
	switch source {
	case routev3.RateLimit_Action_MetaData_DYNAMIC:
		return DynamicMetadata
	case routev3.RateLimit_Action_MetaData_ROUTE_ENTRY:
		return RouteMetadata
	}
	return ClusterMetadata
}

func (b *builder) extensionAction(extension *corev3.TypedExtensionConfig) Action {
	key := extension.GetName()
	switch typed := b.Unpack(extension.GetTypedConfig()).(type) {
	case *exprv3.Descriptor:
		if literal, err := strconv.Unquote(typed.GetText()); err == nil {
			return Action{Key: typed.GetDescriptorKey(), Source: Literal, Value: literal}
		}
		return Action{Key: typed.GetDescriptorKey(), Source: Expression, Name: typed.GetText(), Optional: typed.GetSkipIfError()}
	case *claimv3.Descriptor:
		return Action{Key: typed.GetDescriptorKey(), Source: Claim, Name: typed.GetClaimName(), Default: typed.GetDefaultValue(), Optional: typed.GetSkipIfAbsent()}
	case *matcherv3.HttpRequestHeaderMatchInput:
		return Action{Key: key, Source: Header, Name: strings.ToLower(typed.GetHeaderName())}
	case *matcherv3.HttpRequestQueryParamMatchInput:
		return Action{Key: key, Source: QueryParameter, Name: typed.GetQueryParam()}
	}
	typeName := string(extension.GetTypedConfig().MessageName())
	if strings.HasPrefix(typeName, "envoy.extensions.matching.common_inputs.") || strings.HasPrefix(typeName, "envoy.type.matcher.") {
		return Action{Key: key, Source: MatcherInput}
	}
	b.hidingGap(b.At(extension), OpaqueExtension, "a descriptor with the unknown extension %s was not checked", typeName)
	return Action{Key: key, Source: Unknown}
}
