package limiter

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
)

// A local token is localTokenPrefix, and in hex a tokenHeader and a tokenLine for each counter.
//
// It names its counters, because the release often reaches another replica than the call did. That
// replica gives back as many of its own hits on those counters, which evens out over many calls.
const localTokenPrefix = "local-"

type tokenHeader struct {
	ID uint64
	// IssuedAt is in Unix milliseconds.
	IssuedAt int64
}

type tokenLine struct {
	Key  Key
	Hits uint64
}

// releasableCounters lists the local counters that were charged with ReleaseOn. A token gives back
// nothing from any other, whoever made it.
type releasableCounters struct {
	mu       sync.Mutex
	counters map[Key]releasable
	// spent has the IDs of the latest tokens that were used. One replaces any other in its position.
	spent [1 << 12]uint64
}

type releasable struct {
	// share is the limit of the local counter.
	share     Limit
	releaseOn string
}

// issueToken returns the token of a call that was decided locally, or "" if it has nothing to release.
func (r *releasableCounters) issueToken(checks []Check, local *Call, now time.Time) (token string, holdsSlot bool) {
	var lines []tokenLine
	for i := range checks {
		check := &checks[i]
		if check.ReleaseOn == "" || local.Denied || !local.Results[i].Charged {
			continue
		}
		r.add(check.Key, releasable{share: local.Checks[i].Limit, releaseOn: check.ReleaseOn})
		lines = append(lines, tokenLine{Key: check.Key, Hits: check.Cost})
		holdsSlot = holdsSlot || check.InFlight
	}
	if lines == nil {
		return "", false
	}
	// Append fails only on a type that has no fixed size.
	data, _ := binary.Append(nil, binary.BigEndian, tokenHeader{ID: rand.Uint64(), IssuedAt: now.UnixMilli()})
	data, _ = binary.Append(data, binary.BigEndian, lines)
	return localTokenPrefix + hex.EncodeToString(data), holdsSlot
}

func parseLocalToken(token string) (header tokenHeader, lines []tokenLine, ok bool) {
	data, err := hex.DecodeString(strings.TrimPrefix(token, localTokenPrefix))
	if err != nil {
		return header, nil, false
	}
	headerSize, err := binary.Decode(data, binary.BigEndian, &header)
	if err != nil {
		return header, nil, false
	}
	lines = make([]tokenLine, min((len(data)-headerSize)/binary.Size(tokenLine{}), MaxChecks))
	_, err = binary.Decode(data[headerSize:], binary.BigEndian, lines)
	return header, lines, err == nil
}

func (r *releasableCounters) add(key Key, counter releasable) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counters == nil {
		r.counters = map[Key]releasable{}
	}
	r.counters[key] = counter
	if len(r.counters) <= MaxLocalCounters {
		return
	}
	for other := range r.counters { // a map's order is random
		delete(r.counters, other)
		break
	}
}

// spend returns the refunds that a token asks for, one for each counter. Their costs are the token's own.
func (r *releasableCounters) spend(id uint64, lines []tokenLine, applies func(releaseOn string) bool) map[Key]Check {
	r.mu.Lock()
	defer r.mu.Unlock()
	position := &r.spent[id%uint64(len(r.spent))]
	if *position == id {
		return nil
	}
	*position = id

	refunds := map[Key]Check{}
	for _, line := range lines {
		if counter, found := r.counters[line.Key]; found && applies(counter.releaseOn) {
			refunds[line.Key] = Check{Key: line.Key, Limit: counter.share, Kind: Refund, Cost: max(line.Hits, refunds[line.Key].Cost)}
		}
	}
	return refunds
}

// release spends a local token. One from before the current outage gives back nothing.
func (f *fallback) release(token string, applies func(releaseOn string) bool) error {
	header, lines, ok := parseLocalToken(token)
	if !ok {
		return nil
	}
	return f.withOutage(func(o *outage) error {
		if header.IssuedAt < o.firstUse.Load() {
			return nil
		}
		var call Call
		for key, refund := range o.releasable.spend(header.ID, lines, applies) {
			f.unsent.cancel(key, refund.Cost)
			call.Checks = append(call.Checks, refund)
		}
		f.limiter.stats.released.Add(uint64(len(call.Checks)))
		return o.counters.Decide(context.Background(), &call)
	})
}
