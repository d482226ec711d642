package script

import (
	"encoding/base64"
	"time"
)

// MaxCount is the largest count that the script holds exactly. Its numbers are doubles.
const MaxCount = 1 << 53

// Algorithm is how a counter's hits come free again.
type Algorithm uint8

// These numbers are part of every key and receipt, so they must not change.
const (
	Sliding Algorithm = iota
	Fixed
	TokenBucket
)

var algorithmNames = [...]string{Sliding: "sliding", Fixed: "fixed", TokenBucket: "token_bucket"}

// Limit allows Count hits in a Window.
type Limit struct {
	Algorithm Algorithm
	// Months, if not 0, makes the calendar window that many real months. Window is then their rough length.
	Months uint8
	Window time.Duration
	Count  uint64
	// Burst is the size of a TokenBucket.
	Burst uint64
	// Zone, if not nil, is where the calendar windows of a Fixed limit start at midnight. The window must be
	// whole days or months.
	Zone *time.Location
	// Anchor, if not 0, is the instant from which the windows of a Fixed limit count, backwards as well as
	// forwards, in Unix milliseconds. Months keep its day and time of day, and in a Zone so do whole days.
	Anchor int64
	// AnchorOffset is the anchor's own UTC offset, in seconds. Without a Zone, months are counted at this offset.
	AnchorOffset int32
}

// Capacity is the most hits that fit at one instant.
func (l Limit) Capacity() uint64 {
	if l.Algorithm == TokenBucket {
		return l.Burst
	}
	return l.Count
}

// formatVersion is part of every key's name. It changes when stored values can no longer be read.
const formatVersion = "1:"

// Key names a counter or a receipt. It is 128 bits of a hash, so the store never sees whom it counts.
type Key [16]byte

// Name is the key's name in the store.
func (k Key) Name(prefix string) string {
	var buffer [64]byte
	return string(k.appendName(buffer[:0], prefix))
}

// appendName uses an alphabet without braces, because braces would choose the Cluster slot.
func (k Key) appendName(to []byte, prefix string) []byte {
	to = append(to, prefix...)
	to = append(to, formatVersion...)
	return base64.RawURLEncoding.AppendEncode(to, k[:])
}
