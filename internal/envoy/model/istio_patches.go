package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// patch is an item of an EnvoyFilter's configPatches.
type patch struct {
	at        descriptors.Position
	priority  int
	scope     scope
	operation string
	// anchor is the HTTP filter that the patch matches. host and route are the names that it matches. Each is empty if
	// the patch matches any.
	anchor, host, route string
	value               proto.Message
}

// patchTypes gives the type of a patch's value for each applyTo that can affect rate limits.
var patchTypes = map[string]proto.Message{
	"LISTENER":            new(listenerv3.Listener),
	"FILTER_CHAIN":        new(listenerv3.FilterChain),
	"NETWORK_FILTER":      new(listenerv3.Filter),
	"HTTP_FILTER":         new(hcmv3.HttpFilter),
	"ROUTE_CONFIGURATION": new(routev3.RouteConfiguration),
	"VIRTUAL_HOST":        new(routev3.VirtualHost),
	"HTTP_ROUTE":          new(routev3.Route),
	"CLUSTER":             new(clusterv3.Cluster),
	"EXTENSION_CONFIG":    new(corev3.TypedExtensionConfig),
}

func (l *loader) readEnvoyFilter(manifest *config.Value) {
	spec := manifest.Get("spec")
	// An absent priority is 0.
	priority, _ := strconv.Atoi(spec.Get("priority").Text())
	for _, item := range spec.Get("config_patches").Parts() {
		valueType, relevant := patchTypes[item.Get("apply_to").Text()]
		if !relevant {
			continue
		}
		match := item.Get("match")
		host := match.Get("route_configuration", "vhost")
		p := &patch{
			at:        item.At,
			priority:  priority,
			scope:     scopeOf(manifest, match.Get("context").Text()),
			operation: item.Get("patch", "operation").Text(),
			anchor:    match.Get("listener", "filter_chain", "filter", "sub_filter", "name").Text(),
			host:      cmp.Or(host.Get("name").Text(), host.Get("domain_name").Text()),
			route:     host.Get("route", "name").Text(),
			value:     valueType.ProtoReflect().New().Interface(),
		}
		l.reader.Decode(item.Get("patch", "value"), p.value)
		l.patches = append(l.patches, p)
	}
}

// scope says which proxies a patch applies to: those that meet all of its conditions. Each condition is a name and
// the value that it must have.
type scope map[string]string

const (
	// rootNamespace is Istio's default for the namespace whose EnvoyFilters apply to the whole mesh.
	rootNamespace = "istio-system"

	namespaceCondition = "namespace"
	contextCondition   = "context"
	labelCondition     = "label "
)

func scopeOf(manifest *config.Value, context string) scope {
	s := scope{}
	if namespace := manifest.Get("metadata", "namespace").Text(); namespace != "" && namespace != rootNamespace {
		s[namespaceCondition] = namespace
	}
	if context != "" && context != "ANY" {
		s[contextCondition] = context
	}
	for _, label := range manifest.Get("spec", "workload_selector", "labels").Parts() {
		s[labelCondition+label.Name] = label.Text()
	}
	var targets []string
	for _, target := range manifest.Get("spec", "target_refs").Parts() {
		targets = append(targets, target.Get("kind").Text()+"/"+target.Get("name").Text())
	}
	if targets != nil {
		s[labelCondition+strings.Join(targets, ",")] = "target"
	}
	return s
}

// conditions returns the scope's conditions as sorted texts.
func (s scope) conditions() []string {
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		texts = append(texts, strconv.Quote(name+"="+s[name]))
	}
	return texts
}

func (s scope) key() string { return strings.Join(s.conditions(), "") }

// overlaps reports whether a proxy could be in both scopes.
func (s scope) overlaps(other scope) bool {
	for name, value := range s {
		if otherValue, set := other[name]; set && otherValue != value {
			return false
		}
	}
	return true
}

// hasLabelsOf reports whether s asks for every label that other asks for.
func (s scope) hasLabelsOf(other scope) bool {
	for name, value := range other {
		if strings.HasPrefix(name, labelCondition) && s[name] != value {
			return false
		}
	}
	return true
}
