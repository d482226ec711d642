package model

import (
	"regexp"
	"strings"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// resources are the parts of one Envoy's configuration.
type resources struct {
	at descriptors.Position
	// bootstrap is nil if none was given.
	bootstrap  *bootstrapv3.Bootstrap
	listeners  []*listenerv3.Listener
	tables     map[string]*routev3.RouteConfiguration
	clusters   map[string]*clusterv3.Cluster
	extensions map[string]*corev3.TypedExtensionConfig
	// isDump is set for a config dump, which already holds what its bootstrap loads.
	isDump bool
	// isMesh is set for the resources that EnvoyFilters add.
	isMesh bool
	// hasAllClusters is set if a cluster that is not in clusters does not exist.
	hasAllClusters bool
}

func newResources(at descriptors.Position) *resources {
	return &resources{
		at:         at,
		tables:     map[string]*routev3.RouteConfiguration{},
		clusters:   map[string]*clusterv3.Cluster{},
		extensions: map[string]*corev3.TypedExtensionConfig{},
	}
}

// loader finds Envoy's resources in documents, and decodes them.
//
// Resources come in many envelopes: discovery responses, config dumps, Kubernetes lists, and the output of istioctl
// and egctl. So the loader searches through whatever it does not recognize.
type loader struct {
	reader   *config.ProtoReader
	problems config.Problems
	// proxies has an item for each bootstrap and each config dump.
	proxies []*resources
	// loose holds the resources that are in neither, such as those of an LDS file.
	loose   *resources
	patches []*patch
	// pasteables are the documents that hold only filters and clusters.
	pasteables []pasteable
	// fragments are the positions of rate limit settings that are outside any resource.
	fragments []descriptors.Position
	// replaced are the positions of loose resources that differ from a later one of the same type and name.
	replaced []descriptors.Position
}

func (l *loader) read(source config.Source) {
	docs, problems := config.ReadDocuments(source)
	l.problems = append(l.problems, problems...)
	if len(problems) > 0 {
		return
	}
	for _, doc := range docs {
		if isPasteable(doc) {
			l.readPasteable(doc)
		} else {
			l.search(doc, l.loose)
		}
	}
}

// decode returns v as a new message of type M.
func decode[M any, P interface {
	*M
	proto.Message
}](reader *config.ProtoReader, v *config.Value) P {
	message := P(new(M))
	reader.Decode(v, message)
	return message
}

func (l *loader) search(v *config.Value, into *resources) {
	switch {
	case v.Get("apiVersion") != nil && v.Get("items") == nil:
		l.readManifest(v)
	case v.Get("configs") != nil:
		l.readDump(v)
	case isResource(v, "Bootstrap", "static_resources", "dynamic_resources"):
		l.readBootstrap(v, into)
	case isResource(v, "Listener", "filter_chains", "default_filter_chain"):
		into.listeners = append(into.listeners, decode[listenerv3.Listener](l.reader, v))
	case isResource(v, "RouteConfiguration", "virtual_hosts"):
		addNamed(l, into, into.tables, decode[routev3.RouteConfiguration](l.reader, v))
	case isResource(v, "Cluster", "load_assignment", "eds_cluster_config"):
		addNamed(l, into, into.clusters, decode[clusterv3.Cluster](l.reader, v))
	case isResource(v, "TypedExtensionConfig"):
		addNamed(l, into, into.extensions, decode[corev3.TypedExtensionConfig](l.reader, v))
	case v.Get("rate_limit_service") != nil || isRateLimitsItem(v):
		l.fragments = append(l.fragments, v.At)
	default:
		for _, part := range v.Parts() {
			if !into.skips(part) {
				l.search(part, into)
			}
		}
	}
}

type namedResource interface {
	proto.Message
	GetName() string
}

// addNamed adds a resource to byName, which is one of the maps of into.
func addNamed[R namedResource](l *loader, into *resources, byName map[string]R, resource R) {
	earlier, exists := byName[resource.GetName()]
	if exists && into == l.loose && !proto.Equal(earlier, resource) {
		l.replaced = append(l.replaced, l.reader.At(earlier))
	}
	byName[resource.GetName()] = resource
}

// isRateLimitsItem tells an item of Envoy's rate_limits from one of a limit file's, which has no actions.
func isRateLimitsItem(v *config.Value) bool {
	return (v.Name == "rate_limits" || v.Name == "rateLimits") && v.Get("actions") != nil
}

// isResource recognizes a resource by its "@type" or, if it has none, by a field that only its type has.
func isResource(v *config.Value, typeName string, telltales ...string) bool {
	if typeURL := v.Get("@type"); typeURL != nil {
		return strings.HasSuffix(typeURL.Text(), ".v3."+typeName)
	}
	for _, name := range telltales {
		if v.Get(name) != nil {
			return true
		}
	}
	return false
}

var (
	// notServing matches the sections of a config dump whose resources do not serve requests.
	notServing = regexp.MustCompile(`^((warming|draining|error)_?[sS]tate|dynamic_?[wW]arming_?[cC]lusters)$`)
	// inlineRoutes matches the section that repeats the route configurations that are written inside listeners.
	inlineRoutes = regexp.MustCompile(`^static_?[rR]oute_?[cC]onfigs$`)
)

func (r *resources) skips(section *config.Value) bool {
	return r.isDump && (notServing.MatchString(section.Name) || inlineRoutes.MatchString(section.Name))
}

func (l *loader) readDump(v *config.Value) {
	dump := newResources(v.At)
	dump.isDump = true
	for _, section := range v.Get("configs").Parts() {
		l.search(section, dump)
		if isResource(section, "ClustersConfigDump") {
			dump.hasAllClusters = true
		}
	}
	// A whole dump has the static resources twice: in the bootstrap, and in the sections of their types.
	if len(dump.listeners) == 0 {
		dump.listeners = dump.bootstrap.GetStaticResources().GetListeners()
	}
	if dump.bootstrap == nil && len(dump.listeners) == 0 {
		// This is a dump of one type of resource, which completes the other files.
		addMissing(l.loose.tables, dump.tables)
		addMissing(l.loose.clusters, dump.clusters)
		addMissing(l.loose.extensions, dump.extensions)
		return
	}
	l.proxies = append(l.proxies, dump)
}

func (l *loader) readBootstrap(v *config.Value, into *resources) {
	bootstrap := decode[bootstrapv3.Bootstrap](l.reader, v)
	if !into.isDump {
		into = newResources(v.At)
		into.listeners = bootstrap.GetStaticResources().GetListeners()
		l.proxies = append(l.proxies, into)
	}
	into.bootstrap = bootstrap
	for _, cluster := range bootstrap.GetStaticResources().GetClusters() {
		into.clusters[cluster.GetName()] = cluster
	}
}

// envoyFileField tells a file of Envoy's from a ConfigMap's other entries.
var envoyFileField = regexp.MustCompile(`(static|dynamic)_?[rR]esources"? *:|type\.googleapis\.com/envoy\.config\.`)

func (l *loader) readManifest(v *config.Value) {
	switch v.Get("kind").Text() {
	case "EnvoyFilter":
		l.readEnvoyFilter(v)
	case "ConfigMap":
		for _, entry := range v.Get("data").Parts() {
			if envoyFileField.MatchString(entry.Text()) {
				l.read(entry.AsSource())
			}
		}
	}
}

func addMissing[V any](to, from map[string]V) {
	for name, value := range from {
		if _, exists := to[name]; !exists {
			to[name] = value
		}
	}
}
