//go:build gateway

package gateway

import (
	"strconv"
	"testing"
	"time"
)

// These are the lengths of the reference's windows.
const (
	day   = 24 * time.Hour
	week  = 7 * day
	month = 30 * day
	year  = 365 * day
)

// resetRule says when a counter resets. The zero value stands for a default.
type resetRule int

const (
	// fixedReset is the reference's rule: windows of one length, back to back since the Unix epoch.
	fixedReset resetRule = iota + 1
	// slidingReset is one window after the counter's oldest hit.
	slidingReset
	// calendarMonthReset is the start of the next month.
	calendarMonthReset
)

// resetRange holds the earliest and the latest time at which a counter may reset.
type resetRange struct{ earliest, latest time.Time }

// expectedReset applies a rule to a counter that had no hits when the rig started.
func (r *rig) expectedReset(t *testing.T, rule resetRule, window time.Duration) resetRange {
	t.Helper()
	now := time.Now().UTC()
	switch rule {
	case slidingReset:
		allow(t, slidingWindows)
		return resetRange{earliest: r.startedAt.Add(window), latest: now.Add(window)}
	case calendarMonthReset:
		allow(t, calendarMonths)
		end := time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)
		return resetRange{earliest: end, latest: end}
	default:
		end := endOfFixedWindow(now, window)
		return resetRange{earliest: end, latest: end}
	}
}

func endOfFixedWindow(now time.Time, window time.Duration) time.Time {
	elapsed := time.Duration(now.UnixNano()) % window
	return now.Add(window - elapsed)
}

// checkWait checks that a header gives the seconds until a time in the range. It allows a second for rounding.
func checkWait(t *testing.T, label string, got response, header string, want resetRange) {
	t.Helper()
	least := want.earliest.Sub(got.receivedAt) - time.Second
	most := want.latest.Sub(got.sentAt) + time.Second
	seconds, err := strconv.Atoi(got.header.Get(header))
	wait := time.Duration(seconds) * time.Second
	if err != nil || wait < least || wait > most {
		t.Errorf("%s: %s is %q, want %.0f to %.0f", label, header, got.header.Get(header), least.Seconds(), most.Seconds())
	}
}

// avoidMidnight waits for the next day if this one ends too soon. Every fixed window that the
// scenarios use ends at a midnight in UTC, so none then ends while they run.
func avoidMidnight(t *testing.T) {
	const margin = 5 * time.Minute
	left := time.Until(endOfFixedWindow(time.Now(), day))
	if left < margin {
		t.Logf("waiting %s for midnight in UTC", left.Round(time.Second))
		time.Sleep(left)
	}
}
