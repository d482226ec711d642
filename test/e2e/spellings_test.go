package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// limitedRoutes are the patterns of the routes that every upstream serves, by the name that it puts in X-Route.
var limitedRoutes = map[string]string{"login": "/api/login", "download": "/files/{name}/download", "item": "/items/{id}"}

// spellingLimits closes one route, and leaves the others open. Two exempt routes offer a way round it.
func spellingLimits(closed string) string {
	lines := []string{"domain: d", "descriptors:", "  - {key: route, value: public, requests: [/public/*, '/items/{id}/public/*'], exempt: true}"}
	for name, pattern := range limitedRoutes {
		rate := "1000000/hour"
		if name == closed {
			rate = "0/hour"
		}
		lines = append(lines, fmt.Sprintf("  - {key: route, value: %s, requests: [%q], rate_limit: %s}", name, pattern, rate))
	}
	return strings.Join(lines, "\n")
}

// misspell returns the path of a limited route with a few random changes of the kinds that servers disagree about.
func misspell(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	segments := strings.Split(pick("api/login", "files/a/download", "items/7"), "/")
	separators := slices.Repeat([]string{"/"}, len(segments))
	separator := func() string { return pick("/", "//", "%2f", "%2F", `\`, "%5c", "/./", "/%2e/", "/;x/") }
	var prefix, suffix string
	for range 1 + random.IntN(3) {
		i := random.IntN(len(segments))
		switch random.IntN(9) {
		case 0:
			segments[i] = strings.ToUpper(segments[i])
		case 1:
			segments[i] = fmt.Sprintf("%%%x%s", segments[i][0], segments[i][1:])
		case 2:
			segments[i] += pick(";x", ";", "%3bx", "%20", "%00", "%zz", "%ff", "#x")
		case 3:
			segments[i] += separator() + pick("public", "x", "public%2fx", "download")
		case 4:
			segments[i] = pick(";x", "%2f", `\`, "%5c", "%2e%2e%2e", "#", "%23", "%3f", "%252f")
		case 5:
			separators[i] = separator()
		case 6:
			separators[i] += pick("public", "x") + separator() + pick("..", "%2e%2e", ".%2E", "..;", "%252e%252e") + separator()
		case 7:
			prefix = pick("//public", "/", `/\public`, "/public/..", "/public%2f..", "http://public", "///x", "/public#", "/%2f")
		case 8:
			suffix = pick("/", "//", "?x=1", "?/public/", "/.", "/x/..", "#/public/", `\`, "%2f", "/;x")
		}
	}
	parts := []string{prefix}
	for i := range segments {
		parts = append(parts, separators[i], segments[i])
	}
	return strings.Join(parts, "") + suffix
}

func startGoUpstream(t *testing.T) string {
	mux := http.NewServeMux()
	handle := func(name, pattern string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Route", name) })
	}
	handle("public", "/public/")
	for name, pattern := range limitedRoutes {
		handle(name, pattern)
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func startNodeUpstream(t *testing.T, style string) string {
	addr := testenv.FreeAddr(t)
	args := []string{"testdata/spellings/server.mjs", testenv.Port(addr), style}
	testenv.Start(t, testenv.Command{Path: testenv.Tool(t, "node"), Args: args}).AwaitPort(addr)
	return addr
}

func startNginxUpstream(t *testing.T) string {
	addr := testenv.FreeAddr(t)
	dir := t.TempDir()
	config := testenv.Replace(t, testenv.ReadFile(t, "testdata/spellings/nginx.conf"), "ADDRESS", addr)
	file := testenv.WriteFile(t, filepath.Join(dir, "nginx.conf"), config)
	testenv.Start(t, testenv.Command{Path: testenv.Tool(t, "nginx"), Args: []string{"-p", dir, "-c", file, "-e", "stderr"}}).AwaitPort(addr)
	return addr
}

// startGeneratedEnvoy runs Envoy on the output of `rls envoy` for the service's limits, and returns its address.
// changes are pairs of old and new text in that output.
func startGeneratedEnvoy(t *testing.T, rls *service, upstream string, changes ...string) string {
	t.Helper()
	addr := testenv.FreeAddr(t)
	args := []string{"envoy", "--config", rls.file, "--listen", addr, "--upstream", upstream, "--rls", rls.GRPC}
	config, code := run(t, testenv.Command{Path: binary, Args: args})
	if code != 0 {
		t.Fatalf("rls envoy failed:\n%s", config)
	}
	// These tests measure no time, so a slow machine must not make Envoy give up on rls.
	changes = append(changes, "timeout: 0.5s", "timeout: 20s")
	testenv.StartEnvoy(t, testenv.Replace(t, config, changes...)).AwaitPort(addr)
	return addr
}

// reloadWith saves new limits, and waits until they are in force.
func (s *service) reloadWith(limits string) {
	s.t.Helper()
	version := func() string {
		_, rest, _ := strings.Cut(get(s.Admin, "/metrics").body, "\nrls_config_info")
		line, _, _ := strings.Cut(rest, "\n")
		return line
	}
	before := version()
	testenv.WriteFile(s.t, s.file, limits)
	s.Await("the reload", func() bool { return version() != before })
}

// The test first learns which spellings each upstream serves as which route. It then closes each route in turn,
// and all the spellings of that route must be denied.
func TestNoSpellingOfAPathEscapesItsLimit(t *testing.T) {
	const manager = "          stat_prefix: edge\n"
	normalisations := map[string]string{
		"off": "",
		"on":  "          normalize_path: true\n          merge_slashes: true\n          path_with_escaped_slashes_action: UNESCAPE_AND_FORWARD\n",
	}
	upstreams := map[string]string{
		"Go": startGoUpstream(t), "nginx": startNginxUpstream(t),
		"Node with URL": startNodeUpstream(t, "url"), "Node with decoding": startNodeUpstream(t, "decode"),
	}
	random := rand.New(rand.NewPCG(13, 2))
	paths := make([]string, 1200)
	for i := range paths {
		paths[i] = misspell(random)
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)

	type served struct {
		visitor
		setUp, path string
	}
	servedAs := map[string][]served{}
	rls := serve(t, spellingLimits(""))
	visitors := map[string]visitor{}
	for upstreamName, upstream := range upstreams {
		for name, settings := range normalisations {
			envoy := startGeneratedEnvoy(t, rls, upstream, manager, manager+settings)
			visitors[upstreamName+", normalisation "+name] = visitor{T: t, to: envoy, from: net.IPv4(127, 0, 0, 1)}
		}
	}
	// A domain with no requests lets every spelling through, dot segments too.
	rls.reloadWith("domain: d\n")
	for setUp, v := range visitors {
		count := 0
		for _, path := range paths {
			if route := v.send("GET "+path, "").header.Get("X-Route"); limitedRoutes[route] != "" {
				servedAs[route] = append(servedAs[route], served{visitor: v, setUp: setUp, path: path})
				count++
			}
		}
		t.Logf("%s: %d of %d spellings are served as a limited route", setUp, count, len(paths))
		if count < 50 {
			t.Errorf("%s: only %d spellings are served as a limited route, so the test shows little", setUp, count)
		}
	}

	for route, spellings := range servedAs {
		rls.reloadWith(spellingLimits(route))
		for _, s := range spellings {
			if got := s.send("GET "+s.path, "").status; got != http.StatusTooManyRequests {
				t.Errorf("%s serves %q as %s, but it got %d", s.setUp, s.path, route, got)
			}
		}
		for _, v := range visitors {
			v.send("GET /public/a%2Fb", "").want(t, http.StatusOK)
		}
	}
}
