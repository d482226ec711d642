package descriptors

import (
	"slices"
	"strings"
)

// Derivation is what a domain's routes make of a request. It can be used again, which saves its allocations.
type Derivation struct {
	// Attributes is set by the caller. If it is nil, no client has a record.
	Attributes Attributes

	// Descriptors has an item for each rule that the request reaches.
	Descriptors []Derived
	// Refusal is the zero value unless the request must be denied whatever its counters say.
	Refusal Refusal
	// Skipped lists the places where rules were left out for want of a value.
	Skipped []Skip

	// matchedPattern is the first pattern that the request matched, or nil.
	matchedPattern *Pattern
	entries        []Entry // the backing array for the entries of all descriptors
	walk           walk
}

// Derived is a descriptor that was made from a request.
type Derived struct {
	Entries []Entry
	Rule    *Node
	// Route is the nearest route on the way to the rule. It is nil for an exemption that is tried for every request.
	Route *Route
	// KeepsHits switches the rule's release_on off, and ReplacesNothing its replaces.
	KeepsHits, ReplacesNothing bool

	// readings has a bit for each reading of the path that gave the descriptor.
	readings readingSet
}

// readingSet has a bit for each value of the type reading.
type readingSet uint64

// RefusalReason says why a request is denied without being counted.
type RefusalReason string

// The reasons. They appear in denied_by and in metrics.
const (
	RefusedDotSegment    RefusalReason = "dot_segment"
	RefusedAmbiguousPath RefusalReason = "ambiguous_path"
	RefusedUnreadable    RefusalReason = "unreadable"
)

// Refusal is the denial of a request that an application might read otherwise than rls does.
type Refusal struct {
	Reason RefusalReason
	// Key is the key whose value is unreadable.
	Key *Key
}

// AppliesTo reports whether there is a refusal that stands. An exempt request is admitted with an unreadable value,
// because no limit applies to it anyway. A path that is refused is refused to all.
func (r Refusal) AppliesTo(isExempt bool) bool { return r.Reason != "" && (r.Key == nil || !isExempt) }

// Name names the refusal in denied_by.
func (r Refusal) Name() string {
	if r.Key != nil {
		return r.Key.Name + "=" + UnreadableValue
	}
	return string(r.Reason)
}

// Message tells the client what is wrong with its request.
func (r Refusal) Message() string {
	switch r.Reason {
	case RefusedDotSegment:
		return "the path has a dot segment"
	case RefusedAmbiguousPath:
		return "the path can be read in too many ways"
	default:
		return r.Key.From.String() + " is given twice, or cannot be read with certainty"
	}
}

// SkipReason says why the rules that need a key were left out.
type SkipReason string

// The reasons.
const (
	SkippedUnavailable SkipReason = "unavailable"
	SkippedOptional    SkipReason = "optional"
	SkippedPreflight   SkipReason = "preflight"
	SkippedCondition   SkipReason = "condition"
)

// Skip says that the rules which need a key, among the children of one node, were left out.
type Skip struct {
	Under  *Node
	Key    *Key
	Reason SkipReason
}

// Reset empties the derivation, and drops its references to the request and the tree.
func (x *Derivation) Reset() {
	x.Next()
	x.entries = emptied(x.entries)
}

// Next is like Reset, but the entries of the descriptors so far stay valid.
func (x *Derivation) Next() {
	*x = Derivation{Descriptors: emptied(x.Descriptors), Skipped: emptied(x.Skipped), entries: x.entries, walk: x.walk.emptied()}
}

// emptied returns a slice with no items that refers to nothing. It reuses the memory of s unless that is large,
// so that one huge request does not slow all later ones.
func emptied[T any](s []T) []T {
	const maxReused = 64
	if cap(s) > maxReused {
		return nil
	}
	clear(s[:cap(s)])
	return s[:0]
}

// HasRoutes reports whether any node of the domain has requests.
func (d *Domain) HasRoutes() bool { return d.Root.routing != nil }

// Derive works out the descriptors of a request, and leaves them in x, which must be empty. Matching them gives
// the same rules and counters as if the caller had sent them.
func (d *Domain) Derive(request *Request, x *Derivation) {
	w := &x.walk
	w.out = x
	w.request = request
	w.path, w.query, _ = strings.Cut(request.Target, "?")
	w.line.method = strings.ToUpper(request.Method)
	w.line.host = NormalizeHost(request.Host)
	if !d.HasRoutes() {
		return
	}

	ambiguities := ambiguitiesOf(w.path)
	if ambiguities.isTooAmbiguous() {
		x.Refusal = Refusal{Reason: RefusedAmbiguousPath}
		return
	}
	w.isAmbiguous = ambiguities != 0
	var allReadings readingSet
	for r := range ambiguities.combinations() {
		w.line.segments = r.appendSegments(w.line.segments[:0], w.path)
		if slices.ContainsFunc(w.line.segments, isDotSegment) {
			x.Descriptors = x.Descriptors[:0]
			x.Refusal = Refusal{Reason: RefusedDotSegment}
			return
		}
		w.reading = 1 << r
		allReadings |= w.reading
		w.enterChildren(d.Root, scope{})
	}
	if w.isAmbiguous {
		x.mergeReadings(allReadings)
	}
}

// mergeReadings combines the descriptors of several readings of a path. The limits of all of them apply. An
// exemption, a replacement or a release applies only if every reading gives it.
func (x *Derivation) mergeReadings(all readingSet) {
	var exemptIn readingSet
	reachedIn := map[*Node]readingSet{}
	keepsHits := map[*Node]bool{}
	for _, d := range x.Descriptors {
		reachedIn[d.Rule] |= d.readings
		keepsHits[d.Rule] = keepsHits[d.Rule] || d.KeepsHits
		if d.Rule.Exempt {
			exemptIn |= d.readings
		}
	}

	merged := x.Descriptors[:0]
	for _, d := range x.Descriptors {
		isSame := func(other Derived) bool { return other.Rule == d.Rule && slices.Equal(other.Entries, d.Entries) }
		if d.Rule.Exempt && exemptIn != all || slices.ContainsFunc(merged, isSame) {
			continue
		}
		disputed := reachedIn[d.Rule] != all
		d.KeepsHits = keepsHits[d.Rule] || disputed
		d.ReplacesNothing = d.ReplacesNothing || disputed
		merged = append(merged, d)
	}
	x.Descriptors = merged
}

// Supplied returns the value that the request has for a key, whether or not a rule uses it. It must follow Derive.
func (x *Derivation) Supplied(key *Key) Value {
	if key.From.Kind == FromBody {
		// A field that no rule needs on this route has not been read.
		value := x.walk.request.Details.Lookup(key.From)
		if value.State != Present {
			return Value{}
		}
	}
	return x.walk.valueOf(key)
}

// IsExempt reports whether one of the descriptors reaches an exempt node.
func (x *Derivation) IsExempt() bool {
	return slices.ContainsFunc(x.Descriptors, func(d Derived) bool { return d.Rule.Exempt })
}
