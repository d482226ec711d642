package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"rls/internal/testenv"
)

const (
	readerLogin = "POST /api/login"
	// slowWaitsPerClient and slowWaits are how many stalled requests the body reader keeps.
	slowWaitsPerClient = 64
	slowWaits          = 128
)

// routedLimits have the routes of testdata/released that these tests use, in the form that `rls envoy` takes.
const routedLimits = `
domain: edge
keys:
  account: {type: email, from: body.email}
descriptors:
  - key: route
    value: login
    requests: [POST /api/login]
    descriptors:
      - {key: remote_address, rate_limit: 5/minute}
      - {key: account, rate_limit: 5/minute}
  - key: route
    value: verify
    requests: [POST /api/auth/verify]
    descriptors:
      - {key: remote_address, rate_limit: 10/minute}
`

// readerEdge is Envoy and rls in front of an upstream that reads each body, and hangs if the query says so.
type readerEdge struct {
	*testing.T
	addr      string
	rls       *service
	forwarded atomic.Int64
}

func startReaderEdge(t *testing.T, envoy, limits string, envoyConfig func(e *readerEdge, upstream string) string) *readerEdge {
	t.Helper()
	testenv.Tool(t, envoy)
	e := &readerEdge{T: t, addr: testenv.FreeAddr(t), rls: serve(t, limits, "--redis", startRedis(t).URL())}
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		e.forwarded.Add(1)
		if r.URL.Query().Has("hang") {
			<-t.Context().Done()
		}
		fmt.Fprint(w, size, " bytes")
	}))
	t.Cleanup(upstream.Close)
	// The timeouts are long, so that a slow machine changes no answer.
	config := regexp.MustCompile(`(?m)^( +(message_)?timeout): [\d.]+s`).ReplaceAllString(envoyConfig(e, upstream.Listener.Addr().String()), "$1: 30s")
	testenv.StartEnvoyProgram(t, envoy, config).AwaitPort(e.addr)
	return e
}

// startReleasedEdge runs the files that users of rls-fields have copied, in which the reader and the decisions share
// one cluster.
func startReleasedEdge(t *testing.T, envoy string, c changes) *readerEdge {
	t.Helper()
	limits := testenv.Replace(t, testenv.ReadFile(t, "testdata/released/limits.yaml"), c.limits...)
	return startReaderEdge(t, envoy, limits, func(e *readerEdge, upstream string) string {
		return testenv.Replace(t, testenv.ReadFile(t, "testdata/released/envoy.yaml"), append([]string{
			"0.0.0.0, port_value: 10000}", "127.0.0.1, port_value: " + testenv.Port(e.addr) + "}",
			"port_value: 8081}", "port_value: " + testenv.Port(e.rls.GRPC) + "}",
			"port_value: 9000}", "port_value: " + testenv.Port(upstream) + "}",
			"port_value: 9999}", "port_value: " + testenv.Port(upstream) + "}",
		}, c.envoy...)...)
	})
}

func startRoutedEdge(t *testing.T, envoy, limits string) *readerEdge {
	t.Helper()
	return startReaderEdge(t, envoy, limits, func(e *readerEdge, upstream string) string {
		config := output(t, binary, "envoy", "--config", e.rls.file, "--listen", e.addr, "--upstream", upstream, "--rls", e.rls.GRPC)
		// The reader must hold up without the help of a lower bound on a connection's streams.
		return regexp.MustCompile(`max_concurrent_streams: \d+`).ReplaceAllString(config, "max_concurrent_streams: 1024")
	})
}

// inBothModes runs a test with rls-fields and with rls-domain, on each version of Envoy. With generous set, logins
// are as good as unlimited.
func inBothModes(t *testing.T, generous bool, test func(*testing.T, *readerEdge)) {
	var released changes
	routed := routedLimits
	if generous {
		released.limits = []string{"minute, requests_per_unit: 5}", "minute, requests_per_unit: 100000}"}
		routed = testenv.Replace(t, routed, " 5/minute", " 100000/minute")
	}
	for _, envoy := range testenv.Envoys {
		t.Run(envoy+"/released", func(t *testing.T) { test(t, startReleasedEdge(t, envoy, released)) })
		t.Run(envoy+"/generated", func(t *testing.T) { test(t, startRoutedEdge(t, envoy, routed)) })
	}
}

func (e *readerEdge) client(n byte) visitor {
	return visitor{T: e.T, to: e.addr, from: net.IPv4(127, 0, 1, n)}
}

func (e *readerEdge) dial(n byte) net.Conn { return testenv.DialFrom(e, e.client(n).from, e.addr) }

func (e *readerEdge) awaitAwaited(bodies int) {
	e.Helper()
	awaitMetric(e.T, e.rls.Admin, fmt.Sprint("rls_body_reader_awaited_bodies ", bodies))
}

