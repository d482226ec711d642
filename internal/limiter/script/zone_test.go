package script

import (
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"
)

// The zones skip midnight, repeat midnight, shift by half an hour, and lie at both ends of the range of offsets.
func TestZoneBoundariesAreTheFirstInstantsOfLocalDates(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{"America/Santiago", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range []struct {
			limit   Limit
			isFirst func(time.Time) bool
		}{
			{Limit{Window: day}, func(time.Time) bool { return true }},
			{Limit{Window: 7 * day}, func(local time.Time) bool { return local.Weekday() == time.Monday }},
			{Limit{Window: 90 * day, Months: 3}, func(local time.Time) bool { return local.Day() == 1 && local.Month()%3 == 1 }},
			{Limit{Window: 365 * day, Months: 12}, func(local time.Time) bool { return local.YearDay() == 1 }},
		} {
			c.limit.Zone = zone
			for dayOfYear := range 366 {
				now := time.Date(2027, 1, dayOfYear, 0, random.IntN(24*60), 0, 0, time.UTC)
				starts := c.limit.zoneBoundaries(now)
				if now.UnixMilli() < starts[1] || now.UnixMilli() >= starts[2] {
					t.Fatalf("%s: %s is not in the second window of %v", name, now, starts)
				}
				for i, millis := range starts {
					start := time.UnixMilli(millis).In(zone)
					tooLong := i > 0 && time.Duration(millis-starts[i-1])*time.Millisecond > c.limit.Window*11/10
					if !c.isFirst(start) || start.Add(-time.Millisecond).Day() == start.Day() || tooLong {
						t.Fatalf("%s: a window of %s starts at %s", name, c.limit.Window, start)
					}
				}
			}
		}
	}
}
