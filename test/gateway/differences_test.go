//go:build gateway

package gateway

import (
	"strings"
	"testing"

	"rls/internal/testenv"
)

// difference is a way in which rls may differ from the reference. Its value is the first cell of a
// row in the table of docs/migrating.md.
type difference string

const (
	slidingWindows      difference = "Windows"
	deniedCallsAreFree  difference = "A denied call"
	calendarMonths      difference = "A descriptor's own cost above 1"
	chargedOnce         difference = "A descriptor sent twice"
	emptyBudgetIsDenied difference = "A look (cost 0) with nothing left"
	ipv6CountsByPrefix  difference = "`remote_address`"
	retryAfterHeader    difference = "Denials"
	repeatedNodesMerge  difference = "A node that comes twice by xDS"
	startWithoutRedis   difference = "Redis"
	processMetrics      difference = "Metrics"
)

// allow fails the test unless docs/migrating.md states the difference.
func allow(t *testing.T, d difference) {
	t.Helper()
	if !strings.Contains(testenv.ReadFile(t, testenv.Root("docs", "migrating.md")), "\n| "+string(d)+" |") {
		t.Errorf("the services differ, and docs/migrating.md has no row %q", d)
	}
}
