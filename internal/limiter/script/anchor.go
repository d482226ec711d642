package script

import "time"

func (l Limit) isAnchored() bool { return l.Anchor != 0 && l.Algorithm == Fixed }

// anchoredBoundaries is zoneBoundaries for a limit with an anchor. The window must be months or whole days.
func (l Limit) anchoredBoundaries(now time.Time) (starts [4]int64) {
	zone := l.Zone
	if zone == nil {
		zone = time.FixedZone("", int(l.AnchorOffset))
	}
	anchor := time.UnixMilli(l.Anchor).In(zone)

	// Windows differ in length, so the estimate may be a little off either way.
	current := int((now.UnixMilli() - l.Anchor) / l.meanWindow().Milliseconds())
	for l.startOfWindow(anchor, current).After(now) {
		current--
	}
	for !l.startOfWindow(anchor, current+1).After(now) {
		current++
	}
	for i := range starts {
		starts[i] = l.startOfWindow(anchor, current+i-1).UnixMilli()
	}
	return starts
}

func (l Limit) meanWindow() time.Duration {
	const meanMonth = 2_629_746 * time.Second
	if l.Months > 0 {
		return time.Duration(l.Months) * meanMonth
	}
	return l.Window
}

// startOfWindow returns when the nth window after the anchor starts. n may be negative.
func (l Limit) startOfWindow(anchor time.Time, n int) time.Time {
	if n == 0 {
		return anchor // Its time of day may occur twice, when the clocks go back.
	}
	if l.Months == 0 {
		return anchor.AddDate(0, 0, n*int(l.Window/day))
	}
	months := n * int(l.Months)
	// Day 0 of a month is the last day of the month before it.
	lastDay := time.Date(anchor.Year(), anchor.Month()+time.Month(months)+1, 0, 0, 0, 0, 0, time.UTC).Day()
	missingDays := max(anchor.Day()-lastDay, 0)
	return anchor.AddDate(0, months, -missingDays)
}
