package clients

import (
	"iter"
	"slices"
	"strconv"
	"time"

	"rls/internal/descriptors"
)

// Lookup reads the records of one domain for one call. It is not safe for concurrent use. Its zero value has no
// records, and it can be used again, which saves its allocations.
type Lookup struct {
	domain *descriptors.Domain
	keys   domainTable
	clock  func() time.Time

	// A call asks about the same entry several times in a row, so the last answer is kept.
	last      descriptors.Entry
	lastFound []packed
}

// Open starts a call in a domain. The registry may be nil.
func (l *Lookup) Open(r *Registry, domain *descriptors.Domain) {
	if r == nil || domain == nil {
		return
	}
	l.domain = domain
	l.keys = r.table.domain(domain.Name)
	l.clock = r.opts.Clock
}

// Close drops the references to the call and the tree.
func (l *Lookup) Close() {
	clear(l.lastFound)
	*l = Lookup{lastFound: l.lastFound[:0]}
}

// IsEmpty reports whether the domain has no records.
func (l *Lookup) IsEmpty() bool { return l.keys == nil }

// recordKey returns the key under which the client of an entry has its record.
func recordKey(entryKey string) string {
	if entryKey == descriptors.AbsentAddressKey {
		return descriptors.AddressKey
	}
	return entryKey
}

// find returns the records that apply to an entry, the narrowest first. The result is valid until the next call.
func (l *Lookup) find(e descriptors.Entry) []packed {
	records := l.keys[recordKey(e.Key)]
	if records == nil {
		return nil
	}
	if e == l.last {
		return l.lastFound
	}
	clear(l.lastFound)
	found := l.lastFound[:0]
	text, addr, carrier := l.domain.KeyType(e.Key).ReadClient(e.Value)
	if addr.IsValid() {
		found = records.appendAt(found, addr)
	} else {
		found = records.appendOf(found, text)
	}
	if carrier.IsValid() {
		found = records.appendAt(found, carrier)
	}
	l.last = e
	l.lastFound = found
	return found
}

// inForce returns the part that the narrowest record of an entry has in force, or the empty state.
func (l *Lookup) inForce(e descriptors.Entry, kind Kind, name string) state {
	for _, record := range l.find(e) {
		if s := record.get(kind, name); s.inForce(l.clock) {
			return s
		}
	}
	return ""
}

// deepest returns the part of the last entry that has it in force, or the empty state.
func (l *Lookup) deepest(entries []descriptors.Entry, kind Kind, name string) state {
	for _, e := range slices.Backward(entries) {
		if e.Key == descriptors.AbsentAddressKey {
			continue // The rule is not one for addresses.
		}
		if s := l.inForce(e, kind, name); s != "" {
			return s
		}
	}
	return ""
}

// Attribute implements [descriptors.Attributes].
func (l *Lookup) Attribute(client descriptors.Entry, name string) string {
	if s := l.inForce(client, Attribute, name); s != "" {
		return s.value()
	}
	return ""
}

// Limit returns one of a rule's limits as it is for a descriptor: the same limit, or a copy with the number of an override.
func (l *Lookup) Limit(entries []descriptors.Entry, rule *descriptors.Node, limit *descriptors.Limit) *descriptors.Limit {
	if l.IsEmpty() || limit.Unlimited {
		return limit
	}
	for name := range overrideNames(rule, limit) {
		s := l.deepest(entries, Override, name)
		if s == "" {
			continue
		}
		if count, err := strconv.ParseUint(s.value(), 10, 64); err == nil && count <= descriptors.MaxCount {
			changed := *limit
			changed.Count = count
			if count == 0 {
				changed.Burst = 0 // A bucket that never refills must not start full.
			}
			return &changed
		}
	}
	return limit
}

// overrideNames yields the names by which an override can mean a limit: its own, and its rule's path if it is the
// rule's only limit that is not a shadow.
func overrideNames(rule *descriptors.Node, limit *descriptors.Limit) iter.Seq[string] {
	return func(yield func(string) bool) {
		if limit.Name != "" && !yield(limit.Name) {
			return
		}
		if isOnlyEnforcedLimit(rule, limit) {
			yield(rule.Path())
		}
	}
}

func isOnlyEnforcedLimit(rule *descriptors.Node, limit *descriptors.Limit) bool {
	for i := range rule.Limits {
		if other := &rule.Limits[i]; other != limit && !other.Shadow {
			return false
		}
	}
	return !limit.Shadow
}

// Anchor returns the instant from which a descriptor's fixed windows count. It is zero if there is none.
func (l *Lookup) Anchor(entries []descriptors.Entry) time.Time {
	s := l.deepest(entries, Anchor, "")
	if s == "" {
		return time.Time{}
	}
	anchor, _ := time.Parse(time.RFC3339, s.value()) // A damaged anchor is none.
	return anchor
}

// Standing is what the bans and exemptions of some entries come to.
type Standing struct {
	Exempt, Banned bool
	// BanEnds is when the last of the bans ends. It is zero if one has no end.
	BanEnds time.Time
}

// AddStanding adds the bans and exemptions of an entry.
func (l *Lookup) AddStanding(standing *Standing, e descriptors.Entry) {
	if records := l.keys[recordKey(e.Key)]; records == nil || !records.hasStandings() {
		return
	}
	for _, record := range l.find(e) {
		for id, s := range record.parts() {
			kind, _ := id.split()
			if (kind == Exempt || kind.IsBan()) && s.inForce(l.clock) {
				standing.add(kind, s.endedAt())
			}
		}
	}
}

func (k *keyTable) hasStandings() bool { return k.bans.exist() || k.exemptions.Load() > 0 }

func (s *Standing) add(kind Kind, ends time.Time) {
	if kind == Exempt {
		s.Exempt = true
		return
	}
	if !s.Banned || ends.IsZero() || !s.BanEnds.IsZero() && ends.After(s.BanEnds) {
		s.BanEnds = ends
	}
	s.Banned = true
}

// KeysWithStandings yields the keys from a request's sources of which some value is banned or exempt, and whether
// one is banned.
func (l *Lookup) KeysWithStandings() iter.Seq2[*descriptors.Key, bool] {
	return func(yield func(*descriptors.Key, bool) bool) {
		for name, records := range l.keys {
			key := l.domain.Key(name)
			if key.IsSupplied() && records.hasStandings() && !yield(key, records.bans.anyInForce(l.clock)) {
				return
			}
		}
	}
}

// Records returns the records that apply to an entry and have a part in force, the narrowest first.
func (l *Lookup) Records(e descriptors.Entry) (records []Record) {
	for _, found := range l.find(e) {
		if record := found.record(l.domain.Name, recordKey(e.Key), l.clock); len(record.Parts) > 0 {
			records = append(records, record)
		}
	}
	return records
}
