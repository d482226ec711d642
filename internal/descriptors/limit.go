package descriptors

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// MaxWindow is the longest window that a limit may have.
	MaxWindow = 10 * 365 * 24 * time.Hour
	// MaxCount is the largest count that the Lua script holds exactly. Lua's numbers are 64-bit
	// floats, which cannot represent every integer above 2^53.
	MaxCount = 1 << 53
)

// Unit is a limit's unit of time, numbered as in Envoy's protocol.
type Unit uint8

// The units. Week is out of order because it was added to the protocol last.
const (
	Second Unit = iota + 1
	Minute
	Hour
	Day
	Month
	Year
	Week
)

var units = [...]struct {
	name   string
	length time.Duration
}{
	0:      {"unknown", 0},
	Second: {"second", time.Second},
	Minute: {"minute", time.Minute},
	Hour:   {"hour", time.Hour},
	Day:    {"day", 24 * time.Hour},
	Week:   {"week", 7 * 24 * time.Hour},
	Month:  {"month", 30 * 24 * time.Hour},
	Year:   {"year", 365 * 24 * time.Hour},
}

// Units lists the units from the shortest to the longest.
var Units = []Unit{Second, Minute, Hour, Day, Week, Month, Year}

func (u Unit) String() string { return units[u].name }

// Limit allows Count hits in a window of Multiplier times Unit.
type Limit struct {
	Count      uint64
	Unit       Unit
	Multiplier uint32
	// Burst is the size of a token bucket. If it is 0, the size is Count.
	Burst     uint64
	Unlimited bool
	// Algorithm is empty if the limit has that of its node.
	Algorithm Algorithm
	// Shadow makes the limit count on a counter of its own, and deny nothing.
	Shadow bool
	Name   string
	// Replaces names other limits that are not applied in a call that matches this one.
	Replaces []string
}

// Valid reports whether the limit has a known unit and a window from one unit to MaxWindow long.
func (l *Limit) Valid() bool {
	return l.Unit >= Second && l.Unit <= Week && l.Multiplier >= 1 &&
		int64(l.Multiplier) <= int64(MaxWindow/units[l.Unit].length)
}

// Window returns the length of the window, taking a month as 30 days and a year as 365.
func (l *Limit) Window() time.Duration { return time.Duration(l.Multiplier) * units[l.Unit].length }

// Months returns the window in calendar months, or 0 if its unit is neither month nor year.
func (l *Limit) Months() uint32 {
	switch l.Unit {
	case Month:
		return l.Multiplier
	case Year:
		return 12 * l.Multiplier
	default:
		return 0
	}
}

// WholeUnit returns the unit that is as long as the window, or 0 if none is.
func (l *Limit) WholeUnit() Unit {
	if l.Multiplier == 1 {
		return l.Unit
	}
	for _, unit := range Units {
		if units[unit].length == l.Window() {
			return unit
		}
	}
	return 0
}

// BucketSize returns the number of hits that a full token bucket admits at once.
func (l *Limit) BucketSize() uint64 { return cmp.Or(l.Burst, l.Count) }

// Period returns the window in words, such as "minute" or "90 seconds".
func (l *Limit) Period() string {
	if l.Multiplier == 1 {
		return l.Unit.String()
	}
	return fmt.Sprintf("%d %ss", l.Multiplier, l.Unit)
}

func (l *Limit) String() string {
	text := "unlimited"
	if !l.Unlimited {
		text = fmt.Sprintf("%d per %s", l.Count, l.Period())
	}
	if l.Burst > 0 {
		text += fmt.Sprintf(", burst %d", l.Burst)
	}
	if l.Algorithm != "" {
		text += " (" + string(l.Algorithm) + ")"
	}
	if l.Shadow {
		text += " (shadow)"
	}
	return text
}
