package descriptors

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// Algorithm selects how a limit counts hits over time, and so when used capacity becomes available again.
type Algorithm string

// The algorithms.
const (
	Sliding     Algorithm = "sliding"
	Fixed       Algorithm = "fixed"
	TokenBucket Algorithm = "token_bucket"
)

// Policy selects the answer to a call when the counter store fails to decide it.
type Policy string

// The policies.
const (
	PolicyError Policy = "error"
	PolicyAllow Policy = "allow"
	PolicyDeny  Policy = "deny"
	// PolicyLocal has each replica enforce its share of the limit, in its own memory.
	PolicyLocal Policy = "local"
)

// Cost says how to treat a descriptor's own cost above 1. Envoy does not say whether that is asked
// for or already spent.
type Cost string

const (
	// Postpaid takes the cost as spent, and records it whatever the verdict.
	Postpaid Cost = "postpaid"
	// Prepaid charges the cost only if the call is admitted.
	Prepaid Cost = "prepaid"
	// Calendar records the cost whatever the verdict, until the calendar window ends, as envoyproxy/ratelimit does.
	Calendar Cost = "calendar"
)

// Settings are the fields that a node inherits from its ancestors unless it sets them itself.
type Settings struct {
	Algorithm       Algorithm     `json:"algorithm"`
	ResponseHeaders bool          `json:"response_headers"`
	RetryAfter      bool          `json:"retry_after"`
	DenyResponse    *DenyResponse `json:"deny_response,omitempty"`
	ReleaseOn       ReleaseOn     `json:"release_on,omitempty"`
	OnStoreError    Policy        `json:"on_store_error"`
	Cost            Cost          `json:"cost"`
	// Timezone is the zero Zone for UTC.
	Timezone Zone `json:"timezone,omitzero"`
}

// AlgorithmOf returns the algorithm of a limit that has these settings.
func (s *Settings) AlgorithmOf(limit *Limit) Algorithm { return cmp.Or(limit.Algorithm, s.Algorithm) }

// ZoneOf returns the time zone that a limit's windows follow. It is nil for UTC, and unless they are fixed and whole days.
func (s *Settings) ZoneOf(limit *Limit) *time.Location {
	if s.Timezone.Location == nil || limit.Unlimited || s.AlgorithmOf(limit) != Fixed || limit.Window()%units[Day].length != 0 {
		return nil
	}
	return s.Timezone.Location
}

// Zone is a time zone that is written as its name.
type Zone struct{ *time.Location }

// MarshalText returns the zone's name.
func (z Zone) MarshalText() ([]byte, error) { return []byte(z.String()), nil }

// UnmarshalText loads the zone of that name.
func (z *Zone) UnmarshalText(name []byte) (err error) {
	z.Location, err = time.LoadLocation(string(name))
	return err
}

// DefaultSettings apply where neither a file nor a flag says otherwise.
var DefaultSettings = Settings{Algorithm: Sliding, RetryAfter: true, OnStoreError: PolicyError, Cost: Postpaid}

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

// ReleaseOn is a comma-separated list of the statuses ("404") and status classes ("5xx") for which a request's hit
// is given back. Receipts in the store contain this text, so its format must not change.
type ReleaseOn string

// ReleaseAlways gives the hit back however the request ends.
const ReleaseAlways ReleaseOn = "any"

// Covers reports whether a request that ended with this status gets its hit back. details is Envoy's response code
// details, or empty. A status that did not come from the upstream, such as the 504 of a timeout, does not count,
// because the upstream may still have done the work.
func (r ReleaseOn) Covers(status, details string) bool {
	if r == ReleaseAlways {
		return true
	}
	if _, err := strconv.ParseUint(status, 10, 16); err != nil || len(status) != 3 {
		return false
	}
	if details != "" && details != "via_upstream" {
		return false
	}
	for item := range strings.SplitSeq(string(r), ",") {
		if item == status || item == status[:1]+"xx" {
			return true
		}
	}
	return false
}
