package e2e

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

// edge is Envoy on deploy/envoy.yaml, rls on config/limits.yaml, Redis, and what they protect.
type edge struct {
	*testing.T
	addr  string
	redis *testenv.Redis
	rls   *service
	envoy *testenv.Process
	app   *app.App
	// forwarded counts the requests that reached the application or the auth server.
	forwarded atomic.Int64
}

// changes are pairs of old and new text in the shipped files.
type changes struct {
	limits, envoy []string
	bucket        int64
	// handWritten replaces deploy/envoy.yaml with routes that send hand-written descriptors.
	handWritten bool
}

func startEdge(t *testing.T, c changes) *edge {
	t.Helper()
	testenv.Tool(t, "envoy")
	e := &edge{T: t, addr: testenv.FreeAddr(t), redis: startRedis(t), app: app.New()}
	e.rls = serve(t, shippedLimits(t, c.limits...), "--redis", e.redis.URL())
	addresses := testenv.Edge{Listen: e.addr, RLS: e.rls.GRPC, App: e.upstream(e.app), Auth: e.upstream(&app.Auth{Bucket: cmp.Or(c.bucket, 100)})}
	config := addresses.Config
	if c.handWritten {
		config = addresses.HandWrittenConfig
	}
	e.envoy = testenv.StartEnvoy(t, config(t, c.envoy...))
	e.envoy.AwaitPort(e.addr)
	return e
}

// upstream lets a request choose its fate in the header X-Upstream: a status, or "hang".
func (e *edge) upstream(next http.Handler) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != app.JWKSPath {
			e.forwarded.Add(1)
		}
		if status, err := strconv.Atoi(r.Header.Get("X-Upstream")); err == nil {
			w.WriteHeader(status)
		} else if r.Header.Get("X-Upstream") == "hang" {
			<-e.Context().Done()
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	e.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// visitor sends requests from a loopback address of its own, byte for byte as they are given.
type visitor struct {
	*testing.T
	to      string
	from    net.IP
	headers []string
}

func (e *edge) visitor(n byte, headers ...string) visitor {
	return visitor{e.T, e.addr, net.IPv4(127, 0, 1, n), headers}
}

func (v visitor) with(headers ...string) visitor {
	v.headers = append(append([]string{}, v.headers...), headers...)
	return v
}

// open sends a request such as "POST /path", and does not wait for the answer.
func (v visitor) open(line, body string) net.Conn {
	v.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: v.from}}).DialContext(context.Background(), "tcp", v.to)
	testenv.Must(v, err)
	testenv.Must(v, conn.SetDeadline(time.Now().Add(time.Minute)))
	headers := append([]string{"Host: edge.test", fmt.Sprint("Content-Length: ", len(body))}, v.headers...)
	fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n%s", line, strings.Join(headers, "\r\n"), body)
	return conn
}

func (v visitor) send(line, body string) reply {
	v.Helper()
	conn := v.open(line, body)
	defer conn.Close()
	method, _, _ := strings.Cut(line, " ")
	return readReply(http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method}))
}

// passes sends a request so many times, and checks that the first n get the status and the rest 429.
func (v visitor) passes(n, times, status int, line, body string) {
	v.Helper()
	for i := range times {
		if i == n {
			status = http.StatusTooManyRequests
		}
		if got := v.send(line, strings.ReplaceAll(body, "#", fmt.Sprint(v.from[15], "-", i))); got.status != status {
			v.Fatalf("%q, number %d: got %d %s, want %d", line, i+1, got.status, got.body, status)
		}
	}
}

func (e *edge) wantForwarded(n int64) {
	e.Helper()
	if got := e.forwarded.Load(); got != n {
		e.Fatalf("%d requests were forwarded, want %d", got, n)
	}
}

func wantSeconds(t *testing.T, r reply, header string, most int) {
	t.Helper()
	if n, err := strconv.Atoi(r.header.Get(header)); err != nil || n > most || n < max(most-45, 1) {
		t.Errorf("%s is %q, want nearly %d", header, r.header.Values(header), most)
	}
}

