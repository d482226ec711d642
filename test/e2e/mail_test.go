package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rls/internal/testenv"
)

const (
	// perClient is the limit on a client's mails in the shipped file.
	perClient = `rate_limit: 5/hour
        # The budget is GOTRUE_RATE_LIMIT_EMAIL_SENT. This file is refused if fewer clients could empty it.
        guards: {budget: 30, min_clients: 6}`
	signUp   = "POST /auth/v1/signup"
	sendCode = "POST /auth/v1/otp"
	// anyone and anyPhone are a new recipient in each of a visitor's passes.
	anyone   = `{"email":"to#@example.com","password":"long enough"}`
	anyPhone = `{"phone":"1555#","password":"long enough"}`
	// upstreamAccepts stands in for a signed-in user, or for a parser that takes more than Auth's.
	upstreamAccepts = "X-Upstream: 200"
)

func TestOneClientCannotSilenceEverybody(t *testing.T) {
	capped := startEdge(t, changes{bucket: 30})
	capped.visitor(1).passes(5, 40, http.StatusOK, signUp, anyone)
	capped.wantForwarded(5)
	capped.visitor(2).passes(5, 5, http.StatusOK, signUp, anyone)

	control := startEdge(t, changes{bucket: 30, limits: []string{perClient, "rate_limit: {unlimited: true}"}})
	control.visitor(1).passes(30, 40, http.StatusOK, signUp, anyone)
	control.visitor(2).send(sendCode, `{"email":"b@example.com"}`).want(t, http.StatusTooManyRequests, "the mail bucket is empty")
}

func TestGuidesRuleForAServerIsCleanAndLimitsEachVisitor(t *testing.T) {
	const recipientRule = "      - {key: recipient_hash, rate_limit: 1/60s}\n"
	lines := strings.SplitAfter(blockWith(t, "docs/email.md", "yaml", "x-visitor-address"), "\n")
	key := lines[1]
	rule := testenv.Replace(t, lines[3], "10.0.0.5", "127.0.1.9")
	limits := testenv.ReadFile(t, testenv.Root("config", "limits.yaml"))
	limits = testenv.Replace(t, limits, "  phone: {", key+"  phone: {")
	limits = testenv.Replace(t, limits, recipientRule, rule+recipientRule)

	s := newSite(t, limits)
	keys := testenv.WriteFile(t, filepath.Join(t.TempDir(), "keys.json"), `{"keys":[{"kty":"oct","alg":"HS256","k":"c2VjcmV0"}]}`)
	s.startChecked(testenv.Envoys[0], s.bootstrap("--jwks", keys, "--issuer", "test"))
	s.client(9, "X-Visitor-Address: 192.0.2.1").passes(5, 6, http.StatusOK, signUp, anyone)
	s.client(9, "X-Visitor-Address: 192.0.2.2").send(signUp, `{"email":"b@example.com"}`).want(t, http.StatusOK)
}

func wantMailRefusal(t *testing.T, r reply, mostSeconds int) {
	t.Helper()
	wantAuthRefusal(t, r, "over_email_send_rate_limit", mostSeconds)
}

func wantSMSRefusal(t *testing.T, r reply, mostSeconds int) {
	t.Helper()
	wantAuthRefusal(t, r, "over_sms_send_rate_limit", mostSeconds)
}

// wantAuthRefusal checks that a denial has the form of Auth's own errors.
func wantAuthRefusal(t *testing.T, r reply, errorCode string, mostSeconds int) {
	t.Helper()
	var body struct {
		Code      int    `json:"code"`
		ErrorCode string `json:"error_code"`
		Msg       string `json:"msg"`
	}
	testenv.Must(t, json.Unmarshal([]byte(r.want(t, http.StatusTooManyRequests).body), &body))
	if body.Code != http.StatusTooManyRequests || body.ErrorCode != errorCode {
		t.Errorf("got %s, want the code 429 and the error code %s", r.body, errorCode)
	}
	if got := r.header.Get("Content-Type"); got != "application/json" {
		t.Errorf("Content-Type is %q", got)
	}
	wantIn(t, body.Msg, " "+r.header.Get("Retry-After")+" ")
	wantSeconds(t, r, "Retry-After", mostSeconds)
}

