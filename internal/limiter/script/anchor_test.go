package script

import (
	"testing"
	"time"
)

func TestAnchoredWindows(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	parse := func(text string) time.Time {
		instant, err := time.Parse(time.RFC3339, text)
		if err != nil {
			t.Fatal(err)
		}
		return instant
	}
	month := Limit{Window: 30 * day, Months: 1}
	for _, c := range []struct {
		name               string
		limit              Limit
		anchor, start, end string
	}{
		{"a month at the anchor's offset", month, "2027-01-01T00:00:00+09:00", "2027-03-01T00:00:00+09:00", "2027-04-01T00:00:00+09:00"},
		{"the 31st in February", month, "2027-01-31T08:30:00Z", "2027-02-28T08:30:00Z", "2027-03-31T08:30:00Z"},
		{"before the anchor", month, "2027-01-31T08:30:00Z", "2024-01-31T08:30:00Z", "2024-02-29T08:30:00Z"},
		{"a year from a leap day", Limit{Window: 365 * day, Months: 12}, "2024-02-29T00:00:00Z", "2027-02-28T00:00:00Z", "2028-02-29T00:00:00Z"},
		{"a month in a zone", Limit{Window: 30 * day, Months: 1, Zone: berlin}, "2027-01-16T23:30:00Z", "2027-03-17T00:30:00+01:00", "2027-04-17T00:30:00+02:00"},
		{"a day of 23 hours", Limit{Window: day, Zone: berlin}, "2020-06-01T09:00:00+02:00", "2027-03-27T09:00:00+01:00", "2027-03-28T09:00:00+02:00"},
		{"an anchor in a repeated hour", Limit{Window: day, Zone: berlin}, "2027-10-31T02:30:00+02:00", "2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"},
	} {
		anchor := parse(c.anchor)
		_, offset := anchor.Zone()
		c.limit.Anchor = anchor.UnixMilli()
		c.limit.AnchorOffset = int32(offset)
		start, end := parse(c.start), parse(c.end)
		for _, now := range []time.Time{start, end.Add(-time.Millisecond)} {
			got := c.limit.anchoredBoundaries(now)
			if got[1] != start.UnixMilli() || got[2] != end.UnixMilli() {
				t.Errorf("%s: at %s the window is from %s to %s", c.name, now, time.UnixMilli(got[1]).UTC(), time.UnixMilli(got[2]).UTC())
			}
		}
	}
}
