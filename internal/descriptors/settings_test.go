package descriptors

import (
	"testing"
)

func TestReleaseOnCovers(t *testing.T) {
	for _, c := range []struct {
		on              ReleaseOn
		status, details string
		want            bool
	}{
		{on: "404,5xx", status: "404", want: true},
		{on: "404,5xx", status: "503", details: "via_upstream", want: true},
		{on: "404,5xx", status: "400", want: false},
		{on: "5xx", status: "504", details: "response_timeout", want: false},
		{on: "5xx", status: "", want: false},
		{on: "5xx", status: "5xx", want: false},
		{on: "5xx", status: "5000", want: false},
		{on: ReleaseAlways, status: "", details: "downstream_remote_disconnect", want: true},
	} {
		if got := c.on.Covers(c.status, c.details); got != c.want {
			t.Errorf("%q covers status %q with details %q: got %t, want %t", c.on, c.status, c.details, got, c.want)
		}
	}
}
