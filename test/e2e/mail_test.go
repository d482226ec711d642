package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"rls/internal/testenv"
)

const (
	perClient = "{unit: hour, requests_per_unit: 5}\n        guards: {budget: 100, min_clients: 10}"
	signUp    = "POST /auth/v1/signup"
	// anyone is a new recipient in each of a visitor's passes.
	anyone = `{"email":"to#@example.com"}`
)

func TestOneClientCannotSilenceEverybody(t *testing.T) {
	capped := startEdge(t, changes{bucket: 20, limits: []string{perClient, "{unit: hour, requests_per_unit: 2}"}})
	capped.visitor(1).passes(2, 30, http.StatusOK, signUp, anyone)
	capped.wantForwarded(2)
	capped.visitor(2).send(signUp, `{"email":"b@example.com"}`).want(t, http.StatusOK, "mail was sent")

	control := startEdge(t, changes{bucket: 20, limits: []string{perClient, "{unlimited: true}"}})
	control.visitor(1).passes(20, 30, http.StatusOK, signUp, anyone)
	control.visitor(2).send(signUp, `{"email":"b@example.com"}`).want(t, http.StatusTooManyRequests, "the mail bucket is empty")
}

func wantMailRefusal(t *testing.T, r reply, mostSeconds int) {
	t.Helper()
	var body struct {
		Code      int    `json:"code"`
		ErrorCode string `json:"error_code"`
		Msg       string `json:"msg"`
	}
	testenv.Must(t, json.Unmarshal([]byte(r.want(t, http.StatusTooManyRequests).body), &body))
	if body.Code != 429 || body.ErrorCode != "over_email_send_rate_limit" || !strings.Contains(body.Msg, " "+r.header.Get("Retry-After")+" ") ||
		r.header.Get("Content-Type") != "application/json" {
		t.Errorf("got %s with the headers %v", r.body, r.header)
	}
	wantSeconds(t, r, "Retry-After", mostSeconds)
}

func TestMailRoutes(t *testing.T) {
	e := startEdge(t, changes{})
	for i, line := range []string{
		signUp, "POST /auth/v1/recover", "POST /auth/v1/otp", "POST /auth/v1/resend", "POST /auth/v1/magiclink", "PUT /auth/v1/user", "GET /auth/v1/reauthenticate",
	} {
		v := e.visitor(byte(10 + i))
		v.passes(5, 6, http.StatusOK, line, anyone)
		wantMailRefusal(t, v.send(signUp, `{"email":"new@example.com"}`), 3600)
		method, path, _ := strings.Cut(line, " ")
		e.noWayRound(v, method, path, `{"email":"new@example.com"}`)
	}
	e.wantForwarded(7 * 5)

	// What sends no mail does not count, even for a client that is at its limit.
	for _, free := range [][2]string{{signUp, "{}"}, {signUp, `{"email":""}`}, {"PUT /auth/v1/user", `{"password":"x"}`}, {"GET /auth/v1/user", ""}} {
		e.visitor(10).passes(7, 7, http.StatusOK, free[0], free[1])
	}

	// A recipient has one mail a minute, whoever asks, and the refusal costs the asker nothing.
	e.visitor(1).send(signUp, `{"email":"victim@example.com"}`).want(t, http.StatusOK)
	wantMailRefusal(t, e.visitor(2).send("POST /auth/v1/recover", `{"Email":"Victim@example.com"}`), 60)
	e.visitor(2).passes(5, 6, http.StatusOK, signUp, anyone)
	e.wantOnlyHashes("example.com", "victim")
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
		e.visitor(byte(1+i), c[0], "X-Upstream: 200").passes(5, 6, http.StatusOK, signUp, c[1])
	}
	for _, c := range uncertain {
		wantMailRefusal(t, e.visitor(1, c[0]).send(signUp, c[1]), 3600)
	}
	for i, c := range uncertain { // together they are one recipient
		if got := e.visitor(byte(20+i), c[0], "X-Upstream: 200").send(signUp, c[1]); i == 0 {
			got.want(t, http.StatusOK)
		} else {
			wantMailRefusal(t, got, 60)
		}
	}
	e.visitor(20).passes(4, 5, http.StatusOK, signUp, anyone)
}

func TestOnlyTheUpstreamsRefusalGivesMailSlotsBack(t *testing.T) {
	e := startEdge(t, changes{envoy: []string{"timeout: 15s", "timeout: 2s"}})
	// Envoy makes its second call after the client has its answer.
	calls := 0
	settle := func() {
		calls += 2
		awaitMetric(t, e.rls.Admin, fmt.Sprint(`ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} `, calls))
	}
	const same = `{"email":"a@example.com"}`
	for _, status := range []int{400, 422, 429, 500, 503, 504, 400} {
		e.visitor(1, fmt.Sprint("X-Upstream: ", status)).send(signUp, same).want(t, status)
		settle()
	}
	awaitMetric(t, e.rls.Admin, "rls_released_total 14")

	e.visitor(1, "X-Upstream: hang").send(signUp, same).want(t, http.StatusGatewayTimeout)
	settle()
	leaving := e.visitor(1, "X-Upstream: hang").open(signUp, `{"email":"b@example.com"}`)
	testenv.Await(t, "the request", func() bool { return e.forwarded.Load() == 9 })
	leaving.Close()
	settle()

	wantMailRefusal(t, e.visitor(2).send(signUp, same), 60)
	wantMailRefusal(t, e.visitor(2).send(signUp, `{"email":"b@example.com"}`), 60)
	e.visitor(1).passes(3, 4, http.StatusOK, signUp, anyone)
}

func TestLimitThatEndangersTheMailBudgetIsRefused(t *testing.T) {
	s := serve(t, shippedLimits(t))
	testenv.WriteFile(t, s.file, shippedLimits(t, perClient, strings.Replace(perClient, "5}", "11}", 1)))
	s.AwaitLog("10 clients could send 110 in an hour, over the budget of 100", 1)
	if _, code := run(t, testenv.Command{Path: binary, Args: []string{"serve", "--config", s.file}}); code != 1 {
		t.Errorf("exit code %d", code)
	}
}
