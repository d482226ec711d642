package config

import (
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// addRoutes decodes a node's requests field.
func (l *loader) addRoutes(f field, n *descriptors.Node) {
	items := l.items(f)
	if f.key != nil && len(items) == 0 {
		l.errorf(f.key, `requests is empty; list patterns, as in [POST /login], or write ["/*"] for every request`)
	}
	for _, item := range items {
		l.nodeCount++
		if l.nodeCount > maxNodes {
			l.abort(item.value, "there are more than %d nodes and patterns, with aliases expanded", maxNodes)
			return
		}
		if route, ok := l.route(item, n); ok {
			n.Requests = append(n.Requests, route)
		} else {
			l.hasBadRoutes = true
		}
	}
}

// route decodes either a pattern, or a mapping with the pattern and its options.
func (l *loader) route(item field, n *descriptors.Node) (*descriptors.Route, bool) {
	fs := fields{{name: "match", key: item.key, value: item.value}}
	if item.value.Kind == yaml.MappingNode {
		fs, _ = l.strictMapping(item.value, routeFields)
	}
	match := fs.get("match")
	if !match.present() {
		l.errorf(item.value, "an item of requests needs a pattern, as in POST /login or {match: POST /login, if: account}")
		return nil, false
	}
	errorsBefore := l.errorCount
	text := l.matchedText(match)
	pattern, err := descriptors.ParsePattern(text)
	if err != nil && l.errorCount == errorsBefore {
		l.errorf(match.value, "%s is not a pattern: %v", suggest.Quote(text), err)
	}
	release := fs.get("release")
	route := &descriptors.Route{
		Pattern:   pattern,
		At:        l.position(item.value),
		If:        l.conditionKeys(fs.get("if"), n.Domain),
		KeepsHits: release.present() && !l.boolean(release),
		Node:      n,
	}
	return route, err == nil
}

func (l *loader) conditionKeys(f field, domain *descriptors.Domain) (keys []*descriptors.Key) {
	items := l.items(f)
	if f.key != nil && len(items) == 0 {
		l.errorf(f.key, "if is empty; name a key, or remove it")
	}
	for _, item := range items {
		name := l.text(item)
		if key := domain.Key(name); key.HasSource() {
			keys = append(keys, key)
		} else {
			l.errorf(item.value, "if needs a key that has a source under keys, and %s has none%s", suggest.Quote(name), suggest.Hint(name, domain.KeysWithSource()))
		}
	}
	return keys
}
