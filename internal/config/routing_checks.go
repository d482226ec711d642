package config

import (
	"slices"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// maxRouteComparisons bounds the checks that compare each pattern of one node with each of another.
const maxRouteComparisons = 20_000_000

// checkRouting reports the nodes and patterns that requests cannot reach, although the file says that they do.
// It needs the finished tree, because several files may add to one node.
func (l *loader) checkRouting() {
	if l.hasBadRoutes {
		return // A pattern that is missing from the tree would cause false reports.
	}
	l.mayLackRules = l.errorCount > 0
	for _, domain := range l.domains {
		l.checkDefaults(domain)
		if domain.HasRoutes() {
			l.checkRoutedChildren(domain.Root, nil)
		}
	}
}

// level is a node that a request passes on its way down, with the routes by which it enters.
type level struct {
	node   *descriptors.Node
	routes []*descriptors.Route
}

func (v level) hasOwnRoutes() bool { return v.node.Requests != nil }

// checkRoutedChildren checks all that is below a node which requests can reach. above is the way to that node.
func (l *loader) checkRoutedChildren(parent *descriptors.Node, above []level) {
	l.checkEqualPatterns(parent)
	for _, n := range parent.Children {
		key := n.Domain.Key(n.Key)
		if !n.IsRouted() {
			l.checkUnroutedNode(n, key, above)
			continue
		}
		if n.Requests != nil {
			l.checkOwnRoutes(n, above)
		}
		way := append(slices.Clip(above), level{node: n, routes: n.Routes()})
		if key.HasSource() {
			l.checkSourcedNode(n, key, way)
		} else if n.Value == "" || n.CoversMany() {
			l.errorAt(n.At, "the key %s has no source, so this node needs one plain value for its requests; add a value, or give the key a from under keys",
				suggest.Quote(n.Key))
		}
		l.checkRoutedChildren(n, way)
	}
}

func (l *loader) checkUnroutedNode(n *descriptors.Node, key *descriptors.Key, above []level) {
	if slices.ContainsFunc(above, level.hasOwnRoutes) {
		hint := "; give the key a from under keys, or give this node requests"
		if meant, ok := suggest.Closest(n.Key, n.Domain.KeysWithSource()); ok {
			hint = "; did you mean " + meant + "?"
		}
		l.errorAt(n.At, "no request can reach this node, because the key %s has no source%s", suggest.Quote(n.Key), hint)
		return
	}
	if general := n.AnyValueSibling(); key.HasSource() && general != nil && general.IsRouted() && general.Routes() != nil && n.FirstRule() != nil {
		l.errorAt(n.At, "requests with this value would have no limit, because they select this node and not the one at %s; give this node requests too", general.At)
	}
}

// checkEqualPatterns reports a pattern that a node has twice, or that two siblings with the same key have. Where
// the key has a source, its value chooses between siblings, so they may share a pattern.
func (l *loader) checkEqualPatterns(parent *descriptors.Node) {
	type patternID struct {
		key, shape string
		node       *descriptors.Node // nil unless the key has a source
	}
	type use struct {
		child *descriptors.Node
		route *descriptors.Route
	}
	first := map[patternID]use{}
	for _, child := range parent.Children {
		for _, route := range child.Routes() {
			id := patternID{key: child.Key, shape: route.Pattern.Shape()}
			if child.Domain.Key(child.Key).HasSource() {
				id.node = child
			}
			other, found := first[id]
			switch {
			case !found:
				first[id] = use{child: child, route: route}
			case other.child != child:
				l.errorAt(route.At, "%s is also at %s, and only one node with the key %s can apply; join the two nodes, or give them different keys",
					suggest.Quote(route.Pattern.String()), other.route.At, suggest.Quote(child.Key))
			case route.Node == child:
				l.errorAt(route.At, "%s is also at %s; keep one, and list several keys under its if", suggest.Quote(route.Pattern.String()), other.route.At)
			}
		}
	}
}

func (l *loader) checkOwnRoutes(n *descriptors.Node, above []level) {
	if !l.mayLackRules && n.FirstRule() == nil {
		l.warnAt(n.At, CodeIgnoredField, "these requests reach no rule here, so a wider pattern applies to them; to count nothing, add rate_limit: unlimited")
	}
	for _, route := range n.Requests {
		for _, ancestor := range above {
			if ancestor.hasOwnRoutes() && !l.anyRoute(ancestor.routes, route.Pattern.Overlaps) {
				l.errorAt(route.At, "no request can match %s and also the requests of the node at %s; a pattern is a whole path, and narrows those above it",
					suggest.Quote(route.Pattern.String()), ancestor.node.At)
			}
		}
		for _, key := range route.If {
			l.checkParam(route.At, key, append(slices.Clip(above), level{node: n, routes: []*descriptors.Route{route}}))
		}
	}
}

// anyRoute reports whether the pattern of one of the routes passes a test. Once maxRouteComparisons are used up,
// it takes that for granted.
func (l *loader) anyRoute(routes []*descriptors.Route, test func(*descriptors.Pattern) bool) bool {
	return slices.ContainsFunc(routes, func(route *descriptors.Route) bool {
		l.comparisonsLeft--
		return l.comparisonsLeft < 0 || test(&route.Pattern)
	})
}

// checkParam reports a key whose parameter is in none of the patterns that lead to it.
func (l *loader) checkParam(at descriptors.Position, key *descriptors.Key, way []level) {
	if key.From.Kind != descriptors.FromParam {
		return
	}
	hasParam := func(p *descriptors.Pattern) bool { return p.HasParam(key.From.Name) }
	if !slices.ContainsFunc(way, func(v level) bool { return l.anyRoute(v.routes, hasParam) }) {
		l.errorAt(at, "the key %s is from %s, but no pattern on the way here has {%s}", suggest.Quote(key.Name), key.From, key.From.Name)
	}
}

func (l *loader) checkSourcedNode(n *descriptors.Node, key *descriptors.Key, way []level) {
	l.checkParam(n.At, key, way)
	l.checkValueAsRead(n, key)
	if n.Value == descriptors.NoneValue && (key.Optional || key.Default != "" && key.Default != n.Value) {
		l.warnAt(n.At, CodeUnmatchableValue, "an absent value does not match as none, because the key %s is optional or has a default", suggest.Quote(n.Key))
	}
	if n.IsTopLevel() && n.Requests == nil && n.Exempt && key.From.Kind == descriptors.FromBody {
		l.warnAt(n.At, CodeReadsEveryBody, "to try this exemption, rls reads every body, and refuses uploads over 1 MiB; give the node requests")
	}
	if general := n.AnyValueSibling(); general != nil && !n.Exempt {
		l.warnOfNarrowerRoutes(n, general)
	}
}

// checkValueAsRead reports a node whose value is not in the form that the key's source gives it. The messages
// do not quote a value that may be a credential.
func (l *loader) checkValueAsRead(n *descriptors.Node, key *descriptors.Key) {
	if n.Regex != nil || isStandIn(n.Value) || n.Value == key.Default {
		return
	}
	const unreachable = "no request can reach this node, because "
	switch {
	case key.From.IsAuthorization():
		if read := descriptors.NormalizeAuthorization(n.Value); read != n.Value {
			scheme, _, _ := strings.Cut(read, " ")
			l.errorAt(n.At, unreachable+"its scheme is read as %s with one space after it; write that", suggest.Quote(scheme))
		}
	case key.Type.Kind == "":
		if read := readAs(key.From, n.Value); read != n.Value {
			l.errorAt(n.At, unreachable+"its %s is read as %s; write that", key.From.Kind, suggest.Quote(read))
		}
	case key.From.Kind == descriptors.FromParam && !n.IsAddress():
		if key.Type.Normalize(strings.ToLower(n.Value)) != key.Type.Normalize(n.Value) {
			l.errorAt(n.At, unreachable+"a param is read in lower case; write the value in lower case")
		}
	}
}

// readAs returns a value in the form that a source gives it.
func readAs(source descriptors.Source, value string) string {
	switch source.Kind {
	case descriptors.FromMethod:
		return strings.ToUpper(value)
	case descriptors.FromHost:
		return descriptors.NormalizeHost(value)
	case descriptors.FromParam:
		return strings.ToLower(value)
	default:
		return value
	}
}

// warnOfNarrowerRoutes reports requests that the node for any value limits, and a more specific sibling does not.
func (l *loader) warnOfNarrowerRoutes(n, general *descriptors.Node) {
	own := n.Routes()
	if own == nil || !general.IsRouted() || general.Exempt || l.comparisonsLeft < 0 {
		return
	}
	const message = "with this value, %s no limit: the request selects this node, and never the one at %s; widen this node's requests"
	wider := general.Routes()
	if wider == nil {
		l.warnAt(n.At, CodeShadowedRule, message, "a request that these patterns do not match has", general.At)
	}
	for _, route := range wider {
		if !l.anyRoute(own, func(p *descriptors.Pattern) bool { return p.Covers(&route.Pattern) }) {
			l.warnAt(n.At, CodeShadowedRule, message, suggest.Quote(route.Pattern.String())+" may have", general.At)
			return
		}
	}
}

// checkDefaults reports a key's default that matches none of its nodes, since requests without a value would
// then have no limit.
func (l *loader) checkDefaults(domain *descriptors.Domain) {
	matches := map[*descriptors.Key]bool{}
	values := map[*descriptors.Key][]string{}
	for n := range domain.Root.Below {
		if key := domain.Key(n.Key); key.Default != "" && !matches[key] {
			matches[key] = n.Parent.Child(descriptors.Entry{Key: key.Name, Value: key.Default}) != nil
			values[key] = append(values[key], n.Value)
		}
	}
	for key, matched := range matches {
		if !matched {
			l.errorAt(l.keyPositions[domainKey{domain: domain.Name, key: key.Name}], "no node of the key %s matches its default, %s%s",
				suggest.Quote(key.Name), suggest.Quote(key.Default), suggest.Hint(key.Default, values[key]))
		}
	}
}
