package embedded

import (
	"hash/maphash"
	"maps"
	"strings"
	"time"
)

// tableParts splits the table, so that a sweep holds the lock for only a short time.
const tableParts = 256

// table holds the keys. It is not safe for concurrent use.
type table struct {
	seed  maphash.Seed
	parts [tableParts]map[string]entry
	size  int
}

type entry struct {
	value  string
	expiry int64 // Unix milliseconds
}

func newTable() *table {
	t := &table{seed: maphash.MakeSeed()}
	for i := range t.parts {
		t.parts[i] = map[string]entry{}
	}
	return t
}

func (t *table) partOf(key string) map[string]entry {
	return t.parts[maphash.String(t.seed, key)%tableParts]
}

// get also returns a value that has expired and not yet been swept. The script reads the expiry from the value itself.
func (t *table) get(key string) (value string, found bool) {
	e, found := t.partOf(key)[key]
	return e.value, found
}

func (t *table) set(key, value string, expiry time.Time) {
	part := t.partOf(key)
	if _, found := part[key]; !found {
		t.size++
	}
	// The key is a piece of its batch's names, and would keep them all in memory.
	part[strings.Clone(key)] = entry{value: value, expiry: expiry.UnixMilli()}
}

func (t *table) delete(key string) {
	part := t.partOf(key)
	if _, found := part[key]; found {
		delete(part, key)
		t.size--
	}
}

// sweep drops the expired keys of one part. A map never shrinks, so one that has lost many is copied.
func (t *table) sweep(index int, now time.Time) {
	part := t.parts[index]
	before := len(part)
	maps.DeleteFunc(part, func(_ string, e entry) bool { return e.expiry < now.UnixMilli() })
	t.size -= before - len(part)
	if len(part) < before*3/4 {
		t.parts[index] = make(map[string]entry, len(part))
		maps.Copy(t.parts[index], part)
	}
}
