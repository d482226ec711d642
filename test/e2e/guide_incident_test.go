package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"rls/internal/testenv"
)

func TestIncidentGuide(t *testing.T) {
	g := newGuide(t, "docs/incident.md", startSiteApp(t))
	g.start(testenv.Envoys[0])
	from := func(address string) visitor { return g.client("X-Forwarded-For: " + address) }
	awaitAccessLog := func(text string, times int) {
		testenv.Await(t, text+" in the access log", func() bool { return strings.Count(g.read("access.log"), text) >= times })
	}
	customer := from("192.0.2.1")
	offender := from("203.0.113.9")

	customer.passes(5, 6, http.StatusOK, "POST /login", "")
	offender.passes(5, 35, http.StatusOK, "POST /login", "")
	offender.send("GET /", "").want(t, http.StatusOK)
	awaitAccessLog(" 429 ", 31)
	if got, want := strings.Fields(g.follow("awk")), []string{"30", "203.0.113.9", "1", "192.0.2.1"}; !slices.Equal(got, want) {
		t.Errorf("the denials by address are %q, want %q", got, want)
	}

	wantIn(t, g.follow("rls client ban"), "password guessing")
	wantSeconds(t, offender.send("GET /", "").want(t, http.StatusTooManyRequests), "Retry-After", 3600)
	from("203.0.113.200").send("GET /", "").want(t, http.StatusTooManyRequests)
	customer.send("GET /", "").want(t, http.StatusOK)
	awaitAccessLog("denied_by=ban", 2)

	g.follow("unban edge remote_address=203.0.113.0/24")
	offender.send("GET /", "").want(t, http.StatusOK)

	loads := strings.Count(g.rls.Log(), "rules=")
	g.write("limits.yaml", g.read("limits.yaml")+g.yaml("penalty:"))
	g.rls.AwaitLog("rules=", loads+1)
	proxy := from("10.0.0.1")
	proxy.passes(5, 35, http.StatusOK, "POST /login", "")
	next := from("198.51.100.7")
	next.passes(5, 24, http.StatusOK, "POST /login", "")
	next.send("GET /", "").want(t, http.StatusOK)
	next.send("POST /login", "").want(t, http.StatusTooManyRequests)
	g.rls.AwaitLog("client banned by a penalty", 1)
	wantSeconds(t, next.send("GET /", "").want(t, http.StatusTooManyRequests), "Retry-After", 300)
	proxy.send("GET /", "").want(t, http.StatusOK)
	banned := g.mustRun("rls client list edge --banned")
	wantIn(t, banned, "198.51.100.7")
	wantNotIn(t, banned, "10.0.0.1", "203.0.113.0")

	g.follow("unban edge remote_address=198.51.100.7")
	next.send("GET /", "").want(t, http.StatusOK)
}
