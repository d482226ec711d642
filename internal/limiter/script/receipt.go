package script

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// ReceiptLine is what an admitted call charged to one counter.
type ReceiptLine struct {
	Key   Key
	Limit Limit
	Hits  uint64
	// Expiry is that of the charge's Outcome.
	Expiry uint64
	// ReleaseOn says which endings of the request give the hits back.
	ReleaseOn string
}

// storedLine is how a line is stored, big-endian, with the text of ReleaseOn after it. Its layout
// is part of formatVersion.
type storedLine struct {
	Key             Key
	Algorithm       Algorithm
	Months          uint8
	WindowMillis    uint64
	Count           uint64
	Hits            uint64
	Expiry          uint64
	ReleaseOnLength uint16
}

// ErrDamagedReceipt is returned for bytes that EncodeReceipt did not write.
var ErrDamagedReceipt = errors.New("a receipt in the store is damaged")

// EncodeReceipt returns the text that KeepReceipt stores.
func EncodeReceipt(lines []ReceiptLine) string {
	var receipt []byte
	for _, line := range lines {
		// Append fails only on a type that has no fixed size.
		receipt, _ = binary.Append(receipt, binary.BigEndian, &storedLine{
			Key:             line.Key,
			Algorithm:       line.Limit.Algorithm,
			Months:          line.Limit.Months,
			WindowMillis:    uint64(line.Limit.Window.Milliseconds()),
			Count:           line.Limit.Count,
			Hits:            line.Hits,
			Expiry:          line.Expiry,
			ReleaseOnLength: uint16(len(line.ReleaseOn)),
		})
		receipt = append(receipt, line.ReleaseOn...)
	}
	return string(receipt)
}

// DecodeReceipt reads the text that TakeReceipt returned.
func DecodeReceipt(receipt string) ([]ReceiptLine, error) {
	var lines []ReceiptLine
	rest := []byte(receipt)
	for len(rest) > 0 {
		var stored storedLine
		size, err := binary.Decode(rest, binary.BigEndian, &stored)
		end := size + int(stored.ReleaseOnLength)
		window := time.Duration(stored.WindowMillis) * time.Millisecond
		plausible := stored.Algorithm <= TokenBucket && window >= time.Millisecond && max(stored.Count, stored.Hits, stored.Expiry) < math.MaxInt64
		if err != nil || end > len(rest) || !plausible {
			return nil, ErrDamagedReceipt
		}
		lines = append(lines, ReceiptLine{
			Key:       stored.Key,
			Limit:     Limit{Algorithm: stored.Algorithm, Months: stored.Months, Window: window, Count: stored.Count},
			Hits:      stored.Hits,
			Expiry:    stored.Expiry,
			ReleaseOn: string(rest[size:end]),
		})
		rest = rest[end:]
	}
	return lines, nil
}
