package model

import (
	"slices"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"rls/internal/config"
)

// pasteable is HTTP filters with their clusters and no listener, as `rls envoy --format filters` prints them.
type pasteable struct {
	resources *resources
	filters   []*hcmv3.HttpFilter
}

func isPasteable(doc *config.Value) bool {
	return len(doc.Parts()) == 2 && doc.Get("http_filters") != nil && doc.Get("clusters") != nil
}

func (l *loader) readPasteable(doc *config.Value) {
	p := pasteable{resources: newResources(doc.At)}
	for _, item := range doc.Get("http_filters").Parts() {
		p.filters = append(p.filters, decode[hcmv3.HttpFilter](l.reader, item))
	}
	for _, item := range doc.Get("clusters").Parts() {
		cluster := decode[clusterv3.Cluster](l.reader, item)
		p.resources.clusters[cluster.GetName()] = cluster
	}
	l.pasteables = append(l.pasteables, p)
}

// addPasteable models the filters in a stand-in listener, which has unknown filters before them and any route.
func (b *builder) addPasteable(p pasteable) {
	b.note("the listener that the filters go into: its use_remote_address, its other filters and its routes")
	b.startProxy(p.resources)
	chain := new(Chain)
	filters := b.httpFilters(slices.Concat([]*hcmv3.HttpFilter{{}}, p.filters), chain)
	b.proxy.Chains = append(b.proxy.Chains, chain)
	b.addRoutes(chain, filters, patchRoutes(nil))
}
