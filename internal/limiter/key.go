package limiter

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
	"sync"
)

// formatVersion stands in every key. It changes when stored values or identities do.
const formatVersion = "1:"

// Key names a counter: 128 bits of a hash, so that the store never sees whom it counts.
type Key [16]byte

// The last byte hashed says what a key is for. Counters use their Algorithm.
const (
	receiptKey byte = 0x80 + iota
	probeKey
)

// keyspace makes keys and their names in the store.
type keyspace struct {
	prefix string
	macs   *sync.Pool // of *mac; nil without a secret
}

type mac struct {
	hash.Hash
	sum [sha256.Size]byte
}

func newKeyspace(prefix, secret string) *keyspace {
	space := &keyspace{prefix: prefix + formatVersion}
	if secret != "" {
		space.macs = &sync.Pool{New: func() any { return &mac{Hash: hmac.New(sha256.New, []byte(secret))} }}
	}
	return space
}

// Key returns the counter of an identity under a limit. The limit's number takes no part, so that a
// counter survives a change of it. Key may write past the length of identity, as append does.
func (l *Limiter) Key(identity []byte, limit Limit) Key {
	identity = binary.BigEndian.AppendUint64(identity, uint64(limit.Window.Milliseconds()))
	return l.keys.hash(append(identity, limit.Months, byte(limit.Algorithm)))
}

func (s *keyspace) hash(data []byte) Key {
	if s.macs == nil {
		sum := sha256.Sum256(data)
		return Key(sum[:])
	}
	m := s.macs.Get().(*mac)
	defer s.macs.Put(m)
	m.Reset()
	m.Write(data)
	return Key(m.Sum(m.sum[:0]))
}

// appendName spells a key in an alphabet that has no braces, which would choose a Cluster slot.
func (s *keyspace) appendName(to []byte, key Key) []byte {
	return base64.RawURLEncoding.AppendEncode(append(to, s.prefix...), key[:])
}

func (s *keyspace) name(key Key) string { return string(s.appendName(nil, key)) }
