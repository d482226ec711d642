package clients

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math/bits"
	"strings"
	"sync"
)

var hashSeed = maphash.MakeSeed()

// lengthSize is the size of the length that stands before each record in a buffer.
const lengthSize = 4

// shard holds some of the records of one key, in a hash table with linear probing.
//
// It is not a Go map for two reasons. It has no pointers, so the garbage collector does not visit a million records
// in each cycle. And a lookup touches only two places in memory, neither of which is likely to be in the cache.
type shard struct {
	mu sync.RWMutex
	// slots has a length that is a power of two, and at least a quarter of them are free.
	slots []slot
	used  int
	// buffer is only appended to, so a record that has been returned never changes. A deleted record stays in it
	// with no parts, and keeps its slot, until the next rebuild.
	buffer *strings.Builder
	// text is the content of buffer.
	text string
	// garbage is the bytes of buffer that the next rebuild will drop.
	garbage int
}

// slot is free if start is 0, which no record has because of the length before it.
type slot struct{ hash, start uint32 }

func (s *shard) recordAt(start uint32) packed {
	length := binary.LittleEndian.Uint32([]byte(s.text[start-lengthSize : start]))
	return packed(s.text[start : start+length])
}

// find returns the slot of a client's value, or the free slot where it belongs. There must be slots.
func (s *shard) find(hash uint32, value string) *slot {
	mask := uint32(len(s.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		at := &s.slots[i]
		if at.start == 0 || at.hash == hash && s.recordAt(at.start).clientValue() == value {
			return at
		}
	}
}

func (s *shard) get(hash uint32, value string) packed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.slots == nil {
		return ""
	}
	at := s.find(hash, value)
	if at.start == 0 {
		return ""
	}
	if record := s.recordAt(at.start); len(record) > len(value) {
		return record
	}
	return ""
}

// put replaces a record, or deletes it if the new one is empty.
func (s *shard) put(hash uint32, value string, record packed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if 4*(s.used+1) > 3*len(s.slots) || s.garbage > len(s.text)/2 {
		s.rebuild()
	}
	if record == "" {
		record = packed(value)
		s.garbage += lengthSize + len(record)
	}
	s.store(hash, record)
}

func (s *shard) store(hash uint32, record packed) {
	at := s.find(hash, record.clientValue())
	if at.start == 0 {
		s.used++
	} else {
		s.garbage += lengthSize + len(s.recordAt(at.start))
	}
	var length [lengthSize]byte
	binary.LittleEndian.PutUint32(length[:], uint32(len(record)))
	s.buffer.Write(length[:])
	*at = slot{hash: hash, start: uint32(s.buffer.Len())}
	s.buffer.WriteString(string(record))
	s.text = s.buffer.String()
}

// rebuild copies the records that have parts into a table that is at most half full.
func (s *shard) rebuild() {
	const minSlots = 8
	count, size := 0, 0
	for _, record := range s.live() {
		count++
		size += lengthSize + len(record)
	}
	fresh := shard{slots: make([]slot, max(minSlots, 2<<bits.Len(uint(count)))), buffer: new(strings.Builder)}
	fresh.buffer.Grow(size)
	for hash, record := range s.live() {
		fresh.store(hash, record)
	}
	s.slots = fresh.slots
	s.used = fresh.used
	s.buffer = fresh.buffer
	s.text = fresh.text
	s.garbage = 0
}

// live yields the records that have parts. The caller holds the lock.
func (s *shard) live() iter.Seq2[uint32, packed] {
	return func(yield func(uint32, packed) bool) {
		for _, at := range s.slots {
			if at.start == 0 {
				continue
			}
			if record := s.recordAt(at.start); strings.Contains(string(record), "\n") && !yield(at.hash, record) {
				return
			}
		}
	}
}

// records returns a snapshot, so that the caller may take its time without holding the lock.
func (s *shard) records() []packed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	records := make([]packed, 0, s.used)
	for _, record := range s.live() {
		records = append(records, record)
	}
	return records
}
