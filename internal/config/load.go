// Package config compiles YAML files or xDS resources into a tree of limits, or into a list of problems with their
// positions, and watches them for changes. It knows nothing of counters.
//
// It is the only package that imports a YAML parser.
package config

import (
	"regexp"
	"slices"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// maxNodes bounds the number of nodes in all files together, after aliases are expanded.
const maxNodes = 200_000

// Load compiles limit files. Files with the same domain are merged. The tree is nil if any problem is an error.
func Load(sources []Source, defaults Defaults) (*descriptors.Tree, Problems) {
	l := newLoader(defaults)
	l.version = contentVersion(sources)
	for i := range sources {
		source := &sources[i]
		docs, ok := source.parse(&l.report)
		if ok && len(docs) == 0 {
			l.errorAt(source.position(1, 1), "the file is empty; it needs a domain, or to be removed")
		}
		if manifest := slices.IndexFunc(docs, isManifest); manifest >= 0 {
			l.errorAt(source.position(docs[manifest].Line, docs[manifest].Column),
				"this is a Kubernetes manifest, not a limit file; mount the ConfigMap and point --config at its directory")
			continue
		}
		l.source = source
		for _, doc := range docs {
			l.declareDomain(doc)
		}
	}
	return l.buildTree()
}

// loader builds a tree in two passes. declareDomain reads the top level of every document, and then buildTree
// reads their descriptors. Two passes are needed because the key types that one document declares also apply to
// the other documents of its domain.
type loader struct {
	decoder
	defaults Defaults
	fromXDS  bool
	version  string

	domains         []*descriptors.Domain // in the order of their first declaration
	domainsByName   map[string]*descriptors.Domain
	keyPositions    map[domainKey]descriptors.Position // where each key was declared
	pending         []pendingDescriptors
	regexCache      map[string]*regexp.Regexp
	zoneCache       map[string]descriptors.Zone
	zonePositions   map[descriptors.Zone]descriptors.Position // where each zone was first named
	hasBadRoutes    bool
	mayLackRules    bool // set if an error may have kept a limit out of the tree
	comparisonsLeft int  // of maxRouteComparisons
	nodeCount       int
	replacements    []replacement
	penalties       []penalty
	guards          []guard
}

// pendingDescriptors is the descriptors field of a document, saved for the second pass.
type pendingDescriptors struct {
	source   *Source
	domain   *descriptors.Domain
	settings *descriptors.Settings
	list     field
}

func newLoader(defaults Defaults) *loader {
	return &loader{
		defaults:        defaults,
		domainsByName:   map[string]*descriptors.Domain{},
		keyPositions:    map[domainKey]descriptors.Position{},
		regexCache:      map[string]*regexp.Regexp{},
		comparisonsLeft: maxRouteComparisons,
		zonePositions:   map[descriptors.Zone]descriptors.Position{},
		zoneCache:       map[string]descriptors.Zone{},
	}
}

// declareDomain is the first pass over one document of l.source. It creates the domain if that is new, declares
// its key types, and saves the descriptors for buildTree.
func (l *loader) declareDomain(doc *yaml.Node) {
	fs, ok := l.strictMapping(doc, fileFields)
	if !ok {
		return
	}
	name := l.matchedText(fs.get("domain"))
	if name == "" {
		l.errorf(doc, "the file has no domain; add one that equals the domain of Envoy's rate limit filter, as in domain: edge")
	}
	settings := l.settings(fs, &l.defaults.Settings)
	domain := l.domainsByName[name]
	if domain == nil {
		domain = descriptors.NewDomain(name, l.position(doc), settings)
		domain.Version = l.version
		domain.DeclareKey(l.defaults.addressKey())
		l.domainsByName[name] = domain
		l.domains = append(l.domains, domain)
	}
	l.declareKeys(fs.get("keys"), domain)
	l.pending = append(l.pending, pendingDescriptors{source: l.source, domain: domain, settings: settings, list: fs.get("descriptors")})
}

// buildTree is the second pass. The tree is nil if either pass found an error.
func (l *loader) buildTree() (*descriptors.Tree, Problems) {
	for _, p := range l.pending {
		l.source = p.source
		l.addChildren(p.domain.Root, p.list, nodeScope{settings: p.settings, depth: 1})
	}
	if l.aborted {
		return nil, l.sorted()
	}
	tree := descriptors.NewTree(l.domains)
	l.warnOfMisspeltKeys()
	l.warnOfUnusedReplacements()
	l.warnOfUnusedZones(tree)
	l.checkGuards()
	l.resolvePenalties()
	l.checkRouting()
	if l.errorCount > 0 {
		return nil, l.sorted()
	}
	return tree, l.sorted()
}
