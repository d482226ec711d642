// Package e2e runs the built binary with real Redis, Envoy, Node and Chromium, all on loopback.
package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	"rls/internal/testenv"
)

// binary is rls, built with the race detector if the tests are.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rls")
	if err == nil {
		var flags []string
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			flags = append(flags, "-race")
		}
		binary, err = testenv.Build(dir, flags...)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

func startRedis(t *testing.T) *testenv.Redis { return testenv.StartRedis(t, testenv.RedisOptions{}) }

// service is rls on a limit file of its own.
type service struct {
	*testenv.Service
	t    *testing.T
	file string
}

func serve(t *testing.T, limits string, flags ...string) *service {
	t.Helper()
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "limits.yaml"), limits)
	args := append([]string{"--config", file, "--redis-timeout", "10s"}, flags...)
	return &service{testenv.StartRLS(t, testenv.Command{Path: binary, Args: args}), t, file}
}

func shippedLimits(t *testing.T, changes ...string) string {
	return testenv.Replace(t, testenv.ReadFile(t, testenv.Root("config", "limits.yaml")), changes...)
}

// perHour is a domain d with one limit for each value of the key k.
func perHour(count int) string {
	return fmt.Sprintf("domain: d\ndescriptors: [{key: k, rate_limit: {unit: hour, requests_per_unit: %d}}]\n", count)
}

// request takes each descriptor as "key=value key=value".
func request(domain string, descriptors ...string) *rlsv3.RateLimitRequest {
	r := &rlsv3.RateLimitRequest{Domain: domain}
	for _, text := range descriptors {
		d := new(common.RateLimitDescriptor)
		for word := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(word, "=")
			d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		r.Descriptors = append(r.Descriptors, d)
	}
	return r
}

func connect(t *testing.T, addr string, config *tls.Config, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	creds := insecure.NewCredentials()
	if config != nil {
		creds = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient(addr, append(opts, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())...)
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func call(conn *grpc.ClientConn, r *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	return rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(context.Background(), r)
}

func mustCall(t *testing.T, conn *grpc.ClientConn, r *rlsv3.RateLimitRequest) *rlsv3.RateLimitResponse {
	t.Helper()
	response, err := call(conn, r)
	testenv.Must(t, err)
	return response
}

func admitted(response *rlsv3.RateLimitResponse) bool {
	return response.GetOverallCode() == rlsv3.RateLimitResponse_OK
}

func countAdmitted(t *testing.T, conn *grpc.ClientConn, times int, r *rlsv3.RateLimitRequest) (n int) {
	t.Helper()
	for range times {
		if admitted(mustCall(t, conn, r)) {
			n++
		}
	}
	return n
}

// reply is an HTTP response. Its status is 0 if there was none.
type reply struct {
	status int
	header http.Header
	body   string
}

func readReply(response *http.Response, err error) reply {
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}
}

// fetchWith takes headers as "Name: value".
func fetchWith(config *tls.Config, method, url, body string, headers ...string) reply {
	r, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	if err != nil {
		return reply{body: err.Error()}
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Add(name, value)
		}
	}
	return readReply((&http.Transport{DisableKeepAlives: true, TLSClientConfig: config}).RoundTrip(r))
}

func fetch(method, url, body string, headers ...string) reply {
	return fetchWith(nil, method, url, body, headers...)
}

func get(addr, path string, headers ...string) reply {
	return fetch(http.MethodGet, "http://"+addr+path, "", headers...)
}

func askJSON(addr string, r *rlsv3.RateLimitRequest, headers ...string) reply {
	return fetch(http.MethodPost, "http://"+addr+"/json", protojson.Format(r), headers...)
}

func (r reply) want(t *testing.T, status int, inBody ...string) reply {
	t.Helper()
	if r.status != status {
		t.Fatalf("got %d %.500s, want %d", r.status, r.body, status)
	}
	wantIn(t, r.body, inBody...)
	return r
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.6000s", part, text)
		}
	}
}

func wantNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%.6000s", part, text)
		}
	}
}

func awaitMetric(t *testing.T, addr, line string) {
	t.Helper()
	testenv.Await(t, line, func() bool { return strings.Contains(get(addr, "/metrics").body, "\n"+line+"\n") })
}

// run runs a program to its end, and returns all that it printed with its exit code.
func run(t *testing.T, command testenv.Command) (string, int) {
	t.Helper()
	p := testenv.Start(t, command)
	code := p.Wait()
	return p.Log(), code
}

// output returns what a tool prints when it succeeds.
func output(t *testing.T, tool string, args ...string) string {
	t.Helper()
	var problems strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...)
	cmd.Stderr = &problems
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", tool, err, text, &problems)
	}
	return string(text)
}
