package config

import (
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// domainKey identifies a descriptor key within a domain.
type domainKey struct{ domain, key string }

// declareKeys applies a document's keys field to its domain.
func (l *loader) declareKeys(f field, domain *descriptors.Domain) {
	if !f.present() {
		return
	}
	fs, _ := l.mapping(f.value, "keys")
	for _, declaration := range fs {
		key := l.key(declaration)
		id := domainKey{domain: domain.Name, key: key.Name}
		if first, found := l.keyPositions[id]; found {
			if key != *domain.Key(key.Name) {
				l.errorf(declaration.key, "the key %s is declared otherwise at %s; a domain's files must agree", suggest.Quote(key.Name), first)
			}
			continue
		}
		l.keyPositions[id] = l.position(declaration.key)
		domain.DeclareKey(key)
		if domain.BodyFieldCount() > descriptors.MaxBodyFields {
			l.abort(declaration.key, "the keys of a domain may read %d body fields, and this is one more", descriptors.MaxBodyFields)
		}
	}
}

// maxComparedKeys bounds the search for misspelt keys, which compares each declared key with each used one.
const maxComparedKeys = 100

// warnOfMisspeltKeys reports a type that is declared for a key which no node has, if a node's key resembles it.
func (l *loader) warnOfMisspeltKeys() {
	if len(l.keyPositions) == 0 {
		return
	}
	used := map[domainKey]bool{}
	untyped := map[string][]string{} // by domain
	for _, domain := range l.domains {
		for n := range domain.Root.Below {
			id := domainKey{domain: domain.Name, key: n.Key}
			_, isDeclared := l.keyPositions[id]
			if !isDeclared && !used[id] && len(untyped[domain.Name]) < maxComparedKeys {
				untyped[domain.Name] = append(untyped[domain.Name], n.Key)
			}
			used[id] = true
			for _, key := range n.NeededKeys() {
				used[domainKey{domain: domain.Name, key: key.Name}] = true
			}
		}
	}
	for id, at := range l.keyPositions {
		if used[id] {
			continue
		}
		if meant, ok := suggest.Closest(id.key, untyped[id.domain]); ok {
			l.warnAt(at, CodeIgnoredField, "no node has the key %s, so its type applies to no rule; did you mean %s?", suggest.Quote(id.key), meant)
		}
	}
}

var keyKinds = []descriptors.KeyKind{
	descriptors.IP, descriptors.Wallet, descriptors.Email, descriptors.Phone, descriptors.Secret, descriptors.Path, descriptors.Text,
}

// key decodes either the name of a type, as in "client: ip", or a mapping with the type, the source and their options.
func (l *loader) key(f field) descriptors.Key {
	fs := fields{{name: "type", key: f.key, value: f.value}}
	if f.value.Kind == yaml.MappingNode {
		fs, _ = l.strictMapping(f.value, keyFields)
	} else if _, err := descriptors.ParseSource(f.value.Value); err == nil && f.value.Value != string(descriptors.Path) {
		l.errorf(f.value, "%s is a source, not a type; write {from: %[1]s}", f.value.Value)
		return descriptors.Key{Name: f.name}
	}
	if !f.present() || len(fs) == 0 {
		l.errorf(f.key, "the key %s has no type; write ip, wallet, email, phone, secret, path or text", suggest.Quote(f.name))
	}
	counted := fs.get("counted")
	key := descriptors.Key{
		Name:      f.name,
		From:      l.keySource(f.name, fs.get("from")),
		Default:   l.matchedText(fs.get("default")),
		Optional:  l.boolean(fs.get("optional")),
		Uncounted: counted.present() && !l.boolean(counted),
	}
	key.Type = l.keyType(fs, impliedKind(&key))
	switch optional := fs.get("optional"); {
	case key.Optional && key.Default != "":
		l.errorf(optional.key, "a key with a default always has a value; remove optional, or default")
	case key.Optional && !key.HasSource() && !fs.get("from").present():
		l.errorf(optional.key, "optional goes only with from")
	}
	if key.From.Kind == descriptors.FromPath && key.Type.Kind != descriptors.Path {
		l.errorf(fs.get("type").key, "a key from the path has the type path, so that no spelling of it gets a new counter; remove type")
	}
	return key
}

func (l *loader) keySource(keyName string, f field) descriptors.Source {
	if !f.present() {
		if keyName == descriptors.AddressKey {
			return descriptors.Source{Kind: descriptors.FromAddress}
		}
		return descriptors.Source{}
	}
	source, err := descriptors.ParseSource(l.text(f))
	if err != nil {
		l.errorf(f.value, "%v", err)
		// Some source keeps the key's nodes from being reported as unreachable too.
		return descriptors.Source{Kind: descriptors.FromQuery, Name: keyName}
	}
	return source
}

// impliedKind returns the type of a key that names none.
func impliedKind(key *descriptors.Key) descriptors.KeyKind {
	switch {
	case key.From.Kind == descriptors.FromAddress, key.Name == descriptors.AddressKey:
		return descriptors.IP
	case key.From.Kind == descriptors.FromPath:
		return descriptors.Path
	}
	return descriptors.Text
}

func (l *loader) keyType(fs fields, implied descriptors.KeyKind) descriptors.KeyType {
	hops := fs.get("trusted_hops")
	prefix := fs.get("ipv6_prefix")
	kind := choose(&l.decoder, fs.get("type"), implied, keyKinds...)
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
