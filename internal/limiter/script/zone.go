package script

import (
	"sort"
	"time"
)

const day = 24 * time.Hour

// zoneBoundaries returns the starts of four consecutive windows in the limit's zone, in Unix milliseconds. The
// second window holds now. The script has no time zones, so it looks its own clock up among these.
//
// The windows are numbered as calendar.lua numbers them in UTC.
func (l Limit) zoneBoundaries(now time.Time) (starts [4]int64) {
	today := dateIn(l.Zone, now)
	for i := range starts {
		starts[i] = startOfDate(l.Zone, l.firstDateOfWindow(today, i-1)).UnixMilli()
	}
	return starts
}

// firstDateOfWindow returns the first date of the window that holds a date, or of one that many windows later.
// A date is given as its midnight in UTC.
func (l Limit) firstDateOfWindow(date time.Time, later int) time.Time {
	if months := int(l.Months); months > 0 {
		sinceEpoch := (date.Year()-1970)*12 + int(date.Month()-time.January)
		first := (sinceEpoch/months + later) * months
		return time.Date(1970, time.January+time.Month(first), 1, 0, 0, 0, 0, time.UTC)
	}
	origin := time.Unix(0, 0).UTC()
	if l.Window%(7*day) == 0 {
		origin = origin.Add(4 * day) // 5 January 1970 was a Monday.
	}
	windows := int(date.Sub(origin)/l.Window) + later
	return origin.AddDate(0, 0, windows*int(l.Window/day))
}

func dateIn(zone *time.Location, instant time.Time) time.Time {
	year, month, dayOfMonth := instant.In(zone).Date()
	return time.Date(year, month, dayOfMonth, 0, 0, 0, 0, time.UTC)
}

// startOfDate returns the first instant at which it is that date in a zone. time.Date cannot be used, because
// some zones skip or repeat midnight when their clocks change.
func startOfDate(zone *time.Location, date time.Time) time.Time {
	// Every zone is within 15 hours of UTC, by a whole number of quarter hours.
	const maxOffset, step = 15 * time.Hour, 15 * time.Minute
	instant := func(i int) time.Time { return date.Add(time.Duration(i)*step - maxOffset) }
	return instant(sort.Search(int(2*maxOffset/step), func(i int) bool { return !dateIn(zone, instant(i)).Before(date) }))
}
