package descriptors

import (
	"net/http"
	"slices"
)

// requestLine is a request as patterns see it, in one reading of its path.
type requestLine struct {
	method, host string
	segments     []string
}

// patternIndex finds the values whose patterns match a request. It is a trie of path segments, so a search
// costs about the same however many patterns there are. The zero value is empty and ready to use.
type patternIndex[T any] struct {
	literals map[string]*patternIndex[T]
	param    *patternIndex[T]
	// exact holds the patterns that end at this node, and below those that have a final /* here.
	exact, below hostTable[T]
}

// hostTable holds the patterns that have the same path.
type hostTable[T any] struct {
	byHost  map[string]methodTable[T]
	anyHost methodTable[T]
}

// methodTable holds the patterns that have the same path and host. Few methods exist, so it is a list.
type methodTable[T any] []methodGroup[T]

type methodGroup[T any] struct {
	method string
	values []T
}

func (x *patternIndex[T]) add(p *Pattern, value T) {
	node := x
	for _, segment := range p.Segments {
		node = node.childFor(segment)
	}
	table := &node.exact
	if p.Below {
		table = &node.below
	}
	if p.Host == "" {
		table.anyHost = table.anyHost.with(p.Method, value)
		return
	}
	if table.byHost == nil {
		table.byHost = map[string]methodTable[T]{}
	}
	table.byHost[p.Host] = table.byHost[p.Host].with(p.Method, value)
}

// childFor returns the node that a segment leads to, and creates it if necessary.
func (x *patternIndex[T]) childFor(segment Segment) *patternIndex[T] {
	if segment.Param != "" {
		if x.param == nil {
			x.param = new(patternIndex[T])
		}
		return x.param
	}
	if x.literals == nil {
		x.literals = map[string]*patternIndex[T]{}
	}
	if x.literals[segment.Literal] == nil {
		x.literals[segment.Literal] = new(patternIndex[T])
	}
	return x.literals[segment.Literal]
}

func (t methodTable[T]) with(method string, value T) methodTable[T] {
	i := slices.IndexFunc(t, func(group methodGroup[T]) bool { return group.method == method })
	if i < 0 {
		return append(t, methodGroup[T]{method: method, values: []T{value}})
	}
	t[i].values = append(t[i].values, value)
	return t
}

// appendMatches appends the values whose patterns match, the most specific first. Segment by segment, a literal
// comes before {name}, and that before *. Then a host comes before none, and then a method before none.
func (x *patternIndex[T]) appendMatches(matches []T, line *requestLine) []T {
	return x.appendFrom(matches, line, line.segments)
}

func (x *patternIndex[T]) appendFrom(matches []T, line *requestLine, rest []string) []T {
	if len(rest) == 0 {
		matches = x.exact.appendMatches(matches, line)
	} else {
		if child := x.literals[rest[0]]; child != nil {
			matches = child.appendFrom(matches, line, rest[1:])
		}
		if x.param != nil {
			matches = x.param.appendFrom(matches, line, rest[1:])
		}
	}
	return x.below.appendMatches(matches, line)
}

func (t *hostTable[T]) appendMatches(matches []T, line *requestLine) []T {
	matches = t.byHost[line.host].appendMatches(matches, line.method)
	return t.anyHost.appendMatches(matches, line.method)
}

func (t methodTable[T]) appendMatches(matches []T, method string) []T {
	if len(t) == 0 {
		return matches
	}
	if method != "" {
		matches = append(matches, t.valuesOf(method)...)
	}
	if method == http.MethodHead {
		matches = append(matches, t.valuesOf(http.MethodGet)...)
	}
	return append(matches, t.valuesOf("")...)
}

func (t methodTable[T]) valuesOf(method string) []T {
	for i := range t {
		if t[i].method == method {
			return t[i].values
		}
	}
	return nil
}
