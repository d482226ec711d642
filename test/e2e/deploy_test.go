package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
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

// Istio is not here to apply the patches, so their values go where it would put them.
func TestIstioFiltersInRealEnvoy(t *testing.T) {
	testenv.Tool(t, "envoy")
	upstream := httptest.NewServer(app.New())
	defer upstream.Close()
	limits := testenv.Replace(t, testenv.ReadFile(t, testenv.Root("deploy", "istio", "limits.yaml")), "6000", "5")
	s := serve(t, limits, "--redis", startRedis(t).URL())
	for _, name := range []string{"gateway.yaml", "sidecar.yaml"} {
		type envoyFilter struct {
			Spec struct {
				Patches []struct {
					ApplyTo string `yaml:"applyTo"`
					Patch   struct{ Value map[string]any }
				} `yaml:"configPatches"`
			}
		}
		values := map[string][]byte{}
		for _, patch := range documents[envoyFilter](t, testenv.ReadFile(t, testenv.Root("deploy", "istio", name)))[0].Spec.Patches {
			values[patch.ApplyTo], _ = json.Marshal(patch.Patch.Value)
		}
		addr, host := testenv.FreeAddr(t), values["VIRTUAL_HOST"]
		testenv.StartEnvoy(t, fmt.Sprintf(testenv.ReadFile(t, "testdata/istio-proxy.yaml"), testenv.Port(addr), values["HTTP_FILTER"], host[1:len(host)-1],
			testenv.Port(s.GRPC), testenv.Port(upstream.Listener.Addr().String()))).AwaitPort(addr)
		v := visitor{T: t, to: addr, from: net.IPv4(127, 0, 1, 1)}
		v.passes(5, 6, http.StatusOK, "GET /login", "")
		v.send("GET /LOGIN/?x", "").want(t, http.StatusTooManyRequests)
		if name == "gateway.yaml" {
			v.send("GET /other", "").want(t, http.StatusOK)
		}

		log, _ := run(t, testenv.Command{Path: binary, Args: []string{"check", "--envoy", testenv.Root("deploy", "istio", name), s.file}})
		wantIn(t, log, "no filter of this Envoy has the domain", "1 warning") // that of the other file
	}
}
