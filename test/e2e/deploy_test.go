package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"gopkg.in/yaml.v3"

	"rls/examples/demo/app"
	"rls/internal/testenv"
)

func documents[T any](t *testing.T, text string) (docs []T) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc T
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs
		} else if err != nil {
			t.Fatal(err)
		}
		docs = append(docs, doc)
	}
}

func TestComposeFile(t *testing.T) {
	type compose struct {
		Services map[string]struct {
			Command []string
			Ports   []yaml.Node
		}
	}
	services := documents[compose](t, output(t, "docker-compose", "-f", testenv.Root("deploy", "docker-compose.yml"), "config"))[0].Services
	for name, s := range services {
		if (len(s.Ports) > 0) != (name == "envoy") {
			t.Errorf("%s publishes %d ports", name, len(s.Ports))
		}
	}

	// Its Redis keeps the counts over a restart, and its rls takes its arguments.
	redis := testenv.StartRedis(t, testenv.RedisOptions{Config: strings.Split(strings.Join(services["redis"].Command, " "), " --")[1:]})
	s := &testenv.Service{GRPC: testenv.FreeAddr(t), HTTP: testenv.FreeAddr(t)}
	s.Process = testenv.Start(t, testenv.Command{Path: binary, Args: strings.Fields(testenv.Replace(t, strings.Join(services["rls"].Command, " "),
		" /config", " "+testenv.Root("config"), "redis:6379", redis.Addr, "127.0.0.1:8081", s.GRPC, "127.0.0.1:8080", s.HTTP, "127.0.0.1:6070", "off"))})
	s.AwaitLog("serving", 1)
	submit := request("edge", "route=submitApplication wallet="+wallet)
	countAdmitted(t, connect(t, s.GRPC, nil), 4, submit)
	redis.Signal(syscall.SIGTERM)
	redis.Wait()
	redis.Restart()
	testenv.Await(t, "counting", func() bool { return askJSON(s.HTTP, request("edge", "route=ai user=u")).status == http.StatusOK })
	askJSON(s.HTTP, submit).want(t, http.StatusOK)
	askJSON(s.HTTP, submit).want(t, http.StatusTooManyRequests)
	wantIn(t, redis.Do("config", "get", "maxmemory-policy"), "noeviction")
}

// asIstioProxy returns a proxy with an EnvoyFilter's patches applied. Istio is not here to apply them, so their
// values go where it would put them.
func asIstioProxy(t *testing.T, manifest string, addresses testenv.Edge) string {
	type envoyFilter struct {
		Spec struct {
			Patches []struct {
				ApplyTo string `yaml:"applyTo"`
				Patch   struct{ Value map[string]any }
			} `yaml:"configPatches"`
		}
	}
	items := map[string]string{}
	for _, patch := range documents[envoyFilter](t, manifest)[0].Spec.Patches {
		value, err := json.Marshal(patch.Patch.Value)
		testenv.Must(t, err)
		items[patch.ApplyTo] += string(value) + ", "
	}
	proxy := testenv.Replace(t, testenv.ReadFile(t, "testdata/istio-proxy.yaml"), "HTTP_FILTER_PATCHES, ", items["HTTP_FILTER"], "CLUSTER_PATCHES, ", items["CLUSTER"])
	proxy = testenv.Replace(t, proxy, `"address":"rls.rls.svc.cluster.local","port_value":8081`, `"address":"localhost","port_value":`+testenv.Port(addresses.RLS))
	return addresses.MoveToPorts(t, proxy)
}

func TestIstioFiltersInRealEnvoy(t *testing.T) {
	onEachEnvoy(t, func(t *testing.T, program string) {
		upstream := httptest.NewServer(app.New())
		defer upstream.Close()
		limits := testenv.Replace(t, testenv.ReadFile(t, testenv.Root("deploy", "istio", "limits.yaml")), "6000", "5")
		s := serve(t, limits, "--redis", startRedis(t).URL())
		for _, name := range []string{"gateway.yaml", "sidecar.yaml"} {
			path := testenv.Root("deploy", "istio", name)
			addresses := testenv.Edge{Listen: testenv.FreeAddr(t), RLS: s.GRPC, App: upstream.Listener.Addr().String()}
			testenv.StartEnvoyProgram(t, program, asIstioProxy(t, testenv.ReadFile(t, path), addresses)).AwaitPort(addresses.Listen)
			v := visitor{T: t, to: addresses.Listen, from: net.IPv4(127, 0, 1, 1)}
			v.passes(5, 6, http.StatusOK, "POST /login", "{}")
			v.send("GET /LOGIN/?x", "").want(t, http.StatusTooManyRequests)
			if name == "gateway.yaml" {
				v.send("GET /other", "").want(t, http.StatusOK)
			}

			log, _ := run(t, testenv.Command{Path: binary, Args: []string{"check", "--envoy", path, s.file}})
			wantIn(t, log, "no filter of this Envoy has the domain", "1 warning") // that of the other file
		}
	})
}

func TestTokenBudgetExample(t *testing.T) {
	example := testenv.Root("examples", "descriptors")
	runRLS(t, "check", "--strict", "--envoy", example+"/envoy.yaml", example+"/limits.yaml")
	onEachEnvoy(t, func(t *testing.T, program string) {
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Tokens-Used", "600") }))
		defer upstream.Close()
		s := serve(t, testenv.ReadFile(t, example+"/limits.yaml"))
		addresses := testenv.Edge{Listen: testenv.FreeAddr(t), RLS: s.GRPC, App: upstream.Listener.Addr().String()}
		testenv.StartEnvoyProgram(t, program, addresses.MoveToPorts(t, testenv.ReadFile(t, example+"/envoy.yaml"))).AwaitPort(addresses.Listen)

		// Envoy reports the cost after the client has its answer, so each step waits for it.
		for _, remaining := range []string{"400", "0"} {
			get(addresses.Listen, "/chat", "X-Api-Key: a").want(t, http.StatusOK)
			testenv.Await(t, remaining+" tokens to remain", func() bool {
				return strings.Contains(runRLS(t, "counter", "get", "--json", "--admin", s.Admin, "tokens", "budget=chat", "api_key=a"), `"remaining": `+remaining)
			})
		}
		get(addresses.Listen, "/chat", "X-Api-Key: a").want(t, http.StatusTooManyRequests)
		get(addresses.Listen, "/chat", "X-Api-Key: b").want(t, http.StatusOK)
		get(addresses.Listen, "/chat").want(t, http.StatusTooManyRequests)
	})
}