func TestMailRoutes(t *testing.T) {
	e := startEdge(t, changes{})
	for i, line := range []string{
		signUp, "POST /auth/v1/recover", sendCode, "POST /auth/v1/resend", "POST /auth/v1/magiclink", "PUT /auth/v1/user", "GET /auth/v1/reauthenticate",
	} {
		v := e.visitor(byte(10+i), upstreamAccepts)
		v.passes(5, 6, http.StatusOK, line, anyone)
		wantMailRefusal(t, v.send(signUp, `{"email":"new@example.com"}`), 3600)
		method, path, _ := strings.Cut(line, " ")
		e.noWayRound(v, method, path, `{"email":"new@example.com"}`)
	}
	e.wantForwarded(7 * 5)

	// What sends no mail does not count, even for a client that is at its limit.
	atLimit := e.visitor(10, upstreamAccepts)
	atLimit.passes(7, 7, http.StatusOK, signUp, "{}")
	atLimit.passes(7, 7, http.StatusOK, signUp, `{"email":""}`)
	atLimit.passes(7, 7, http.StatusOK, "PUT /auth/v1/user", `{"password":"x"}`)
	atLimit.passes(7, 7, http.StatusOK, "GET /auth/v1/user", "")

	// Auth finds the user by phone, and sends mail.
	wantMailRefusal(t, atLimit.send("POST /auth/v1/resend", `{"type":"email_change","phone":"15550100"}`), 3600)

	// A recipient has one mail a minute, whoever asks, and the refusal costs the asker nothing.
	e.visitor(1).send(sendCode, `{"email":"victim@example.com"}`).want(t, http.StatusOK)
	wantMailRefusal(t, e.visitor(2).send("POST /auth/v1/recover", `{"Email":"Victim@example.com"}`), 60)
	e.visitor(2).passes(5, 6, http.StatusOK, signUp, anyone)
	e.wantOnlyHashes("example.com", "victim")
}

func TestSMSRoutes(t *testing.T) {
	e := startEdge(t, changes{})
	for i, line := range []string{signUp, sendCode, "POST /auth/v1/resend", "PUT /auth/v1/user"} {
		v := e.visitor(byte(10+i), upstreamAccepts)
		v.passes(5, 6, http.StatusOK, line, anyPhone)
		wantSMSRefusal(t, v.send(sendCode, `{"phone":"15550100"}`), 3600)
	}
	e.visitor(10).passes(5, 6, http.StatusOK, signUp, anyone) // Mail has its own allowance.

	e.visitor(1).send(sendCode, `{"phone":"+1 555 0100"}`).want(t, http.StatusOK)
	wantSMSRefusal(t, e.visitor(2).send(sendCode, `{"phone":"15550100"}`), 60)
	e.wantOnlyHashes("15550100", "555 0100")
}

func TestBrowserMayReadAMailRefusal(t *testing.T) {
	const origin = "https://app.example.com"
	e := startEdge(t, changes{})
	page := e.visitor(1, "Origin: "+origin)
	page.passes(5, 5, http.StatusOK, signUp, anyone)

	asking := page.with("Access-Control-Request-Method: POST", "Access-Control-Request-Headers: apikey,authorization")
	preflight := asking.send("OPTIONS /auth/v1/signup", "").want(t, http.StatusOK)
	wantIn(t, preflight.header.Get("Access-Control-Allow-Headers"), "apikey", "authorization")

	refusal := page.send(sendCode, `{"email":"new@example.com"}`)
	wantMailRefusal(t, refusal, 3600)
	wantIn(t, refusal.header.Get("Access-Control-Allow-Origin"), origin)
	wantIn(t, refusal.header.Get("Access-Control-Expose-Headers"), "retry-after")
}

func TestNoBodyEscapesTheMailBudget(t *testing.T) {
	e := startEdge(t, changes{})
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	fmt.Fprint(zip, `{"email":"z@example.com"}`)
	testenv.Must(t, zip.Close())

	const form = "Content-Type: application/x-www-form-urlencoded"
	certain := [][2]string{
		{"Content-Type: application/json", `{"Email":"to#@example.com"}`}, {"Content-Type: text/plain", anyone}, {form, anyone}, {form, "email=to#@example.com"},
		{"Content-Type: multipart/form-data; boundary=B", "--B\r\nContent-Disposition: form-data; name=email\r\n\r\nto#@example.com\r\n--B--\r\n"},
	}
	uncertain := [][2]string{
		{"Content-Type: application/json", `{"email":"a@example.com","EMAIL":"b@example.com"}`}, {"Content-Type: application/json", `{"email":"c@example.com"`},
		{"Content-Encoding: gzip", compressed.String()}, {"Content-Type: application/json", "email=d@example.com"}, {form, `{"email":"e@example.com","x":"&email=f&"}`},
	}
	for i, c := range certain {
		e.visitor(byte(1+i), c[0], upstreamAccepts).passes(5, 6, http.StatusOK, signUp, c[1])
	}
	for _, c := range uncertain {
		wantMailRefusal(t, e.visitor(1, c[0]).send(signUp, c[1]), 3600)
	}
	for i, c := range uncertain { // together they are one recipient
		if got := e.visitor(byte(20+i), c[0], upstreamAccepts).send(signUp, c[1]); i == 0 {
			got.want(t, http.StatusOK)
		} else {
			wantMailRefusal(t, got, 60)
		}
	}
	e.visitor(20).passes(4, 5, http.StatusOK, signUp, anyone)
}

