// Package config turns YAML files, or xDS resources, into a tree of limits or a list of problems
// with their places, and follows their changes. It knows nothing of counters.
//
// It is the only package that imports a YAML parser.
package config

import (
	"regexp"
	"slices"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

const maxNodes = 200_000

// Load compiles limit files. Files that share a domain merge. The tree is nil if any problem is an error.
func Load(sources []Source, defaults descriptors.Settings) (*descriptors.Tree, Problems) {
	l := newLoader(defaults)
	for i := range sources {
		source := &sources[i]
		docs, ok := source.documents(&l.report)
		if ok && len(docs) == 0 {
			l.errorAt(source.position(1, 1), "the file is empty; it needs a domain, or to be removed")
		}
		if slices.ContainsFunc(docs, isManifest) {
			l.errorAt(source.position(docs[0].Line, docs[0].Column),
				"this is a Kubernetes manifest, not a limit file; mount the ConfigMap and point --config at its directory")
			continue
		}
		for _, doc := range docs {
			l.declare(source, doc)
		}
	}
	return l.finish()
}

// loader reads in two passes, because one document's keys say how the values of another are read.
type loader struct {
	reader
	defaults descriptors.Settings

	domains  []*descriptors.Domain
	byName   map[string]*descriptors.Domain
	keyTypes map[[2]string]descriptors.Position // where each key of each domain got its type
	bodies   []body
	regexes  map[string]*regexp.Regexp
	nodes    int
}

// body is a document's descriptors, waiting for the second pass.
type body struct {
	source      *Source
	domain      *descriptors.Domain
	settings    *descriptors.Settings
	descriptors field
}

func newLoader(defaults descriptors.Settings) *loader {
	return &loader{
		defaults: defaults,
		byName:   map[string]*descriptors.Domain{},
		keyTypes: map[[2]string]descriptors.Position{},
		regexes:  map[string]*regexp.Regexp{},
	}
}

// declare reads the top level of a document.
func (l *loader) declare(source *Source, doc *yaml.Node) {
	l.source = source
	fs, ok := l.object(doc, &fileShape)
	if !ok {
		return
	}
	name := l.matchedText(fs.get("domain"))
	if name == "" {
		l.errorf(doc, "the file has no domain; add one that equals the domain of Envoy's rate limit filter, as in domain: edge")
	}
	settings := l.settings(fs, &l.defaults)
	domain := l.byName[name]
	if domain == nil {
		domain = descriptors.NewDomain(name, l.at(doc), settings)
		l.byName[name], l.domains = domain, append(l.domains, domain)
	}
	l.keys(fs.get("keys"), domain)
	l.bodies = append(l.bodies, body{source, domain, settings, fs.get("descriptors")})
}

func (l *loader) finish() (*descriptors.Tree, Problems) {
	for _, b := range l.bodies {
		l.source = b.source
		l.children(b.domain.Root, b.descriptors, b.settings, 1)
	}
	if l.errors > 0 {
		return nil, l.sorted()
	}
	return descriptors.NewTree(l.domains), l.sorted()
}

func (l *loader) keys(f field, domain *descriptors.Domain) {
	if !f.present() {
		return
	}
	keys, _ := l.mapping(f.value, "keys")
	for _, key := range keys {
		keyType, id := l.keyType(key), [2]string{domain.Name, key.name}
		if first, found := l.keyTypes[id]; found && keyType != domain.KeyType(key.name) {
			l.errorf(key.key, "the key %s has another type at %s; a domain's files must agree", suggest.Quote(key.name), first)
			continue
		}
		l.keyTypes[id] = l.at(key.key)
		domain.SetKeyType(key.name, keyType)
	}
}

var keyKinds = []descriptors.KeyKind{descriptors.IP, descriptors.Wallet, descriptors.Email, descriptors.Path, descriptors.Text}

func (l *loader) keyType(f field) descriptors.KeyType {
	fs := fields{{"type", f.key, f.value}}
	if f.value.Kind == yaml.MappingNode {
		fs, _ = l.object(f.value, &keyShape)
	}
	if !fs.get("type").present() {
		l.errorf(f.key, "the key %s has no type; write ip, wallet, email, path or text", suggest.Quote(f.name))
	}
	hops, prefix := fs.get("trusted_hops"), fs.get("ipv6_prefix")
	kind := choose(&l.reader, fs.get("type"), descriptors.IP, keyKinds...)
	if kind == descriptors.IP {
		return descriptors.KeyType{
			Kind:        kind,
			TrustedHops: int(l.number(hops, 1, 64, uint64(descriptors.DefaultIP.TrustedHops))),
			IPv6Prefix:  int(l.number(prefix, 1, 128, uint64(descriptors.DefaultIP.IPv6Prefix))),
		}
	}
	for _, option := range []field{hops, prefix} {
		if option.present() {
			l.errorf(option.key, "%s goes only with type: ip", option.name)
		}
	}
	if kind == descriptors.Text {
		return descriptors.KeyType{}
	}
	return descriptors.KeyType{Kind: kind}
}
