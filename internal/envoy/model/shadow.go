package model

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// pathKind is a way to match a path.
type pathKind int

const (
	exactPath pathKind = iota
	// segmentPrefix matches a path, and the paths that continue it with a slash.
	segmentPrefix
	textPrefix
	// opaquePath is a regular expression or an extension.
	opaquePath
)

// pathMatch is the part of a route's match that is about the path.
type pathMatch struct {
	kind pathKind
	// text is in lower case if ignoreCase is set.
	text       string
	ignoreCase bool
}

// matchKey identifies a whole match.
type matchKey struct {
	pathMatch
	conditions string
}

// matchIndex holds the routes of a virtual host, and finds one that takes every request of a later route.
//
// It never reports a route that can be reached. It does miss a route that only several earlier ones cover together, or
// that a different regular expression or header matcher covers. To stay linear in the number of routes, it does not
// compare them in pairs: it lists the matches that would cover a route, and looks each one up.
type matchIndex struct {
	runtime runtime
	routes  map[matchKey]*routev3.Route
	// paths holds the path of every key in routes.
	paths map[pathMatch]bool
}

func newMatchIndex(r runtime) *matchIndex {
	return &matchIndex{runtime: r, routes: map[matchKey]*routev3.Route{}, paths: map[pathMatch]bool{}}
}

// fraction returns the share of the matching requests that a route takes.
func (x *matchIndex) fraction(match *routev3.RouteMatch) float64 {
	if match.GetRuntimeFraction() == nil {
		return 1
	}
	return x.runtime.fraction("runtime_fraction", match.GetRuntimeFraction()).Fraction
}

func (x *matchIndex) add(route *routev3.Route) {
	match := route.GetMatch()
	if match == nil || x.fraction(match) < 1 {
		return
	}
	key := matchKey{pathOf(match), strings.Join(conditionsOf(match), "")}
	if x.routes[key] == nil {
		x.routes[key] = route
		x.paths[key.pathMatch] = true
	}
}

// covering returns a route that matches every request that match does, or nil.
func (x *matchIndex) covering(match *routev3.RouteMatch) *routev3.Route {
	if match == nil || match.GetConnectMatcher() != nil {
		return nil
	}
	var conditionSets []string
	for _, path := range coveringPaths(match) {
		if !x.paths[path] {
			continue
		}
		if conditionSets == nil {
			conditionSets = subsets(conditionsOf(match))
		}
		for _, conditions := range conditionSets {
			if route := x.routes[matchKey{path, conditions}]; route != nil {
				return route
			}
		}
	}
	return nil
}

func pathOf(match *routev3.RouteMatch) pathMatch {
	var path pathMatch
	switch specifier := match.GetPathSpecifier().(type) {
	case *routev3.RouteMatch_Path:
		path = pathMatch{kind: exactPath, text: specifier.Path}
	case *routev3.RouteMatch_PathSeparatedPrefix:
		path = pathMatch{kind: segmentPrefix, text: specifier.PathSeparatedPrefix}
	case *routev3.RouteMatch_Prefix:
		path = pathMatch{kind: textPrefix, text: specifier.Prefix}
	case *routev3.RouteMatch_SafeRegex:
		return pathOfRegex(specifier.SafeRegex.GetRegex())
	default:
		return pathMatch{kind: opaquePath, text: fingerprint(&routev3.RouteMatch{PathSpecifier: specifier})}
	}
	if sensitive := match.GetCaseSensitive(); sensitive != nil && !sensitive.GetValue() {
		path.text = strings.ToLower(path.text)
		path.ignoreCase = true
	}
	return path
}

// pathOfRegex recognizes the expressions that are only a literal text, with or without .* after it.
func pathOfRegex(expression string) pathMatch {
	literal, open := strings.CutSuffix(expression, ".*")
	switch {
	case regexp.QuoteMeta(literal) != literal:
		return pathMatch{kind: opaquePath, text: expression}
	case open:
		return pathMatch{kind: textPrefix, text: literal}
	}
	return pathMatch{kind: exactPath, text: literal}
}

// coveringPaths lists the path matches that accept every path that match accepts.
func coveringPaths(match *routev3.RouteMatch) []pathMatch {
	own := pathOf(match)
	var paths []pathMatch
	if own.kind == opaquePath {
		paths = append(paths, own)
		own = pathMatch{kind: textPrefix, text: requiredPrefix(match.GetSafeRegex().GetRegex())}
	}
	lower := strings.ToLower(own.text)
	add := func(kind pathKind, length int) {
		if length > len(lower) {
			return
		}
		paths = append(paths, pathMatch{kind: kind, text: lower[:length], ignoreCase: true})
		text := own.text[:length]
		if !own.ignoreCase || text == strings.ToUpper(text) {
			paths = append(paths, pathMatch{kind: kind, text: text})
		}
	}
	for length := range len(own.text) + 1 {
		add(textPrefix, length)
		if length < len(own.text) && own.text[length] == '/' {
			add(segmentPrefix, length)
		}
	}
	if own.kind != textPrefix {
		add(segmentPrefix, len(own.text))
	}
	if own.kind == exactPath {
		add(exactPath, len(own.text))
	}
	if own.text == "" {
		// Every path starts with a slash.
		paths = append(paths, pathMatch{kind: textPrefix, text: "/"}, pathMatch{kind: textPrefix, text: "/", ignoreCase: true})
	}
	return paths
}

// requiredPrefix returns a text that every match of a regular expression starts with.
func requiredPrefix(expression string) string {
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return ""
	}
	prefix, _ := compiled.LiteralPrefix()
	return prefix
}

// conditionsOf returns a sorted fingerprint of each thing that a match asks for besides the path.
func conditionsOf(match *routev3.RouteMatch) []string {
	var conditions []string
	add := func(field protoreflect.FieldDescriptor, condition proto.Message) {
		conditions = append(conditions, string(field.Name())+strconv.Quote(fingerprint(condition)))
	}
	match.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.ContainingOneof() != nil || field.Name() == "case_sensitive" || field.Name() == "runtime_fraction":
			// The oneof is the path.
		case field.IsList():
			for i := range value.List().Len() {
				add(field, value.List().Get(i).Message().Interface())
			}
		default:
			add(field, value.Message().Interface())
		}
		return true
	})
	slices.Sort(conditions)
	return slices.Compact(conditions)
}

// subsets returns each subset of the conditions, joined in order. If there are many conditions, it returns only the
// empty and the full set.
func subsets(conditions []string) []string {
	const maxConditions = 6
	if len(conditions) > maxConditions {
		return []string{"", strings.Join(conditions, "")}
	}
	sets := []string{""}
	for _, condition := range conditions {
		for _, set := range sets {
			sets = append(sets, set+condition)
		}
	}
	return sets
}