// awaitDecisions waits until rls has answered so many calls. Envoy makes the call that releases a request's slots
// after the client has its answer.
func (e *edge) awaitDecisions(n int) {
	e.Helper()
	awaitMetric(e.T, e.rls.Admin, fmt.Sprint(`ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} `, n))
}

func TestOnlyRefusalsThatSpentNothingGiveSlotsBack(t *testing.T) {
	e := startEdge(t, changes{})
	const mail, sms = `{"email":"to#@example.com"}`, `{"phone":"1555#"}`
	decisions := 0
	visitors := byte(0)
	for _, c := range []struct {
		body           string
		released, kept []int
	}{
		{mail, []int{401, 403, 422, 429}, []int{200, 400, 500, 503, 504}},
		{sms, []int{400, 401, 403, 429}, []int{200, 422, 500, 504}},
	} {
		for _, status := range slices.Concat(c.released, c.kept) {
			visitors++
			v := e.visitor(visitors, fmt.Sprint("X-Upstream: ", status))
			body := strings.ReplaceAll(c.body, "#", fmt.Sprint(visitors))
			v.send(sendCode, body).want(t, status)
			decisions += 2
			e.awaitDecisions(decisions)

			retry := e.visitor(visitors, upstreamAccepts).send(sendCode, body)
			if slices.Contains(c.released, status) {
				retry.want(t, http.StatusOK)
				decisions += 2
			} else {
				retry.want(t, http.StatusTooManyRequests)
				decisions++
			}
		}
	}
}

func TestCallsThatCanSpendBeforeA4xxKeepTheirSlots(t *testing.T) {
	e := startEdge(t, changes{})
	lines := []string{"PUT /auth/v1/user", "POST /auth/v1/resend", "GET /auth/v1/reauthenticate"}
	for i, line := range lines {
		e.visitor(byte(1+i), "X-Upstream: 422").passes(5, 8, http.StatusUnprocessableEntity, line, anyone)
	}
	e.visitor(10, "X-Upstream: 403").passes(5, 8, http.StatusForbidden, "PUT /auth/v1/user", anyPhone)
}

func TestTimeoutOrDisconnectKeepsMailSlots(t *testing.T) {
	e := startEdge(t, changes{envoy: []string{"timeout: 15s", "timeout: 2s"}})
	e.visitor(1, "X-Upstream: hang").send(signUp, `{"email":"a@example.com"}`).want(t, http.StatusGatewayTimeout)
	leaving := e.visitor(1, "X-Upstream: hang").open(signUp, `{"email":"b@example.com"}`)
	testenv.Await(t, "the request", func() bool { return e.forwarded.Load() == 2 })
	leaving.Close()
	e.awaitDecisions(4)

	wantMailRefusal(t, e.visitor(2).send(signUp, `{"email":"a@example.com"}`), 60)
	wantMailRefusal(t, e.visitor(2).send(signUp, `{"email":"b@example.com"}`), 60)
	e.visitor(1).passes(3, 4, http.StatusOK, signUp, anyone)
}

func TestLimitThatEndangersTheMailBudgetIsRefused(t *testing.T) {
	s := serve(t, shippedLimits(t))
	testenv.WriteFile(t, s.file, shippedLimits(t, perClient, strings.Replace(perClient, "5/hour", "6/hour", 1)))
	s.AwaitLog("6 clients could send 36 in an hour, over the budget of 30", 1)
	if _, code := run(t, testenv.Command{Path: binary, Args: []string{"serve", "--config", s.file}}); code != 1 {
		t.Errorf("exit code %d", code)
	}
}