// spellings are ways to write /a/b that an application may take for it.
func spellings(path string) []string {
	last := strings.LastIndex(path, "/")
	dir, name := path[:last], path[last+1:]
	return []string{
		strings.ToUpper(path), path + "/", path + "?x=1", path + "?x=%ff", path + ";x", dir + ";x/" + name, "/" + dir + "//" + name, dir + `\` + name,
		dir + "/x/../" + name, dir + "/x/%2e%2e/" + name, dir + "/./" + name, fmt.Sprintf("%s/%%%x%s", dir, name[0], name[1:]),
		dir + "%2F" + name, dir + "%5c" + name, dir + "/x/..;/" + name, "/x/%2e%2E;y/" + path[1:], dir + "/.;/" + name, path + "#x", "http://edge.test" + path,
	}
}

// noWayRound checks, for a client that is at its limit, that no spelling reaches the application.
func (e *edge) noWayRound(v visitor, method, path, body string) {
	e.Helper()
	before := e.forwarded.Load()
	for _, spelling := range spellings(path) {
		if got := v.send(method+" "+spelling, body).status; got != http.StatusTooManyRequests && got != http.StatusBadRequest {
			e.Errorf("%s %s got %d", method, spelling, got)
		}
	}
	for _, header := range []string{"X-Forwarded-For: 192.0.2.77", "X-Forwarded-For: \xff", "X-Real-Ip: 192.0.2.77", "User-Agent: \xff", "Content-Type: \xff", "X-Envoy-Internal: true"} {
		v.with(header).send(method+" "+path, body).want(e.T, http.StatusTooManyRequests)
	}
	e.wantForwarded(before)
}

// wantOnlyHashes checks that Redis and the log of rls hold none of the texts, and that every key expires.
func (e *edge) wantOnlyHashes(texts ...string) {
	e.Helper()
	held := []string{e.rls.Log()}
	for _, key := range e.redis.Keys() {
		if held = append(held, key, e.redis.Client.Get(e.Context(), key).Val()); e.redis.Do("pttl", key) == "-1" {
			e.Errorf("%s does not expire", key)
		}
	}
	wantNotIn(e.T, strings.ToLower(strings.Join(held, "\n")), append(texts, "127.0.1.")...)
}

func TestNothingIsForwardedWhileRedisOrRLSIsDown(t *testing.T) {
	e := startEdge(t, changes{})
	v := e.visitor(1, "Authorization: Bearer "+e.app.Token("u", wallet))
	allRefused := func() {
		for _, line := range []string{
			"POST /api/actions/checkin", "GET /api/auth/nonce", "POST /api/login", "POST /api/ai", "GET /api/items",
			"POST /auth/v1/signup", "PUT /auth/v1/user", "GET /auth/v1/reauthenticate",
		} {
			v.send(line, `{"email":"a@example.com"}`).want(t, http.StatusServiceUnavailable)
		}
	}
	e.redis.Kill()
	allRefused()
	e.rls.Kill()
	allRefused()
	e.wantForwarded(0)
}

func TestUntrustedProxyIsNoticed(t *testing.T) {
	const warning = "all its clients share one limit"
	// Envoy trusts one hop, so that the client's address is a public one.
	e := startEdge(t, changes{envoy: []string{"xff_num_trusted_hops: 0", "xff_num_trusted_hops: 1"}})
	const login, body = "POST /api/login", `{"email":"a@example.com"}`
	e.visitor(1, "X-Forwarded-For: 192.0.2.1").send(login, body)
	wantNotIn(t, e.rls.Log(), warning)
	e.visitor(1, "X-Forwarded-For: 198.51.100.1, 192.0.2.1").send(login, body)
	e.rls.AwaitLog(warning, 1)

	e = startEdge(t, changes{})
	e.visitor(1, "X-Forwarded-For: 192.0.2.1").send("GET /api/anything", "")
	e.rls.AwaitLog(warning, 1)
}
