package descriptors

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"rls/internal/payload"
)

// walk follows one request down the routed nodes of a tree, in one reading of its path at a time.
type walk struct {
	out         *Derivation
	request     *Request
	path, query string
	isAmbiguous bool
	line        requestLine
	reading     readingSet

	// These are stacks, to which each level of the tree adds its part.
	entries  []Entry
	patterns []*Pattern
	matches  []*candidate
	attempts []attempt
}

// attempt records a child that the request has entered.
type attempt struct {
	branch *branch
	node   *Node
	// won is set if that led to an enforced rule, so that the child's siblings with the same key are not tried.
	won bool
}

// scope is what a node takes from the nodes above it.
type scope struct {
	route     *Route
	keepsHits bool
	// countsByAddress is set below an absent value that is part of the counter.
	countsByAddress bool
	// liftsNothing is set below an absent value that selected a node meant for clients that have one. Such a
	// node's limits apply, but leaving a value out must not earn an exemption or a replacement.
	liftsNothing bool
}

func (w *walk) emptied() walk {
	return walk{
		line:    requestLine{segments: emptied(w.line.segments)},
		entries: emptied(w.entries), patterns: emptied(w.patterns), matches: emptied(w.matches), attempts: emptied(w.attempts),
	}
}

// enterChildren enters the children of n that the request selects, at most one enforced child for each key. It
// reports whether the request reached an enforced rule.
func (w *walk) enterChildren(n *Node, s scope) (applies bool) {
	firstMatch := len(w.matches)
	firstAttempt := len(w.attempts)
	hasWon := func(b *branch) bool {
		return slices.ContainsFunc(w.attempts[firstAttempt:], func(a attempt) bool { return a.won && a.branch == b })
	}

	w.matches = n.routing.index.appendMatches(w.matches, &w.line)
	for _, c := range w.matches[firstMatch:] {
		if !hasWon(c.branch) {
			w.out.matchedPattern = cmp.Or(w.out.matchedPattern, c.pattern)
			w.patterns = append(w.patterns, c.pattern)
			w.tryCandidate(n, c, s, firstAttempt)
			w.patterns = w.patterns[:len(w.patterns)-1]
		}
	}
	for _, b := range n.routing.unconditional {
		if hasWon(b) {
			continue
		}
		if choice := w.choose(n, b, s, b.routing.followersEnforce); choice.node != nil && choice.node.routing.followsParent {
			w.enter(b, choice)
		}
	}

	applies = slices.ContainsFunc(w.attempts[firstAttempt:], func(a attempt) bool { return a.won })
	w.matches = w.matches[:firstMatch]
	w.attempts = w.attempts[:firstAttempt]
	return applies
}

// choice is a child that a request has selected, with the value for its entry.
type choice struct {
	node  *Node
	value string
	scope scope
}

// tryCandidate enters the candidate's child, unless an attempt from firstAttempt on has already done so.
func (w *walk) tryCandidate(parent *Node, c *candidate, s scope, firstAttempt int) {
	first := c.entrances[0].node
	selected := choice{node: first, value: first.Value, scope: s}
	if c.branch.key.HasSource() {
		selected = w.choose(parent, c.branch, s, c.enforces)
	}
	if slices.ContainsFunc(w.attempts[firstAttempt:], func(a attempt) bool { return a.node == selected.node }) {
		return
	}
	for _, route := range c.routesOf(selected.node) {
		if w.meetsCondition(parent, route) {
			selected.scope.route = route
			selected.scope.keepsHits = s.keepsHits || route.KeepsHits
			w.enter(c.branch, selected)
			return
		}
	}
}

func (w *walk) meetsCondition(parent *Node, route *Route) bool {
	for _, key := range route.If {
		switch w.valueOf(key).State {
		case Present, Unreadable:
			return true
		case Unavailable:
			w.skip(parent, key, SkippedUnavailable)
		default:
			w.skip(parent, key, SkippedCondition)
		}
	}
	return len(route.If) == 0
}

// choose returns the child of parent that the request's value for the branch's key selects. Its node is nil if
// there is none, or if requests cannot reach it. enforces says whether a child that is open to this request
// has a limit that could deny it. Only then is an unreadable value refused.
func (w *walk) choose(parent *Node, b *branch, s scope, enforces bool) choice {
	key := b.key
	if w.line.method == http.MethodOptions && key.From.isCredential() {
		w.skip(parent, key, SkippedPreflight)
		return choice{}
	}
	value := w.valueOf(key)
	switch {
	case value.State == Present:
	case value.State == Unavailable:
		w.skip(parent, key, SkippedUnavailable)
		return choice{}
	case value.State == Unreadable:
		if b.named(UnreadableValue) == nil {
			if enforces {
				w.refuse(b)
			}
			return choice{}
		}
		value.Text = UnreadableValue
	case key.Default != "":
		value.Text = key.Default
	case key.Optional:
		w.skip(parent, key, SkippedOptional)
		return choice{}
	default:
		value.Text = NoneValue
		s.countsByAddress = s.countsByAddress || !key.Uncounted && !key.IsAttribute()
		s.liftsNothing = s.liftsNothing || b.named(NoneValue) == nil
	}

	child := b.anyValue
	if b.size > 1 || child == nil {
		child = parent.Child(Entry{Key: key.Name, Value: value.Text})
	}
	if child == nil || child.routing == nil {
		return choice{}
	}
	return choice{node: child, value: value.Text, scope: s}
}

