// Package model works out what Envoy asks a rate limit service: for each route of a configuration, which filters call,
// in which domain, and with which descriptors. It knows nothing of limits and judges nothing; package check does that.
//
// The tests compare the model with a real Envoy. Where the configuration does not tell, the model records a [Gap]
// instead of guessing.
package model

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// CodeUnknownField is the code of the warning about a field or an enum value that Envoy's types do not have.
const CodeUnknownField config.Code = "unknown-field"

// Model describes the Envoys of a set of files.
type Model struct {
	// Positions finds the messages that the model refers to in the files.
	Positions *config.ProtoReader
	Proxies   []*Proxy
	// Descriptors are all that the files define, whether they are sent or not.
	Descriptors []*Descriptor
	// StrayOverrides are the per-route settings whose key is not the name of a filter that could use them.
	StrayOverrides []StrayOverride
	// Refusals are mistakes for which Envoy refuses the configuration, or never loads a part of it.
	Refusals config.Problems
	Gaps     []Gap
	// Incomplete is set if a gap may hide filters or descriptors.
	Incomplete bool
	// Notes name what files of this kind never show. Unlike a gap, a note is not about any place in them.
	Notes []string
}

// Gap is a part of the configuration whose effect the model cannot work out.
type Gap struct {
	At   descriptors.Position
	Kind GapKind
	// Message says what was not checked and, if possible, how to have it checked.
	Message string
}

// GapKind says why the model has a gap.
type GapKind int

const (
	// MissingResource is a listener, a route configuration, a cluster or a filter that the files only refer to.
	MissingResource GapKind = iota
	// OpaqueExtension is an extension, a matcher or a patch whose behaviour the model does not know.
	OpaqueExtension
)

// StrayOverride is an entry of typed_per_filter_config that Envoy ignores.
type StrayOverride struct {
	At  descriptors.Position
	Why string
}

// Proxy is one Envoy: a bootstrap with the resources that it loads, or a config dump. All EnvoyFilters together also
// count as one.
type Proxy struct {
	At     descriptors.Position
	Chains []*Chain
	// Incomplete is set if a gap may hide filters or descriptors of this proxy.
	Incomplete bool
}

// Chain is a connection manager with its routes, or a network rate limit filter. The latter has a single route, which
// stands for every connection.
type Chain struct {
	// Manager is nil for a network filter, and for EnvoyFilters or pasteable filters, which do not show theirs.
	Manager *hcmv3.HttpConnectionManager
	// Sidecar is set for EnvoyFilters that patch the inbound side of a sidecar.
	Sidecar bool
	Filters []*Filter
	Routes  []*Route
}

// Filter is a rate limit filter.
type Filter struct {
	At       descriptors.Position
	Name     string
	Domain   string
	DomainAt descriptors.Position
	Service  Service
	// Namespace is the namespace of dynamic metadata that receives the metadata of the service's answers.
	Namespace string
	// RequestType is "internal" or "external" if the filter skips requests of the other type and those can occur.
	RequestType string
	// Enabled is the share of requests that the filter asks about, and Enforced the share of denials that it obeys.
	Enabled, Enforced Share
	FailsOpen         bool
}

// Share is a fraction of requests, from 0 to 1.
type Share struct {
	Fraction float64
	// Setting is the field or runtime key that the fraction comes from.
	Setting string
}

// Service is the way from a filter to a gRPC service.
type Service struct {
	// Fault says why no call can succeed. It is empty if the model knows of no reason.
	Fault   string
	FaultAt descriptors.Position
}

// Route is what happens to the requests that match one route. A route with weighted clusters has one for each cluster.
type Route struct {
	// Table, Host and Config are nil for a network filter. For EnvoyFilters they hold only what the patches add.
	Table  *routev3.RouteConfiguration
	Host   *routev3.VirtualHost
	Config *routev3.Route
	// Cluster is empty if the route has none, or picks it for each request.
	Cluster string
	// Unreachable says why no request gets this route. It is empty if some may.
	Unreachable string
	// Calls has an item for each filter that has descriptors to send, in the order of the filters.
	Calls []*Call
	// Readers are the body readers that run on this route.
	Readers []*Reader
	// HidesHostListAt is the position of the route's rate_limits, if they replace those of its virtual host only
	// because that is the default.
	HidesHostListAt *descriptors.Position

	filters []*httpFilter
	levels  levels
	runtime runtime
}

// Call is what one filter sends for the requests of one route. Envoy sends the descriptors that have OnStreamDone in a
// second call, when the request has ended.
type Call struct {
	Filter      *Filter
	Domain      string
	DomainAt    descriptors.Position
	Descriptors []*Descriptor

	route *Route
}

// Descriptor is an item of a rate_limits list, or of a network filter's descriptors.
type Descriptor struct {
	At descriptors.Position
	// Config is nil for a network filter.
	Config  *routev3.RateLimit
	Actions []*Action
	// OnRoute is set if the descriptor is written on a route, and not on something that many routes share.
	OnRoute      bool
	OnStreamDone bool
	// Cost is the hits_addend, if it is written where Envoy uses it.
	Cost *routev3.RateLimit_HitsAddend
	// HasLimit is set if the descriptor can carry its own limit.
	HasLimit bool
	// Enabled is the share of requests that the descriptor's disable_key leaves it on for.
	Enabled Share
	// UsedLocally is set if a local rate limit filter may read the descriptor too.
	UsedLocally bool
	// Withheld says why no call has the descriptor. It is nil if one does.
	Withheld *Reason

	sent bool
}

// Reason says why Envoy does not send a descriptor.
type Reason struct {
	Why string
	// Domain is the domain in which it would otherwise be sent. It is empty if no filter could send it.
	Domain string
	// Switch is set if the cause is a switch that is meant for turning limits off, such as a runtime key.
	Switch bool
}
