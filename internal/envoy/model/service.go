package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	upstreamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"

	"rls/internal/suggest"
)

const (
	protocolOptionsKey = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
	// istioClusterPrefix starts the names of the clusters that Istio makes for a Service.
	istioClusterPrefix = "outbound|"
)

// service works out whether Envoy can reach a gRPC service.
func (b *builder) service(grpc *corev3.GrpcService) Service {
	service, known := b.services[grpc]
	if !known {
		service = b.newService(grpc)
		b.services[grpc] = service
	}
	return service
}

func (b *builder) newService(grpc *corev3.GrpcService) Service {
	target := grpc.GetEnvoyGrpc()
	if target == nil {
		// Google's gRPC client needs no cluster.
		return Service{}
	}
	name := target.GetClusterName()
	nameAt := b.FieldAt(target, "cluster_name")
	cluster := b.resources.clusters[name]
	switch {
	case cluster == nil && b.resources.hasAllClusters:
		hint := suggest.Hint(name, slices.Sorted(maps.Keys(b.resources.clusters)))
		return Service{FaultAt: nameAt, Fault: fmt.Sprintf("there is no cluster %q%s", name, hint)}
	case cluster == nil && b.resources.isMesh && strings.HasPrefix(name, istioClusterPrefix):
		// The note on EnvoyFilters says that Istio's own clusters are not checked.
	case cluster == nil:
		b.gap(nameAt, MissingResource, "the cluster %q was not checked; %s", name, howToGive)
	case !b.speaksHTTP2(cluster):
		return Service{FaultAt: b.At(cluster), Fault: fmt.Sprintf(
			"the cluster %q speaks HTTP/1.1, and gRPC needs HTTP/2; give it HttpProtocolOptions with explicit_http_config: {http2_protocol_options: {}}", name)}
	case lacksEndpoints(cluster):
		return Service{FaultAt: b.At(cluster), Fault: fmt.Sprintf("the cluster %q has no endpoints; add a load_assignment", name)}
	}
	return Service{}
}

// speaksHTTP2 reports whether Envoy's own gRPC client can use a cluster. That client has no downstream connection, so
// a cluster that follows the downstream protocol speaks HTTP/1.1 for it.
func (b *builder) speaksHTTP2(cluster *clusterv3.Cluster) bool {
	if options, ok := b.Unpack(cluster.GetTypedExtensionProtocolOptions()[protocolOptionsKey]).(*upstreamv3.HttpProtocolOptions); ok {
		return options.GetExplicitHttpConfig().GetHttp2ProtocolOptions() != nil || options.GetAutoConfig() != nil
	}
	//nolint:staticcheck // Envoy still obeys these deprecated fields, and many files have them.
	return cluster.GetHttp2ProtocolOptions() != nil && cluster.GetProtocolSelection() == clusterv3.Cluster_USE_CONFIGURED_PROTOCOL
}

// lacksEndpoints reports whether a cluster must list its endpoints, and lists none.
func lacksEndpoints(cluster *clusterv3.Cluster) bool {
	discovered := cluster.GetClusterType() != nil || cluster.GetType() == clusterv3.Cluster_EDS || cluster.GetType() == clusterv3.Cluster_ORIGINAL_DST
	hasEndpoints := func(group *endpointv3.LocalityLbEndpoints) bool { return len(group.GetLbEndpoints()) > 0 }
	return !discovered && !slices.ContainsFunc(cluster.GetLoadAssignment().GetEndpoints(), hasEndpoints)
}
