package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// onEachEnvoy runs a test on the newest and the oldest Envoy that generated configurations are for.
func onEachEnvoy(t *testing.T, test func(t *testing.T, program string)) {
	for _, program := range testenv.Envoys {
		t.Run(program, func(t *testing.T) {
			testenv.Tool(t, program)
			test(t, program)
		})
	}
}

// runRLS returns the output of a command that must succeed.
func runRLS(t *testing.T, args ...string) string {
	t.Helper()
	log, code := run(t, testenv.Command{Path: binary, Args: args})
	if code != 0 {
		t.Fatalf("rls %q: exit %d\n%s", args, code, log)
	}
	return log
}

// site is rls and an application, for an Envoy whose configuration comes from `rls envoy`.
type site struct {
	t         *testing.T
	addresses testenv.Edge
	rls       *service
	envoy     *testenv.Process
}

// startSiteApp starts an application that reads the whole body, and answers with its length and the status that
// X-Upstream names. After an upgrade it echoes.
func startSiteApp(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err == nil {
				fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
				_, _ = io.Copy(conn, conn)
				conn.Close()
			}
			return
		}
		length, _ := io.Copy(io.Discard, r.Body)
		if status, err := strconv.Atoi(r.Header.Get("X-Upstream")); err == nil {
			w.WriteHeader(status)
		}
		fmt.Fprintf(w, "read %d bytes", length)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func newSite(t *testing.T, limits string) *site {
	s := &site{t: t, rls: serve(t, limits)}
	s.addresses = testenv.Edge{Listen: testenv.FreeAddr(t), RLS: s.rls.GRPC, App: startSiteApp(t)}
	return s
}

// bootstrap returns the output of `rls envoy`. It gives the upstream and rls by name.
func (s *site) bootstrap(flags ...string) string {
	s.t.Helper()
	return runRLS(s.t, append([]string{
		"envoy", "--config", s.rls.file, "--listen", s.addresses.Listen,
		"--upstream", "localhost:" + testenv.Port(s.addresses.App), "--rls", "localhost:" + testenv.Port(s.addresses.RLS),
	}, flags...)...)
}

// startChecked starts Envoy on a configuration that must pass `rls check --strict`.
func (s *site) startChecked(program, config string) {
	s.t.Helper()
	runRLS(s.t, "check", "--strict", "--envoy", testenv.WriteFile(s.t, filepath.Join(s.t.TempDir(), "envoy.yaml"), config), s.rls.file)
	s.start(program, config)
}

func (s *site) start(program, config string) {
	s.t.Helper()
	s.envoy = testenv.StartEnvoyProgram(s.t, program, config)
	s.envoy.AwaitPort(s.addresses.Listen)
}

func (s *site) client(n byte, headers ...string) visitor {
	return visitor{T: s.t, to: s.addresses.Listen, from: net.IPv4(127, 0, 1, n), headers: headers}
}

const loginByAccount = `
domain: site
keys: {account: {type: email, from: body.email}}
descriptors:
  - {key: account, requests: [POST /login], rate_limit: 1/hour}
`

func TestGeneratedBootstrap(t *testing.T) {
	onEachEnvoy(t, func(t *testing.T, program string) {
		s := newSite(t, loginByAccount)
		s.startChecked(program, s.bootstrap("--trusted-hops", "1"))
		v := s.client(1, "X-Forwarded-For: 192.0.2.7")
		v.passes(1, 2, http.StatusOK, "POST /login?secret=1", `{"email":"a@example.com"}`)
		v.send("POST /login", `{"email":"b@example.com"}`).want(t, http.StatusOK)
		s.envoy.AwaitLog("Z 192.0.2.7 POST /login 429 request_rate_limited denied_by=account\n", 1)
		wantNotIn(t, s.envoy.Log(), "secret=1", "eprecated")

		v.send("POST /upload", strings.Repeat("x", 5<<20)).want(t, http.StatusOK, "read 5242880 bytes")
		s.rls.Kill()
		v.send("GET /", "").want(t, http.StatusServiceUnavailable)
		v.send("POST /upload", "x").want(t, http.StatusServiceUnavailable)
	})
}

func TestBootstrapServesAndLimitsHTTP10(t *testing.T) {
	const body = `{"email":"a@example.com"}`
	onEachEnvoy(t, func(t *testing.T, program string) {
		s := newSite(t, loginByAccount)
		s.startChecked(program, s.bootstrap())
		for _, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.addresses.Listen)
			testenv.Must(t, err)
			t.Cleanup(func() { conn.Close() })
			fmt.Fprintf(conn, "POST /login HTTP/1.0\r\nHost: edge.test\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
			readReply(http.ReadResponse(bufio.NewReader(conn), nil)).want(t, status)
		}
	})
}

