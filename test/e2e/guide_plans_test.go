package e2e

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"rls/internal/testenv"
)

func TestPlansGuide(t *testing.T) {
	g := newGuide(t, "docs/plans.md", startSiteApp(t))
	tokens := newIssuer(t)
	g.write("jwks.json", tokens.jwks)
	g.start(testenv.Envoys[0])
	tenant := func(name string) visitor { return g.client("Authorization: Bearer " + tokens.token("org", name)) }

	acme := tenant("acme")
	acme.passes(100, 101, http.StatusOK, "GET /v1/items", "")

	wantIn(t, g.follow("tenant=acme --attr plan=pro"), "pro", "9900")
	wantQuota(acme, "10000", "9899")
	wantQuota(tenant("initech"), "100", "99")

	g.follow("--limit monthly=50000")
	wantQuota(acme, "50000", "49898")
	wantIn(t, g.mustRun("rls client show api tenant=acme"), "launch week")

	g.follow("rls client unset")
	wantQuota(acme, "10000", "9897")

	g.follow("--anchor")
	answer := wantQuota(tenant("globex"), "10000", "9999")
	reset, err := strconv.Atoi(answer.header.Get("RateLimit-Reset"))
	testenv.Must(t, err)
	tokyo := time.FixedZone("Tokyo", 9*60*60)
	renewal := time.Now().Add(time.Duration(reset) * time.Second).Round(time.Hour).In(tokyo)
	if renewal.Day() != 17 || renewal.Hour() != 0 {
		t.Errorf("the anchored quota renews at %s, want midnight on the 17th", renewal)
	}
}

// wantQuota sends one request, which must be admitted with these RateLimit headers.
func wantQuota(v visitor, limit, remaining string) reply {
	v.Helper()
	answer := v.send("GET /v1/items", "").want(v.T, http.StatusOK)
	if got := answer.header.Get("RateLimit-Limit"); got != limit {
		v.Errorf("RateLimit-Limit is %q, want %s", got, limit)
	}
	if got := answer.header.Get("RateLimit-Remaining"); got != remaining {
		v.Errorf("RateLimit-Remaining is %q, want %s", got, remaining)
	}
	return answer
}
