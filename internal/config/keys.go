package config

import (
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// domainKey identifies a descriptor key within a domain.
type domainKey struct{ domain, key string }

// declareKeyTypes applies a document's keys field to its domain.
func (l *loader) declareKeyTypes(f field, domain *descriptors.Domain) {
	if !f.present() {
		return
	}
	keys, _ := l.mapping(f.value, "keys")
	for _, key := range keys {
		keyType := l.keyType(key)
		id := domainKey{domain: domain.Name, key: key.name}
		if first, found := l.keyTypePositions[id]; found && keyType != domain.KeyType(key.name) {
			l.errorf(key.key, "the key %s has another type at %s; a domain's files must agree", suggest.Quote(key.name), first)
			continue
		}
		l.keyTypePositions[id] = l.position(key.key)
		domain.SetKeyType(key.name, keyType)
	}
}

// maxComparedKeys bounds the search for misspelt keys, which compares each declared key with each used one.
const maxComparedKeys = 100

// warnOfMisspeltKeys reports a type that is declared for a key which no node has, if a node's key resembles it.
func (l *loader) warnOfMisspeltKeys() {
	if len(l.keyTypePositions) == 0 {
		return
	}
	used := map[domainKey]bool{}
	untyped := map[string][]string{} // by domain
	for _, domain := range l.domains {
		for n := range domain.Root.Below {
			id := domainKey{domain: domain.Name, key: n.Key}
			_, isDeclared := l.keyTypePositions[id]
			if !isDeclared && !used[id] && len(untyped[domain.Name]) < maxComparedKeys {
				untyped[domain.Name] = append(untyped[domain.Name], n.Key)
			}
			used[id] = true
		}
	}
	for id, at := range l.keyTypePositions {
		if used[id] {
			continue
		}
		if meant, ok := suggest.Closest(id.key, untyped[id.domain]); ok {
			l.warnAt(at, CodeIgnoredField, "no node has the key %s, so its type applies to no rule; did you mean %s?", suggest.Quote(id.key), meant)
		}
	}
}

var keyKinds = []descriptors.KeyKind{descriptors.IP, descriptors.Wallet, descriptors.Email, descriptors.Path, descriptors.Text}

// keyType decodes either the name of a type, as in "client: ip", or a mapping with the type and its options.
func (l *loader) keyType(f field) descriptors.KeyType {
	fs := fields{{name: "type", key: f.key, value: f.value}}
	if f.value.Kind == yaml.MappingNode {
		fs, _ = l.strictMapping(f.value, keyTypeFields)
	}
	if !fs.get("type").present() {
		l.errorf(f.key, "the key %s has no type; write ip, wallet, email, path or text", suggest.Quote(f.name))
	}
	hops := fs.get("trusted_hops")
	prefix := fs.get("ipv6_prefix")
	kind := choose(&l.decoder, fs.get("type"), descriptors.IP, keyKinds...)
	if kind == descriptors.IP {
		return descriptors.KeyType{
			Kind:        kind,
			TrustedHops: int(l.number(hops, 1, 64, uint64(descriptors.DefaultIP.TrustedHops))),
			IPv6Prefix:  int(l.number(prefix, 1, 128, uint64(l.defaults.IPv6Prefix))),
		}
	}
	for _, option := range []field{hops, prefix} {
		if option.present() {
			l.errorf(option.key, "%s goes only with type: ip", option.name)
		}
	}
	if kind == descriptors.Text {
		// Declaring a key as text is the same as giving it no type.
		return descriptors.KeyType{}
	}
	return descriptors.KeyType{Kind: kind}
}