func TestOnlyBodiesThatRulesNeedHaveADeadline(t *testing.T) {
	onEachEnvoy(t, func(t *testing.T, program string) {
		s := newSite(t, loginByAccount)
		s.start(program, testenv.Replace(t, s.bootstrap(), "max_stream_duration: 60s", "max_stream_duration: 2s"))
		v := s.client(1)
		socket := v.with("Connection: Upgrade", "Upgrade: websocket").open("GET /socket", "")
		defer socket.Close()
		fromSocket := bufio.NewReader(socket)
		readReply(http.ReadResponse(fromSocket, nil)).want(t, http.StatusSwitchingProtocols)

		startUpload := func(path string) net.Conn {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.addresses.Listen)
			testenv.Must(t, err)
			t.Cleanup(func() { conn.Close() })
			fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: site.test\r\nContent-Length: 2\r\n\r\n{", path)
			return conn
		}
		upload := startUpload("/upload")
		login := startUpload("/login")
		readReply(http.ReadResponse(bufio.NewReader(login), nil)).want(t, http.StatusServiceUnavailable)

		// These two are older than the login that was cut off.
		fmt.Fprint(upload, "}")
		readReply(http.ReadResponse(bufio.NewReader(upload), nil)).want(t, http.StatusOK, "read 2 bytes")
		fmt.Fprint(socket, "ping\n")
		if echo, err := fromSocket.ReadString('\n'); echo != "ping\n" {
			t.Errorf("the WebSocket echoed %q, %v", echo, err)
		}
	})
}

func TestSecondValueOfAHeaderIsNoticed(t *testing.T) {
	onEachEnvoy(t, func(t *testing.T, program string) {
		s := newSite(t, `
domain: site
keys: {api_key: {from: header.x-api-key}, session: {from: cookie.sid}}
descriptors:
  - {key: api_key, requests: [/api], rate_limit: 2/hour}
  - {key: session, requests: [/app], rate_limit: 2/hour}
`)
		s.startChecked(program, s.bootstrap())
		for i, values := range [][2]string{{"a", "b"}, {"c", "\xff"}, {"\xff", "\xfe"}, {"!", "\xff"}, {"\xfd", "!"}, {"", "d"}, {"e", "e\xff"}} {
			v := s.client(byte(i + 1))
			v.with("X-Api-Key: "+values[0], "X-Api-Key: "+values[1]).send("GET /api", "").want(t, http.StatusTooManyRequests, "header.x-api-key is given twice")
			v.with("Cookie: sid="+values[0], "Cookie: sid="+values[1]).send("GET /app", "").want(t, http.StatusTooManyRequests, "cookie.sid is given twice")
		}

		// One value counts, whatever its bytes are, and however often it is repeated.
		for _, value := range []string{"k", "a,b", "k\xff", "k\xfe"} {
			s.client(1, "X-Api-Key: "+value, "X-Api-Key: "+value).send("GET /api", "").want(t, http.StatusOK)
			s.client(2, "X-Api-Key: "+value).passes(1, 2, http.StatusOK, "GET /api", "")
		}
		s.client(1, "Cookie: other=\xff", "Cookie: sid=s").passes(2, 3, http.StatusOK, "GET /app", "")
		s.client(2, "Cookie: sid=s").send("GET /app", "").want(t, http.StatusTooManyRequests)
	})
}

func TestOddNamesReachRLSUnchanged(t *testing.T) {
	onEachEnvoy(t, func(t *testing.T, program string) {
		for _, domain := range []string{"true", "0x10", `a: "b" #{c} 100% %REQ(x)% \ é`} {
			s := newSite(t, fmt.Sprintf(`
domain: %q
keys: {odd: {from: "header.x-%%START_TIME%%#&*!|"}, field: {from: body.id}}
descriptors:
  - {key: odd, requests: [/header], rate_limit: 1/hour}
  - {key: field, requests: [/body], rate_limit: 1/hour}
`, domain))
			s.startChecked(program, s.bootstrap())
			for _, value := range []string{"a", "b"} {
				s.client(1, "X-%start_time%#&*!|: "+value).passes(1, 2, http.StatusOK, "GET /header", "")
				s.client(1).passes(1, 2, http.StatusOK, "POST /body", `{"id":"`+value+`"}`)
			}
		}
	})
}

