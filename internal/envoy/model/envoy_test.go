package model_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"rls/internal/config"
	"rls/internal/envoy/model"
	"rls/internal/testenv"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed of TestAgainstEnvoy")
	seedCount = flag.Int("seeds", 8, "the number of seeds of TestAgainstEnvoy; each is one Envoy with 20 configurations")
)

const listenersPerSeed = 20

var (
	hosts = []string{"one", "two"}
	// paths has a request for each generated match that none of the other matches takes, unless that covers it.
	paths = []string{"/x", "/a", "/A", "/ax", "/Ax", "/a/x", "/A/x", "/a/b", "/A/B", "/a/bx", "/a/by", "/A/By", "/a/b/x", "/A/B/x"}
)

// TestAgainstEnvoy gives random configurations to the model and to a real Envoy. It requires that both find the same
// routes reachable, and that each request makes exactly the calls that the model predicts.
//
// To try more: go test ./internal/envoy/model -run AgainstEnvoy -seeds 100
func TestAgainstEnvoy(t *testing.T) {
	testenv.Tool(t, "envoy")
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { compareWithEnvoy(t, newGenerator(seed)) })
	}
}

func compareWithEnvoy(t *testing.T, g *generator) {
	service := startRecorder(t)
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	t.Cleanup(upstream.Close)
	var addrs, listeners []string
	for range listenersPerSeed {
		addr := testenv.FreeAddr(t)
		addrs = append(addrs, addr)
		listeners = append(listeners, g.listener(addr))
	}
	text := g.bootstrap(listeners, service.addr, upstream.Listener.Addr().String())

	m, problems := model.Build([]config.Source{{Name: "envoy.yaml", Data: []byte(text)}})
	if len(problems) > 0 || len(m.Refusals) > 0 || len(m.Gaps) > 0 {
		t.Fatalf("the model does not take the configuration: %v %+v", problems, m)
	}
	envoy := testenv.StartEnvoy(t, text)

	client := &http.Client{
		Transport:     new(http.Transport),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	var probes []*probe
	for i, chain := range m.Proxies[0].Chains {
		envoy.AwaitPort(addrs[i])
		sent := sendProbes(t, g, client, addrs[i], chain)
		compareReachable(t, chain, sent, listeners[i])
		for _, p := range sent {
			p.listener = listeners[i]
		}
		probes = append(probes, sent...)
	}

	// Envoy makes a stream-done call after it has answered. Its one worker has made them all once it has answered
	// another request, and a graceful stop waits for those that are on their way.
	new(probe).send(t, client, addrs[0], new(model.Chain))
	service.server.GracefulStop()
	descriptorCount := 0
	for _, p := range probes {
		descriptorCount += p.compare(t, service.callsOf(p.id))
		if t.Failed() {
			t.Fatalf("the listener is:\n%s", p.listener)
		}
	}
	t.Logf("compared %d requests and %d descriptors", len(probes), descriptorCount)
}

// probe is a request, and what became of it.
type probe struct {
	id, host, path string
	// flagged is set if it has the header that some routes ask for.
	flagged bool
	// full is set if it has every header, parameter and field that an action reads. Otherwise it has none.
	full bool
	// forwarded is set if it has x-forwarded-for, which makes it external.
	forwarded bool
	// denied is set if the service answers OVER_LIMIT.
	denied bool

	listener string
	status   int
	// route is the model of the route that Envoy picked, or nil if it picked none.
	route *model.Route
}

func sendProbes(t *testing.T, g *generator, client *http.Client, addr string, chain *model.Chain) []*probe {
	var probes []*probe
	for _, host := range hosts {
		for _, path := range paths {
			for _, flagged := range []bool{false, true} {
				p := &probe{id: g.name("probe"), host: host, path: path, flagged: flagged, full: g.IntN(3) > 0, forwarded: g.IntN(2) == 0, denied: g.IntN(8) == 0}
				if p.denied {
					p.id += deniedSuffix
				}
				p.send(t, client, addr, chain)
				probes = append(probes, p)
			}
		}
	}
	return probes
}

var unsignedToken = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"HS256"}`)) + "." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"v"}`)) + ".c2ln"

func (p *probe) send(t *testing.T, client *http.Client, addr string, chain *model.Chain) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+p.path, nil)
	if p.full {
		request, err = http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+addr+p.path+"?in=v", strings.NewReader(`{"email":"a@example.com"}`))
	}
	testenv.Must(t, err)
	request.Host = p.host
	request.Header.Set("x-probe", p.id)
	if p.full {
		request.Header.Set("x-in", "v")
		request.Header.Set("x-token", unsignedToken)
	}
	if p.flagged {
		request.Header.Set("x-flag", "v")
	}
	if p.forwarded {
		request.Header.Set("x-forwarded-for", "192.0.2.1")
	}
	response, err := client.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	testenv.Must(t, err)

	p.status = response.StatusCode
	cluster := response.Header.Get("x-cluster")
	for _, route := range chain.Routes {
		if route.Config.GetName() == response.Header.Get("x-route") && (cluster == "" || cluster == route.Cluster) {
			p.route = route
		}
	}
}

// compareReachable requires that the probes got every route that the model finds reachable, and no other. Of a route's
// weighted clusters, chance may leave one out.
func compareReachable(t *testing.T, chain *model.Chain, probes []*probe, listener string) {
	picked := map[string]bool{}
	for _, p := range probes {
		if p.route == nil {
			continue
		}
		picked[p.route.Config.GetName()] = true
		if p.route.Unreachable != "" {
			t.Fatalf("%s got %s, but the model says that %s. The listener is:\n%s", p.path, p.route.Config.GetName(), p.route.Unreachable, listener)
		}
	}
	for _, route := range chain.Routes {
		if route.Unreachable == "" && !picked[route.Config.GetName()] {
			t.Fatalf("no request got %s, but the model finds it reachable. The listener is:\n%s", route.Config.GetName(), listener)
		}
	}
}
