// Package supabase tests the e-mail budget against the real Supabase Auth, with Postgres, Envoy, supabase-js and
// Chromium. All of them run on loopback, as do the mail server and the SMS hook that count what Auth sends.
//
//	go test -tags supabase ./test/supabase -v -timeout 20m -auth BINARY -gateway DIR
//
// Without the tag, it only checks that the stand-in in examples/demo/app passes the same cases as the real server.
package supabase

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

// The member is a confirmed user. scenarios.js signs in with the same values.
const (
	memberEmail = "member@example.test"
	memberPhone = "15550100"
	// memberToken in a call stands for the member's access token.
	memberToken = "member"
)

const contractBucket = 3

// authServer is the real Auth or the stand-in.
type authServer struct {
	url         string
	memberToken string
	outbox      *outbox
}

// authSettings are Auth's own defaults where they are zero.
type authSettings struct {
	bucket   int64
	interval time.Duration
}

// call is a request such as "POST /signup", and the answer that it should get.
type call struct {
	line, body, contentType string
	token, apiKey           string
	status                  int
	// code is the error_code, which is not checked if it is empty.
	code string
}

func send(t *testing.T, serverURL string, c call) (status int, body []byte) {
	t.Helper()
	method, path, _ := strings.Cut(c.line, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, serverURL+path, strings.NewReader(c.body))
	testenv.Must(t, err)
	request.Header.Set("Content-Type", cmp.Or(c.contentType, "application/json"))
	if c.apiKey != "" {
		request.Header.Set("Apikey", c.apiKey)
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response.StatusCode, body
}

// check makes a call, checks its answer, and returns the body.
func (s authServer) check(t *testing.T, c call) []byte {
	t.Helper()
	if c.token == memberToken {
		c.token = s.memberToken
	}
	status, body := send(t, s.url, c)
	if status != c.status {
		t.Fatalf("%s %.200s: got %d %s, want %d", c.line, c.body, status, body, c.status)
	}
	if c.code == "" {
		return body
	}
	var refusal struct {
		Status  int    `json:"code"`
		Code    string `json:"error_code"`
		Message string `json:"msg"`
	}
	testenv.Must(t, json.Unmarshal(body, &refusal))
	if refusal.Status != status || refusal.Code != c.code || refusal.Message == "" {
		t.Errorf("%s %s: got %s, want the status, a message and the code %s", c.line, c.body, body, c.code)
	}
	return body
}

// drain empties both buckets, and returns what was left in them. It is the only way to see how much was spent.
func (s authServer) drain(t *testing.T) messages {
	t.Helper()
	countAccepted := func(bodyFormat string) int64 {
		const mostCalls = 100
		for n := range int64(mostCalls) {
			status, body := send(t, s.url, call{line: "POST /otp", body: fmt.Sprintf(bodyFormat, n)})
			if status == http.StatusTooManyRequests {
				return n
			}
			if status != http.StatusOK {
				t.Fatalf("emptying a bucket: got %d %s", status, body)
			}
		}
		return mostCalls
	}
	return messages{mails: countAccepted(`{"email":"drain%d@example.test"}`), sms: countAccepted(`{"phone":"1777%04d"}`)}
}

func checkContract(t *testing.T, start func(*testing.T, authSettings) authServer) {
	for _, c := range contract {
		t.Run(c.name, func(t *testing.T) {
			settings := authSettings{bucket: contractBucket}
			if c.noInterval {
				settings.interval = time.Nanosecond
			}
			server := start(t, settings)
			for _, call := range c.calls {
				server.check(t, call)
			}
			if got := server.outbox.delivered(); got != c.delivered {
				t.Errorf("delivered %+v, want %+v", got, c.delivered)
			}
			left := server.drain(t)
			spent := messages{mails: contractBucket - left.mails, sms: contractBucket - left.sms}
			if spent != c.spent {
				t.Errorf("spent %+v, want %+v", spent, c.spent)
			}
		})
	}
}

func TestContractOfStandIn(t *testing.T) {
	checkContract(t, func(t *testing.T, settings authSettings) authServer {
		sent := new(outbox)
		auth := &app.Auth{Bucket: settings.bucket, Interval: settings.interval, Send: sent.deliver}
		server := httptest.NewServer(auth)
		t.Cleanup(server.Close)
		return authServer{url: server.URL, memberToken: auth.AddUser(memberEmail, memberPhone), outbox: sent}
	})
}