func TestRuleWhoseHeaderEnvoyDoesNotSendIsSkipped(t *testing.T) {
	// Envoy is set up to send every declared key, so the key comes with its rule.
	const before = "domain: site\ndescriptors:\n  - {key: remote_address, requests: [/*], rate_limit: 4/hour}\n"
	s := newSite(t, before)
	config := s.bootstrap()
	s.startChecked(testenv.Envoys[0], config)
	testenv.WriteFile(t, s.rls.file, before+"  - {key: api_key, requests: [/*], rate_limit: 1/hour}\nkeys: {api_key: {from: header.x-api-key}}\n")
	s.rls.AwaitLog("rules=2", 1)

	s.client(1, "X-Api-Key: k").passes(4, 5, http.StatusOK, "GET /", "")
	wantIn(t, s.rls.Log(), "rules are skipped", "source=header.x-api-key")
	awaitMetric(t, s.rls.Admin, `rls_skipped_rules_total{domain="site",source="header.x-api-key"} 5`)
	get(s.rls.Admin, "/v1/status").want(t, http.StatusOK, `"skipped":[{"domain":"site","source":"header.x-api-key","count":5`)

	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "envoy.yaml"), config)
	log, code := run(t, testenv.Command{Path: binary, Args: []string{"check", "--envoy", file, s.rls.file}})
	if code != 1 || !strings.Contains(log, "header.x-api-key are skipped") {
		t.Errorf("rls check: exit %d\n%s", code, log)
	}
}

// blockWith returns the first code block of a page that has a text.
func blockWith(t *testing.T, page, language, text string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, match := range block.FindAllStringSubmatch(testenv.ReadFile(t, testenv.Root(page)), -1) {
		if strings.Contains(match[1], text) {
			return match[1]
		}
	}
	t.Fatalf("no %s block of %s has %q", language, page, text)
	return ""
}

func TestRouteWithTheFiltersOffOutlivesRLS(t *testing.T) {
	const routes, margin = "routes:\n", "              "
	route := strings.ReplaceAll(blockWith(t, "docs/envoy.md", "yaml", "disabled: true"), "\n", "\n"+margin)
	onEachEnvoy(t, func(t *testing.T, program string) {
		s := newSite(t, "domain: site\ndescriptors: [{key: remote_address, requests: [/*], rate_limit: 1/hour}]")
		s.startChecked(program, testenv.Replace(t, s.bootstrap(), routes+margin, routes+margin+route))
		v := s.client(1)
		v.passes(3, 3, http.StatusOK, "GET /static/a.css", "")
		v.passes(1, 2, http.StatusOK, "GET /", "")
		for _, escape := range []string{"/static/../login", "/static/%2e%2e/login", "/static/..%2flogin", `/static/..\login`, "/static/..;/login"} {
			v.send("GET "+escape, "").want(t, http.StatusTooManyRequests)
		}
		s.rls.Kill()
		v.send("GET /static/js/app.min.js?v=2", "").want(t, http.StatusOK)
		v.send("POST /static/a.css", "x").want(t, http.StatusOK)
		v.send("GET /", "").want(t, http.StatusServiceUnavailable)
	})
}

func TestFiltersBesideHandWrittenLimits(t *testing.T) {
	const limits = `
domain: site
descriptors:
  - {key: own, value: host, rate_limit: 2/hour}
  - {key: own, value: releases, rate_limit: 1/hour, release_on: [4xx]}
  - {key: own, value: keeps, rate_limit: 1/hour, release_on: [4xx]}
  - {key: route, value: releases, requests: [/releases], rate_limit: 1/hour, release_on: [4xx]}
  - {key: route, value: once, requests: [/once], rate_limit: 1/hour}
`
	const ownFilter = `- {name: envoy.filters.http.ratelimit, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit,
              domain: site, timeout: 10s, failure_mode_deny: true, rate_limit_service: {grpc_service: {envoy_grpc: {cluster_name: rls}}}}}`
	onEachEnvoy(t, func(t *testing.T, program string) {
		for _, place := range []string{"# OWN FILTER FIRST", "# OWN FILTER LAST"} {
			s := newSite(t, limits)
			config := testenv.Replace(t, testenv.ReadFile(t, "testdata/own-limits-envoy.yaml"), place, ownFilter)
			config = testenv.PasteFilters(t, config, runRLS(t, "envoy", "--format", "filters", "--config", s.rls.file))
			s.start(program, s.addresses.MoveToPorts(t, config))
			rejected := s.client(1, "X-Upstream: 400")

			// This route has no release descriptor, and the generated one must not spend its token.
			rejected.send("GET /keeps", "").want(t, http.StatusBadRequest)

			// Each filter gives its own slot back.
			rejected.send("GET /releases", "").want(t, http.StatusBadRequest)
			for _, entry := range []string{"own=releases", "route=releases"} {
				testenv.Await(t, "the release of "+entry, func() bool {
					return strings.Contains(runRLS(t, "counter", "get", "--json", "--admin", s.rls.Admin, "site", entry), `"remaining": 1`)
				})
			}
			rejected.send("GET /keeps", "").want(t, http.StatusTooManyRequests)

			s.client(1).send("GET /once", "").want(t, http.StatusOK)
			s.client(1).passes(1, 2, http.StatusOK, "GET /other", "")
			s.client(1).send("GET /once", "").want(t, http.StatusTooManyRequests)
			s.client(1).passes(1, 2, http.StatusOK, "GET /releases", "")
		}
	})
}
