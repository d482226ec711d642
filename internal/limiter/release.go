package limiter

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"time"
)

// A receipt is what the store keeps under a release token's hash: for each counter that the call
// charged, a receiptLine followed by its check's ReleaseOn. Its layout is part of formatVersion.
type receiptLine struct {
	Key          Key
	Algorithm    Algorithm
	Months       uint8
	WindowMillis uint64
	Count        uint64
	Hits         uint64
	Stamp        uint64
	ReleaseOnLen uint16
}

func (l *Limiter) receiptStep(token string, t terms) step {
	return step{key: l.keys.hash(append([]byte(token), receiptKey)), terms: t}
}

// issueToken stores a receipt for an admitted call, and returns its token. It returns "" if there
// is nothing to release, or if the store fails: the call is then admitted and keeps its slots.
func (l *Limiter) issueToken(ctx context.Context, call *Call, steps []step) string {
	type charge struct {
		check               *Check
		spent, taken, stamp uint64
	}
	var charges map[Key]charge
	for i := range steps {
		if s := &steps[i]; call.Checks[i].ReleaseOn != "" && call.Results[i].Charged {
			if charges == nil {
				charges = map[Key]charge{}
			}
			c := charges[s.key]
			charges[s.key] = charge{&call.Checks[i], clampCost(c.spent + s.terms.spend), max(c.taken, s.terms.take), s.stamp}
		}
	}
	if charges == nil {
		return ""
	}

	keep := terms{action: keepReceipt}
	var receipt []byte
	for key, c := range charges {
		limit := c.check.Limit
		receipt, _ = binary.Append(receipt, binary.BigEndian, &receiptLine{ // fails only on a type with no fixed size
			Key: key, Algorithm: limit.Algorithm, Months: limit.Months, WindowMillis: uint64(limit.Window.Milliseconds()),
			Count: limit.Count, Hits: c.spent + c.taken, Stamp: c.stamp, ReleaseOnLen: uint16(len(c.check.ReleaseOn)),
		})
		receipt = append(receipt, c.check.ReleaseOn...)
		keep.stamp = max(keep.stamp, c.stamp)
	}
	keep.receipt = string(receipt)

	var random [16]byte
	rand.Read(random[:])
	token := hex.EncodeToString(random[:])
	if _, err := l.runOne(ctx, l.receiptStep(token, keep)); err != nil {
		return ""
	}
	return token
}

var errBadReceipt = errors.New("a receipt in the store is damaged")

// Release spends a token. It gives back what the token's call charged to each check whose ReleaseOn
// satisfies applies, and returns how many counters that is. An unknown, used or expired token gives 0.
func (l *Limiter) Release(ctx context.Context, token string, applies func(releaseOn string) bool) (int, error) {
	ctx = context.WithoutCancel(ctx) // Envoy does not wait for the answer, and the slots are due anyway
	taken, err := l.runOne(ctx, l.receiptStep(token, terms{action: takeReceipt}))
	if err != nil {
		return 0, err
	}
	var returns []step
	for rest := []byte(taken.receipt); len(rest) > 0; {
		var line receiptLine
		n, err := binary.Decode(rest, binary.BigEndian, &line)
		end := n + int(line.ReleaseOnLen)
		if err != nil || end > len(rest) {
			return 0, errBadReceipt
		}
		if applies(string(rest[n:end])) {
			window := time.Duration(line.WindowMillis) * time.Millisecond
			limit := Limit{Algorithm: line.Algorithm, Months: line.Months, Window: window, Count: line.Count}
			returns = append(returns, giveBack(line.Key, limit, line.Hits, line.Stamp))
		}
		rest = rest[end:]
	}
	if err := l.scatter(ctx, returns); err != nil {
		return 0, err
	}
	return len(returns), nil
}

func (l *Limiter) runOne(ctx context.Context, s step) (step, error) {
	j := &job{steps: []step{s}}
	err := l.placeOf(&s).lane.do(ctx, j)
	return j.steps[0], err
}
