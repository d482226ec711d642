package descriptors

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// MaxWindow is the longest window that a limit may have.
const MaxWindow = 10 * 365 * 24 * time.Hour

// Unit is a limit's unit of time, numbered as in Envoy's protocol.
type Unit uint8

// The units. Week came last to the protocol.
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

// Limit allows Count hits in Multiplier units.
type Limit struct {
	Count      uint64
	Unit       Unit
	Multiplier uint32
	// Burst is the size of a token bucket; 0 means Count.
	Burst     uint64
	Unlimited bool
	Name      string
	// Replaces names the limits that are off in a call that matches this one.
	Replaces []string
}

// Valid reports whether the limit has a window that can be counted.
func (l *Limit) Valid() bool {
	return l.Unit >= Second && l.Unit <= Week && l.Multiplier >= 1 &&
		int64(l.Multiplier) <= int64(MaxWindow/units[l.Unit].length)
}

// Window takes a month as 30 days and a year as 365.
func (l *Limit) Window() time.Duration { return time.Duration(l.Multiplier) * units[l.Unit].length }

// Months is the window in calendar months, or 0 if its unit is neither month nor year.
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

// BucketSize is how many hits a full token bucket admits at once.
func (l *Limit) BucketSize() uint64 { return cmp.Or(l.Burst, l.Count) }

// Period is the window in words: "minute", "90 seconds".
func (l *Limit) Period() string {
	if l.Multiplier == 1 {
		return l.Unit.String()
	}
	return fmt.Sprintf("%d %ss", l.Multiplier, l.Unit)
}

func (l *Limit) String() string {
	switch {
	case l.Unlimited:
		return "unlimited"
	case l.Burst > 0:
		return fmt.Sprintf("%d per %s, burst %d", l.Count, l.Period(), l.Burst)
	}
	return fmt.Sprintf("%d per %s", l.Count, l.Period())
}

// Algorithm is how hits come free again.
type Algorithm string

// The algorithms.
const (
	Sliding     Algorithm = "sliding"
	Fixed       Algorithm = "fixed"
	TokenBucket Algorithm = "token_bucket"
)

// Policy is the answer to a call that the store could not decide.
type Policy string

// The policies.
const (
	PolicyError Policy = "error"
	PolicyAllow Policy = "allow"
	PolicyDeny  Policy = "deny"
)

// Cost says whether a descriptor's own cost above 1 is already spent.
type Cost string

// The ways to read a cost.
const (
	Postpaid Cost = "postpaid"
	Prepaid  Cost = "prepaid"
)

// Settings are the fields that a node inherits from those above it.
type Settings struct {
	Algorithm       Algorithm     `json:"algorithm"`
	ResponseHeaders bool          `json:"response_headers"`
	DenyResponse    *DenyResponse `json:"deny_response,omitempty"`
	ReleaseOn       ReleaseOn     `json:"release_on,omitempty"`
	OnStoreError    Policy        `json:"on_store_error"`
	Cost            Cost          `json:"cost"`
}

// DefaultSettings hold where neither a file nor a flag says otherwise.
var DefaultSettings = Settings{Algorithm: Sliding, OnStoreError: PolicyError, Cost: Postpaid}

// Header is an HTTP header.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// DenyResponse is what a denied client receives. Its body and header values may hold variables.
type DenyResponse struct {
	Headers []Header `json:"headers,omitempty"`
	Body    string   `json:"body,omitempty"`
}

// The variables of a DenyResponse.
const (
	RetryAfterVariable = "${retry_after}"
	LimitVariable      = "${limit}"
)

// Expand fills in the variables of a DenyResponse's text.
func Expand(text string, retryAfter, limit uint64) string {
	if !strings.Contains(text, "${") {
		return text
	}
	text = strings.ReplaceAll(text, RetryAfterVariable, strconv.FormatUint(retryAfter, 10))
	return strings.ReplaceAll(text, LimitVariable, strconv.FormatUint(limit, 10))
}

// ReleaseOn lists, with commas between them, the statuses ("404") and classes ("5xx") that give a
// slot back. Receipts in the store hold this text.
type ReleaseOn string

// ReleaseAlways gives a slot back however the request ends.
const ReleaseAlways ReleaseOn = "any"

// Covers reports whether a request that ended so gives its slot back. details is Envoy's
// response-code details, or empty. A status that is not the upstream's own, such as a timeout's,
// does not count: the work may have been done.
func (r ReleaseOn) Covers(status, details string) bool {
	if r == ReleaseAlways {
		return true
	}
	if _, err := strconv.ParseUint(status, 10, 16); err != nil || len(status) != 3 || details != "" && details != "via_upstream" {
		return false
	}
	for item := range strings.SplitSeq(string(r), ",") {
		if item == status || item == status[:1]+"xx" {
			return true
		}
	}
	return false
}
