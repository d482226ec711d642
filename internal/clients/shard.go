package clients

import (
	"hash/maphash"
	"strings"
	"sync"
)

// valueHash identifies a client's value. It has 128 bits, so two values never have the same one.
type valueHash [2]uint64

var hashSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hashValue(value string) valueHash {
	return valueHash{maphash.String(hashSeeds[0], value), maphash.String(hashSeeds[1], value)}
}

// shard holds some of the records of one key. They are all in one buffer, and the index has no pointers, so the
// garbage collector does not have to visit a million records in each cycle.
type shard struct {
	mu    sync.RWMutex
	index map[valueHash]span
	// buffer is only appended to, so a record that has been returned never changes.
	buffer *strings.Builder
	// garbage is the bytes of buffer that no record uses any more.
	garbage int
}

type span struct{ start, end uint32 }

func (s *shard) get(hash valueHash) packed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	at, found := s.index[hash]
	if !found {
		return ""
	}
	return packed(s.buffer.String()[at.start:at.end])
}

// put replaces a record, or deletes it if the new one is empty.
func (s *shard) put(hash valueHash, record packed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index == nil {
		s.index = map[valueHash]span{}
		s.buffer = new(strings.Builder)
	}
	old := s.index[hash]
	s.garbage += int(old.end - old.start)
	if record == "" {
		delete(s.index, hash)
	} else {
		s.index[hash] = appendRecord(s.buffer, record)
	}
	if s.garbage > s.buffer.Len()/2 {
		s.compact()
	}
}

func appendRecord(buffer *strings.Builder, record packed) span {
	start := buffer.Len()
	buffer.WriteString(string(record))
	return span{start: uint32(start), end: uint32(buffer.Len())}
}

// compact also copies the index, because a map never shrinks.
func (s *shard) compact() {
	buffer := new(strings.Builder)
	buffer.Grow(s.buffer.Len() - s.garbage)
	index := make(map[valueHash]span, len(s.index))
	for hash, at := range s.index {
		index[hash] = appendRecord(buffer, packed(s.buffer.String()[at.start:at.end]))
	}
	s.index = index
	s.buffer = buffer
	s.garbage = 0
}

// records returns a snapshot, so that the caller may take its time without holding the lock.
func (s *shard) records() []packed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	records := make([]packed, 0, len(s.index))
	for _, at := range s.index {
		records = append(records, packed(s.buffer.String()[at.start:at.end]))
	}
	return records
}