// refuse denies the request for an unreadable value.
func (w *walk) refuse(b *branch) {
	w.out.Refusal = Refusal{Reason: RefusedUnreadable, Key: b.key}
	w.attempts = append(w.attempts, attempt{branch: b, won: true})
}

func (w *walk) skip(under *Node, key *Key, reason SkipReason) {
	skip := Skip{Under: under, Key: key, Reason: reason}
	if !slices.Contains(w.out.Skipped, skip) {
		w.out.Skipped = append(w.out.Skipped, skip)
	}
}

// enter makes the descriptor of a node if it is a rule, goes on to its children, and records the attempt.
func (w *walk) enter(b *branch, c choice) {
	n := c.node
	w.entries = append(w.entries, Entry{Key: n.Key, Value: c.value})
	won := false
	if n.IsRule() && (!c.scope.liftsNothing || !n.admitsAll()) {
		w.addDescriptor(n, c.scope)
		won = n.routing.isEnforcedRule
	}
	if len(n.Children) > 0 && w.enterChildren(n, c.scope) {
		won = true
	}
	w.entries = w.entries[:len(w.entries)-1]
	w.attempts = append(w.attempts, attempt{branch: b, node: n, won: won})
}

func (w *walk) addDescriptor(rule *Node, s scope) {
	x := w.out
	start := len(x.entries)
	x.entries = append(x.entries, w.entries...)
	if s.countsByAddress && !rule.Exempt {
		x.entries = append(x.entries, Entry{Key: AbsentAddressKey, Value: w.request.Address})
	}
	x.Descriptors = append(x.Descriptors, Derived{
		Entries: slices.Clip(x.entries[start:]), Rule: rule, Route: s.route,
		KeepsHits: s.keepsHits, ReplacesNothing: s.liftsNothing, readings: w.reading,
	})
}

// valueOf returns the request's value for a key, in the form that a descriptor carries. Its state is never NotRead.
func (w *walk) valueOf(key *Key) Value {
	value := w.lookUp(key)
	switch {
	case key.Type.Kind == Secret && isTaggedHash(value.Text):
		// Whoever has seen the hash of a secret must not be able to pass for its owner.
		value.Text = taggedHash(value.Text)
	case key.Type.Kind == Phone && isTaggedHash(value.Text):
		// An application reads only the digits, so other letters between them must not give a new counter.
		value.Text = phoneDigits(value.Text)
	}
	return value
}

func (w *walk) lookUp(key *Key) Value {
	switch source := key.From; source.Kind {
	case FromAddress:
		return TextValue(key.Type.AsSent(w.request.Address))
	case FromMethod:
		return TextValue(w.line.method)
	case FromHost:
		return TextValue(w.line.host)
	case FromPath:
		if w.isAmbiguous || !strings.HasPrefix(w.path, "/") || strings.Contains(w.path, "%") {
			return TextValue(pathValue(w.line.segments))
		}
		return TextValue(w.path)
	case FromParam:
		return w.param(source.Name)
	case FromQuery:
		return PayloadValue(payload.ReadQuery(w.query, key.Type.Field(source.Name)))
	case FromRecord:
		return attributeAbove(w.out.Attributes, w.entries, key.Name)
	case FromBody:
		return w.bodyField(source)
	default:
		value := w.request.Details.Lookup(source)
		if source.IsAuthorization() {
			value.Text = NormalizeAuthorization(value.Text)
		}
		return value
	}
}

// param returns the segment that the nearest pattern with {name} has matched.
func (w *walk) param(name string) Value {
	for _, pattern := range slices.Backward(w.patterns) {
		if i := pattern.paramIndex(name); i >= 0 {
			return TextValue(w.line.segments[i])
		}
	}
	return Value{}
}

func (w *walk) bodyField(source Source) Value {
	if !HasReadableBody(w.line.method) {
		return Value{}
	}
	value := w.request.Details.Lookup(source)
	if value.State != NotRead {
		return value
	}
	// The body reader takes it that the proxy sends every header and claim. If a rule was skipped for want of one,
	// the request has come to a pattern that the reader could not expect, which is no fault of the client's.
	if slices.ContainsFunc(w.out.Skipped, func(skip Skip) bool { return skip.Reason == SkippedUnavailable }) {
		return Value{State: Unavailable}
	}
	return Value{State: Unreadable}
}
