package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"rls/internal/testenv"
)

// readerLimits are for the hand-written Envoy configuration. Only the nonce's limit denies anything.
const readerLimits = envoyLimits + `
  - key: route
    value: nonce
    descriptors: [{key: remote_address, rate_limit: {unit: hour, requests_per_unit: 10}}]
`

const formType = "application/x-www-form-urlencoded"

var (
	noisyClient = net.IPv4(127, 0, 1, 1)
	otherClient = net.IPv4(127, 0, 1, 2)
)

// readerRig is rls behind an Envoy whose body reader and decisions share one cluster.
type readerRig struct {
	*testenv.Session
	rls    running
	addr   string
	length time.Duration
}

func (b *bench) reader(s *testenv.Session) {
	heading("The body reader and `/json` under abuse", "Load", "What another client sees", "Peak MiB", "Cores")
	for _, c := range []struct {
		name         string
		envoyChanges []string
		run          func(readerRig) string
	}{
		{name: "1,024 POSTs with no body, on one connection", run: readerRig.bodilessPosts},
		{name: "300 bodies of 1 MB, 20 ms apart, to an upstream that hangs", run: readerRig.bodiesInTurn},
		{name: "The same from 200 addresses, all ending at once", run: readerRig.bodiesAtOnce},
		{name: "8 connections post forms of 125,000 fields", envoyChanges: envoysDefaults, run: func(r readerRig) string {
			return r.postInALoop(formType, strings.Repeat("email=a&", 125_000))
		}},
		{name: "8 connections post JSON lists of 500,000 numbers", envoyChanges: envoysDefaults, run: func(r readerRig) string {
			return r.postInALoop("application/json", `{"x":[`+strings.Repeat("1,", 499_999)+"1]}")
		}},
		{name: "100 unfinished `/json` bodies of 4 MB", run: readerRig.unfinishedCalls},
	} {
		s.Scope(func(s *testenv.Session) {
			rig := b.startReaderRig(s, c.envoyChanges)
			start := time.Now()
			cpuBefore := cpuMicroseconds(s, rig.rls.PID())
			seen := c.run(rig)
			cores := (cpuMicroseconds(s, rig.rls.PID()) - cpuBefore) / float64(time.Since(start).Microseconds())
			row(c.name, seen, thousands(peakResidentMiB(s, rig.rls.PID())), fmt.Sprintf("%.2f", cores))
		})
	}
}

// envoysDefaults make the rate limit filter admit a request that is not decided within 20 ms.
var envoysDefaults = []string{"  timeout: 0.5s", "  timeout: 0.02s", "failure_mode_deny: true", "failure_mode_deny: false"}

func (b *bench) startReaderRig(s *testenv.Session, envoyChanges []string) readerRig {
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Query().Has("hang") {
			<-r.Context().Done()
		}
	}))
	s.Cleanup(upstream.Close)
	rig := readerRig{Session: s, rls: b.rls().start(s, readerLimits, b.redis), addr: testenv.FreeAddr(s), length: b.Length}
	app := upstream.Listener.Addr().String()
	edge := testenv.Edge{Listen: rig.addr, RLS: rig.rls.GRPC, App: app, Auth: app}
	testenv.StartEnvoy(s, edge.HandWrittenConfig(s, envoyChanges...)).AwaitPort(rig.addr)
	return rig
}

// probe sends requests from the other client, 5 ms apart, and says how many got 200.
func (r readerRig) probe(addr string, request []byte) string {
	var sent, passed int
	for end := time.Now().Add(r.length); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		sent++
		if r.passes(otherClient, addr, request) {
			passed++
		}
	}
	return fmt.Sprintf("%d of %d pass", passed, sent)
}

// passes sends a request on a connection of its own, because Envoy may close one after a refusal.
func (r readerRig) passes(from net.IP, addr string, request []byte) bool {
	conn := testenv.DialFrom(r, from, addr)
	defer conn.Close()
	if _, err := conn.Write(request); err != nil {
		return false
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (r readerRig) probeLogin() string {
	return "Logins: " + r.probe(r.addr, post("/api/login", `{"email":"a@example.com"}`))
}

func (r readerRig) bodilessPosts() string {
	testenv.SendPosts(r, testenv.DialFrom(r, noisyClient, r.addr), "/api/login", "", 1024)
	return r.probeLogin()
}

// startLargeBody sends a login of 1 MB, all but its closing brace.
func (r readerRig) startLargeBody(from net.IP) net.Conn {
	unfinished := `{"email":"b@example.com","padding":"` + strings.Repeat("x", 1_000_000) + `"`
	conn := testenv.DialFrom(r, from, r.addr)
	testenv.StartPost(conn, "/api/login?hang", "application/json", len(unfinished)+1)
	fmt.Fprint(conn, unfinished)
	return conn
}

func (r readerRig) bodiesInTurn() string {
	for range 300 {
		fmt.Fprint(r.startLargeBody(noisyClient), "}")
		time.Sleep(20 * time.Millisecond)
	}
	return r.probeLogin()
}

func (r readerRig) bodiesAtOnce() string {
	var conns []net.Conn
	for i := range 300 {
		conns = append(conns, r.startLargeBody(net.IPv4(127, 0, 2, byte(1+i%200))))
	}
	time.Sleep(200 * time.Millisecond) // Envoy reads what has been sent.
	for _, conn := range conns {
		fmt.Fprint(conn, "}")
	}
	return r.probeLogin()
}

func (r readerRig) postInALoop(contentType, body string) string {
	request := bytes.Replace(post("/api/login", body), []byte("application/json"), []byte(contentType), 1)
	end := time.Now().Add(r.length)
	var posters sync.WaitGroup
	defer posters.Wait()
	for range 8 {
		posters.Go(func() {
			for time.Now().Before(end) {
				r.passes(noisyClient, r.addr, request)
			}
		})
	}
	return "Under a limit of 10: " + r.probe(r.addr, []byte("GET /api/auth/nonce HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

func (r readerRig) unfinishedCalls() string {
	unfinished := []byte(strings.Repeat(" ", 4_000_000))
	for range 100 {
		conn := testenv.DialFrom(r, noisyClient, r.rls.HTTP)
		testenv.StartPost(conn, "/json", "application/json", len(unfinished)+1)
		// rls may never read the body. A write after it has closed the connection would end this program, by SIGPIPE.
		testenv.Must(r, conn.SetWriteDeadline(time.Now().Add(1500*time.Millisecond)))
		go func() { _, _ = conn.Write(unfinished) }()
	}
	const call = `{"domain":"edge","descriptors":[{"entries":[{"key":"route","value":"login"},{"key":"account","value":"a"}]}]}`
	return "Small calls: " + r.probe(r.rls.HTTP, post("/json", call))
}
