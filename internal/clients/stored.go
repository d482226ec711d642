package clients

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file has the stored form, format 1, which README.md describes. Memory holds parts in the same form.

const (
	separator = "\t"
	// revisionLength is the number of digits in a revision, so that revisions compare as text.
	revisionLength = 16
)

// item is one field of the hash in Redis, with its value.
type item struct{ field, value string }

// partID names a part within its record: its kind, and for some kinds a colon and a name.
type partID string

func idOf(kind Kind, name string) partID {
	if kind.HasName() {
		return partID(string(kind) + ":" + name)
	}
	return partID(kind)
}

func (id partID) split() (Kind, string) {
	kind, name, _ := strings.Cut(string(id), ":")
	return Kind(kind), name
}

func (id partID) is(kind Kind, name string) bool {
	ownKind, ownName := id.split()
	return ownKind == kind && ownName == name
}

func fieldOf(client Client, id partID) string {
	return client.Domain + separator + client.Key + separator + client.Value + separator + string(id)
}

func parseField(field string) (client Client, id partID, ok bool) {
	words := strings.Split(field, separator)
	if len(words) != 4 || strings.Contains(field, "\n") {
		return Client{}, "", false
	}
	return Client{Domain: words[0], Key: words[1], Value: words[2]}, partID(words[3]), true
}

// item returns the change without its revision, which the script puts in front of the value.
func (c *Change) item() item {
	it := item{field: fieldOf(c.Client, idOf(c.Part.Kind, c.Part.Name))}
	if c.Remove {
		return it
	}
	expires := ""
	if !c.Part.Expires.IsZero() {
		expires = strconv.FormatInt(c.Part.Expires.UnixMilli(), 10)
	}
	it.value = separator + expires + separator + c.Part.Value + separator + c.Part.Note
	return it
}

// state is the stored value of a part: its revision alone for a tombstone, and otherwise followed by its expiry,
// its value and its note. The empty state is that of a part which does not exist.
type state string

func (s state) isValid() bool {
	if len(s) < revisionLength || strings.Trim(s.revision(), "0123456789") != "" || strings.Contains(string(s), "\n") {
		return false
	}
	if s.isTombstone() {
		return true
	}
	words := strings.Split(string(s[revisionLength:]), separator)
	return len(words) >= 4 && words[0] == "" && strings.Trim(words[1], "0123456789") == ""
}

func (s state) revision() string  { return string(s[:min(len(s), revisionLength)]) }
func (s state) isTombstone() bool { return len(s) == revisionLength }
func (s state) isSet() bool       { return len(s) > revisionLength }

// word returns the expiry, the value or the note of a part that is set, for the indexes 0, 1 and 2.
func (s state) word(index int) string {
	rest := string(s[revisionLength+1:])
	for range index {
		_, rest, _ = strings.Cut(rest, separator)
	}
	word, _, _ := strings.Cut(rest, separator)
	return word
}

func (s state) value() string { return s.word(1) }

// expiry returns the Unix milliseconds at which a part that is set ends, or 0 if it does not.
func (s state) expiry() int64 {
	text := s.word(0)
	if text == "" {
		return 0
	}
	millis, _ := strconv.ParseInt(text, 10, 64) // isValid has checked the digits.
	return millis
}

func (s state) inForce(now func() time.Time) bool {
	if !s.isSet() {
		return false
	}
	expiry := s.expiry()
	return expiry == 0 || expiry > now().UnixMilli()
}

// endedAt returns when a part was removed or expires. It is zero for one that stays.
func (s state) endedAt() time.Time {
	if s.isTombstone() {
		micros, _ := strconv.ParseInt(s.revision(), 10, 64) // isValid has checked the digits.
		return time.UnixMicro(micros).UTC()
	}
	if expiry := s.expiry(); expiry != 0 {
		return time.UnixMilli(expiry).UTC()
	}
	return time.Time{}
}

func (s state) part(id partID) Part {
	kind, name := id.split()
	return Part{Kind: kind, Name: name, Value: s.value(), Expires: s.endedAt(), Note: s.word(2)}
}

// packed is a record in memory: the client's value on the first line, and then a line with each part's id and state.
type packed string

func (p packed) clientValue() string {
	value, _, _ := strings.Cut(string(p), "\n")
	return value
}

func (p packed) parts() iter.Seq2[partID, state] {
	return func(yield func(partID, state) bool) {
		_, rest, _ := strings.Cut(string(p), "\n")
		for rest != "" {
			var line string
			line, rest, _ = strings.Cut(rest, "\n")
			id, value, _ := strings.Cut(line, separator)
			if !yield(partID(id), state(value)) {
				return
			}
		}
	}
}

func (p packed) get(kind Kind, name string) state {
	for id, s := range p.parts() {
		if id.is(kind, name) {
			return s
		}
	}
	return ""
}

// with returns the record with one part changed, or left out if its state is empty. A record with no parts is empty.
func (p packed) with(clientValue string, id partID, s state) packed {
	lines := []string{clientValue}
	for otherID, other := range p.parts() {
		if otherID != id {
			lines = append(lines, string(otherID)+separator+string(other))
		}
	}
	if s != "" {
		lines = append(lines, string(id)+separator+string(s))
	}
	if len(lines) == 1 {
		return ""
	}
	return packed(strings.Join(lines, "\n"))
}

// record returns the parts that are in force, sorted.
func (p packed) record(domain, key string, now func() time.Time) Record {
	record := Record{Client: Client{Domain: domain, Key: key, Value: p.clientValue()}, Parts: []Part{}}
	for id, s := range p.parts() {
		if s.inForce(now) {
			record.Parts = append(record.Parts, s.part(id))
		}
	}
	slices.SortFunc(record.Parts, func(a, b Part) int {
		return cmp.Or(cmp.Compare(slices.Index(Kinds, a.Kind), slices.Index(Kinds, b.Kind)), cmp.Compare(a.Name, b.Name))
	})
	return record
}
