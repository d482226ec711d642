package e2e

import (
	"net/http"
	"strings"
	"testing"

	"rls/examples/demo/app"
)

const (
	wallet      = "0xabcdef0123456789abcdef0123456789abcdef01"
	otherWallet = "0x1111111111111111111111111111111111111111"
)

func TestMembersSite(t *testing.T) {
	e := startEdge(t, changes{})
	member := func(address byte, wallet string) visitor {
		return e.visitor(address, "Authorization: Bearer "+e.app.Token("u", wallet))
	}
	const submit = "POST /api/actions/submitApplication"

	// Calls that the application rejects still count.
	member(1, wallet).with("X-Upstream: 400").passes(5, 7, http.StatusBadRequest, submit, "")
	e.wantForwarded(5)
	wantSeconds(t, member(1, wallet).send(submit, ""), "Retry-After", 24*3600)

	// One wallet in two spellings shares a limit, from any address. Members on one network do not.
	member(2, "0x"+strings.ToUpper(wallet[2:])).send(submit, "").want(t, http.StatusTooManyRequests)
	member(1, otherWallet).send(submit, "").want(t, http.StatusOK)

	// The wallet is the verified claim, and nothing that the client sets.
	spent, other := member(1, wallet), e.app.Token("u", otherWallet)
	spent.with("Wallet: "+otherWallet, "X-Wallet: "+otherWallet).send(submit+"?access_token="+other, "").want(t, http.StatusTooManyRequests)
	spent.with("Authorization: Bearer "+other).send(submit, "").want(t, http.StatusBadRequest)
	e.visitor(1, "Authorization: bearer "+e.app.Token("u", wallet)+" \xff Bearer "+other).send(submit, "").want(t, http.StatusBadRequest)
	e.visitor(1).send(submit, "").want(t, http.StatusUnauthorized)
	e.visitor(1, "Authorization: Bearer "+app.New().Token("u", otherWallet)).send(submit, "").want(t, http.StatusUnauthorized)
	e.wantForwarded(6)
	e.noWayRound(spent, "POST", "/api/actions/submitApplication", "")
	member(1, "").passes(5, 6, http.StatusOK, submit, "")

	spent.passes(20, 21, http.StatusOK, "POST /api/actions/checkin", "")
	spent.passes(120, 121, http.StatusOK, "POST /api/actions/transitionApplication", "")

	// Before sign-in it is by address.
	e.visitor(3).passes(30, 31, http.StatusOK, "GET /api/auth/nonce", "")
	e.visitor(3).send("HEAD /api/auth/nonce", "").want(t, http.StatusTooManyRequests)
	e.visitor(3).passes(10, 11, http.StatusOK, "POST /api/auth/verify", "")
	e.visitor(4).send("POST /api/auth/verify", "").want(t, http.StatusOK)
	e.noWayRound(e.visitor(3), "GET", "/api/auth/nonce", "")
	e.noWayRound(e.visitor(3), "POST", "/api/auth/verify", "")
	e.wantOnlyHashes(wallet[2:12])
}
