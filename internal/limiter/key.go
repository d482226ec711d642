package limiter

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"sync"
)

// receiptTag is the last byte that is hashed for a receipt's key. A counter has its algorithm there.
// It is part of the stored format, so it must not change.
const receiptTag = 0x80

// Key returns the counter of an identity under a limit. The limit's number is not part of it, so a
// counter survives a change of that. Key may write past the length of identity, as append does.
func (l *Limiter) Key(identity []byte, limit Limit) Key {
	var months uint8
	if limit.Algorithm == Fixed {
		months = limit.Months
	}
	identity = binary.BigEndian.AppendUint64(identity, uint64(limit.Window.Milliseconds()))
	return l.keys.hash(append(identity, months, byte(limit.Algorithm)))
}

// keyHasher makes keys with SHA-256, or with an HMAC if there is a secret.
type keyHasher struct {
	macs *sync.Pool // of *mac; nil without a secret
}

// mac is an HMAC with a buffer for its sum, which would otherwise be allocated for each key.
type mac struct {
	hash.Hash
	sum [sha256.Size]byte
}

func newKeyHasher(secret string) *keyHasher {
	if secret == "" {
		return new(keyHasher)
	}
	return &keyHasher{macs: &sync.Pool{New: func() any { return &mac{Hash: hmac.New(sha256.New, []byte(secret))} }}}
}

// receiptKey hashes the token, so that whoever can read the store cannot use it.
func (h *keyHasher) receiptKey(token string) Key { return h.hash(append([]byte(token), receiptTag)) }

func (h *keyHasher) hash(data []byte) Key {
	if h.macs == nil {
		sum := sha256.Sum256(data)
		return Key(sum[:])
	}
	m := h.macs.Get().(*mac)
	defer h.macs.Put(m)
	m.Reset()
	m.Write(data)
	return Key(m.Sum(m.sum[:0]))
}