// wantLimitsApply checks that a new client gets its limits and no more, with a body field and without one.
func (e *readerEdge) wantLimitsApply(n byte) {
	e.Helper()
	e.client(n).passes(5, 7, http.StatusOK, readerLogin, `{"email":"#@example.com"}`)
	e.client(n).passes(10, 12, http.StatusOK, "POST /api/auth/verify", "{}")
}

func (e *readerEdge) metric(name string) float64 {
	e.Helper()
	_, rest, _ := strings.Cut(get(e.rls.Admin, "/metrics").body, "\n"+name+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	testenv.Must(e, err)
	return value
}

func awaitReply(conn net.Conn) reply { return readReply(http.ReadResponse(bufio.NewReader(conn), nil)) }

func paddedLogin(size int) string {
	return `{"email":"large@example.com","padding":"` + strings.Repeat("x", size) + `"}`
}

func TestBodilessPostsDoNotAffectOtherClients(t *testing.T) {
	inBothModes(t, false, func(t *testing.T, e *readerEdge) {
		posts := testenv.SendPosts(t, e.dial(1), "/api/login", "", 1024)
		testenv.Await(t, "the refusals", func() bool { return posts.Answered(http.StatusTooManyRequests) >= 1024-slowWaitsPerClient })
		e.awaitAwaited(slowWaitsPerClient)
		if got := e.metric(`rls_body_reader_refused_total{reason="client_full"}`); got != 1024-slowWaitsPerClient {
			t.Errorf("%v refusals were counted, want %d", got, 1024-slowWaitsPerClient)
		}
		e.wantLimitsApply(2)
		e.wantLimitsApply(1) // Not even a client at the same address is affected.
	})
}

func TestManyStalledClientsDoNotStopDecisions(t *testing.T) {
	inBothModes(t, false, func(t *testing.T, e *readerEdge) {
		const clients, each = 64, 32
		var all []*testenv.Posts
		for n := range byte(clients) {
			all = append(all, testenv.SendPosts(t, e.dial(100+n), "/api/login", "", each))
		}
		testenv.Await(t, "the refusals", func() bool {
			refused := 0
			for _, posts := range all {
				refused += posts.Answered(http.StatusServiceUnavailable)
			}
			return refused >= clients*each-slowWaits
		})
		e.wantLimitsApply(1)
	})
}

func TestReaderNeverFailsOpenAtItsBounds(t *testing.T) {
	e := startReleasedEdge(t, "envoy", changes{envoy: []string{"message_timeout: 0.5s", "message_timeout: 0.5s\n              failure_mode_allow: true"}})
	var conns []net.Conn
	for i := range slowWaitsPerClient + 1 {
		conns = append(conns, e.dial(1))
		testenv.StartPost(conns[i], "/auth/v1/otp", "application/json", 2)
	}
	replies := make(chan reply, len(conns))
	for _, conn := range conns {
		go func() { replies <- awaitReply(conn) }()
	}
	refused := (<-replies).want(t, http.StatusTooManyRequests, "unfinished requests")
	wantIn(t, refused.header.Get("Retry-After"), "1")
	if got := e.forwarded.Load(); got != 0 {
		t.Errorf("%d requests were forwarded, want none", got)
	}
}

func TestBurstFromOneAddressPasses(t *testing.T) {
	inBothModes(t, true, func(t *testing.T, e *readerEdge) {
		count := 300
		if strings.HasSuffix(t.Name(), "/generated") {
			count = 1000 // Its reader has a cluster of its own, and so higher bounds.
		}
		posts := testenv.SendPosts(t, e.dial(1), "/api/login", `{"email":"a@example.com"}`, count)
		testenv.Await(t, "the answers", func() bool {
			return posts.Answered(http.StatusOK, http.StatusTooManyRequests, http.StatusServiceUnavailable) == count
		})
		if got := posts.Answered(http.StatusOK); got != count {
			t.Errorf("%d requests passed, want all %d", got, count)
		}
	})
}

func TestBodiesAreNotKeptWhileTheUpstreamHangs(t *testing.T) {
	inBothModes(t, true, func(t *testing.T, e *readerEdge) {
		const count = 10
		body := paddedLogin(1_000_000)
		// On a slow machine the reader reaches its share of the CPU, and refuses some of the bodies.
		for sent := int64(1); e.forwarded.Load() < count; sent++ {
			conn := e.client(1).open(readerLogin+"?hang", body)
			t.Cleanup(func() { conn.Close() })
			testenv.Await(t, "the request to be forwarded or refused", func() bool {
				return e.forwarded.Load()+int64(e.metric(`rls_body_reader_refused_total{reason="busy"}`)) >= sent
			})
		}
		e.awaitAwaited(0)
		wantNotIn(t, get(e.rls.Admin, "/debug/pprof/goroutine?debug=1").want(t, http.StatusOK).body, "bodyreader.")
	})
}

func TestCostlyBodiesLetNobodyPastALimit(t *testing.T) {
	inBothModes(t, false, func(t *testing.T, e *readerEdge) {
		form := strings.Repeat("email=a&", 125_000)
		var posters sync.WaitGroup
		for range 8 {
			conn := e.dial(1)
			posters.Go(func() {
				for range 5 {
					testenv.StartPost(conn, "/api/login", "application/x-www-form-urlencoded", len(form))
					fmt.Fprint(conn, form)
					if got := awaitReply(conn); got.status != http.StatusTooManyRequests && got.status != http.StatusServiceUnavailable {
						t.Errorf("a form with too many fields got %d %s, want 429 or 503", got.status, got.body)
					}
				}
			})
		}
		defer posters.Wait()
		e.wantLimitsApply(2)
	})
}

func TestUploadIsBufferedOnlyWhereAFieldIsNeeded(t *testing.T) {
	inBothModes(t, false, func(t *testing.T, e *readerEdge) {
		// Envoy answers 413 to a body over 1 MiB that it has to buffer.
		upload := strings.Repeat("x", 5_000_000)
		e.client(1).send("POST /upload", upload).want(t, http.StatusOK, "5000000 bytes")
		e.client(1).send("POST /api/auth/verify", upload).want(t, http.StatusOK, "5000000 bytes")
	})
}

func TestNeededBodyOverTheLargestSizeIsRefused(t *testing.T) {
	inBothModes(t, false, func(t *testing.T, e *readerEdge) {
		padding := 1<<20 - len(paddedLogin(0))
		e.client(1).send(readerLogin, paddedLogin(padding)).want(t, http.StatusOK)
		e.client(1).send(readerLogin, paddedLogin(padding+1)).want(t, http.StatusRequestEntityTooLarge)
	})
}

func TestListedFieldsHaveTypesAndDottedNames(t *testing.T) {
	e := startReleasedEdge(t, "envoy", changes{
		limits: []string{"  account: email\n", "", "value: unreadable #", "value: eth_getLogs #"},
		envoy:  []string{"value: email}", `value: "call.method:text"}`, "path: [key: email]}, default_value", "path: [key: call.method]}, default_value"},
	})
	e.client(1).send(readerLogin, `{"call":{"method":"eth_getLogs"}}`).want(t, http.StatusTooManyRequests)
	e.client(1).send(readerLogin, `{"call":{"method":"eth_call"}}`).want(t, http.StatusOK)
}

func TestUnknownFieldTypeIsRefusedAndLogged(t *testing.T) {
	e := startReleasedEdge(t, "envoy", changes{envoy: []string{"value: email}", `value: "email:emial"}`}})
	e.client(1).send(readerLogin, `{"email":"a@example.com"}`).want(t, http.StatusServiceUnavailable, "misconfigured")
	e.rls.AwaitLog("email:emial", 1)
}

func TestFieldsAreChosenAgainWhenTheBodyArrives(t *testing.T) {
	e := startRoutedEdge(t, "envoy", routedLimits)
	const body = `{"email":"a@example.com","user":{"plan":"closed"}}`
	conn := e.dial(1)
	testenv.StartPost(conn, "/api/login", "application/json", len(body))
	e.awaitAwaited(1)

	testenv.WriteFile(t, e.rls.file, testenv.Replace(t, routedLimits,
		"keys:", "keys:\n  plan: {from: body.user.plan}",
		"      - {key: account,", "      - {key: plan, value: closed, rate_limit: 0/minute}\n      - {key: account,"))
	awaitMetric(t, e.rls.Admin, "ratelimit_service_config_load_success 2")
	fmt.Fprint(conn, body)
	awaitReply(conn).want(t, http.StatusTooManyRequests)
	e.client(1).send(readerLogin, `{"email":"a@example.com","user":{"plan":"open"}}`).want(t, http.StatusOK)
}

func TestUnfinishedJSONCallsAreBounded(t *testing.T) {
	s := serve(t, perHour(10))
	const count, fitting = 20, 4
	start := strings.Repeat(" ", 40_000)
	replies := make(chan reply, count)
	var conns []net.Conn
	for range count {
		conn := testenv.DialFrom(t, net.IPv4(127, 0, 0, 1), s.HTTP)
		conns = append(conns, conn)
		testenv.StartPost(conn, "/json", "application/json", 4_000_000)
		fmt.Fprint(conn, start)
		go func() { replies <- awaitReply(conn) }()
	}
	for range count - fitting {
		(<-replies).want(t, http.StatusServiceUnavailable, "too many large calls")
	}
	askJSON(s.HTTP, request("d", "k=small")).want(t, http.StatusOK)

	for _, conn := range conns {
		conn.Close()
	}
	askJSON(s.HTTP, request("d", "k="+strings.Repeat("x", 1_000_000))).want(t, http.StatusOK)
}
