//go:build supabase

package supabase

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// authLimits returns the shipped limits without parts 1 and 2.
func authLimits(t *testing.T) string {
	head, parts, _ := strings.Cut(shippedLimits(t), "  # 1. ")
	_, partThree, found := strings.Cut(parts, "  # 3. ")
	if !found {
		t.Fatal("config/limits.yaml has no part 3")
	}
	return head + "  # " + partThree
}

// documentedSteps returns the commands that docs/email.md gives for Supabase's gateway.
func documentedSteps(t *testing.T) string {
	_, section, _ := strings.Cut(testenv.ReadFile(t, testenv.Root("docs", "email.md")), "## Supabase's own gateway")
	_, block, found := strings.Cut(section, "```sh\n")
	if !found {
		t.Fatal("docs/email.md has no commands for Supabase's gateway")
	}
	steps, _, _ := strings.Cut(block, "```")
	return steps
}

// gateway is a copy of Supabase's Envoy configuration.
type gateway struct {
	*testing.T
	dir, listen string
}

var socketAddress = regexp.MustCompile(`address: (\S+)(\s+)port_value: \d+`)

// copyGateway copies the configuration, with every address on loopback. One stand-in serves for all services but Auth.
func copyGateway(t *testing.T, auth authServer) gateway {
	if *gatewayDir == "" {
		t.Skip("give -gateway DIR")
	}
	g := gateway{T: t, dir: t.TempDir(), listen: testenv.FreeAddr(t)}
	testenv.Must(t, os.CopyFS(g.dir, os.DirFS(*gatewayDir)))
	otherServices := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body) // A failure shows in the size.
		fmt.Fprint(w, size)
	}))
	g.moveToLoopback("envoy.yaml", func(string) string { return testenv.FreeAddr(t) })
	g.moveToLoopback("lds.template.yaml", func(string) string { return g.listen })
	g.moveToLoopback("cds.yaml", func(host string) string {
		if host == "auth" {
			return hostPort(auth.url)
		}
		return hostPort(otherServices)
	})
	return g
}

func (g gateway) read(name string) string { return testenv.ReadFile(g, filepath.Join(g.dir, name)) }

func (g gateway) write(name, text string) { testenv.WriteFile(g, filepath.Join(g.dir, name), text) }

func (g gateway) moveToLoopback(name string, newAddress func(host string) string) {
	text := g.read(name)
	if len(socketAddress.FindAllString(text, -1)) != strings.Count(text, "socket_address:") {
		g.Fatalf("%s has an address that this test cannot move to loopback", name)
	}
	g.write(name, socketAddress.ReplaceAllStringFunc(text, func(match string) string {
		parts := socketAddress.FindStringSubmatch(match)
		host, space := parts[1], parts[2]
		return "address: 127.0.0.1" + space + "port_value: " + testenv.Port(newAddress(host))
	}))
}

// addRLS starts rls, and runs the documented commands.
func (g gateway) addRLS() *testenv.Service {
	g.write("limits.yaml", authLimits(g.T))
	rls := startRLS(g.T, filepath.Join(g.dir, "limits.yaml"))
	steps := testenv.Replace(g, documentedSteps(g.T), "rls:8081", rls.GRPC)
	path := "PATH=" + filepath.Dir(rlsBinary) + string(os.PathListSeparator) + os.Getenv("PATH")
	run(g, testenv.Command{Path: "sh", Args: []string{"-ec", steps}, Env: []string{path}, Dir: g.dir})
	return rls
}

var placeholder = regexp.MustCompile(`\$\{\w+\}`)

// start fills in the template's keys, which the gateway's container does when it starts, and returns Envoy's URL.
func (g gateway) start() string {
	values := map[string]string{
		"${ANON_KEY}":             apiKey(g.T, "anon"),
		"${SERVICE_ROLE_KEY}":     apiKey(g.T, "service_role"),
		"${DASHBOARD_BASIC_AUTH}": "nobody:{SHA}" + strings.Repeat("A", 27) + "=",
	}
	g.write("lds.yaml", placeholder.ReplaceAllStringFunc(g.read("lds.template.yaml"), func(name string) string { return values[name] }))
	testenv.StartEnvoy(g, testenv.Replace(g, g.read("envoy.yaml"), "/etc/envoy", g.dir)).AwaitPort(g.listen)
	return "http://" + g.listen
}

func (g gateway) routes() string {
	_, rest, _ := strings.Cut(g.read("lds.template.yaml"), "route_config:")
	routes, _, found := strings.Cut(rest, "http_filters:")
	if !found {
		g.Fatal("the template has no routes before its filters")
	}
	return routes
}

func TestSupabaseGatewayWithoutRLS(t *testing.T) {
	auth := startAuth(t, authSettings{})
	url := copyGateway(t, auth).start()
	visitor(t, url, 1).run(t, "signUps").want(t, outcomes{succeeded: defaultBucket, mailRefused: 6})
	visitor(t, url, 2).run(t, "oneSignUp").want(t, outcomes{mailRefused: 1})
	wantMails(t, auth, defaultBucket)
}

func TestSupabaseGatewayWithRLS(t *testing.T) {
	auth := startAuth(t, authSettings{})
	g := copyGateway(t, auth)
	routesBefore := g.routes()
	g.addRLS()
	if g.routes() != routesBefore {
		t.Error("the steps changed the routes")
	}
	url := g.start()
	throughGateway := authServer{url: url}

	// The gateway's key check comes first, so a call with no key costs neither this address nor the recipient.
	for range 6 {
		throughGateway.check(t, call{line: "POST /auth/v1/otp", body: `{"email":"a@example.test"}`, status: http.StatusUnauthorized})
	}
	checkOthersStillGetMail(t, auth, url)
	runInBrowser(t, url, "everyKindOfMail").want(t, outcomes{succeeded: 5, mailRefused: 1})
	wantMails(t, auth, 12)

	// The listener buffers only 32 KiB, which must not matter to a body that no rule needs.
	large := `{"data":{"text":"` + strings.Repeat("x", 2<<20) + `"}}`
	received := throughGateway.check(t, call{line: "POST /storage/v1/object/file", apiKey: apiKey(t, "anon"), body: large, status: http.StatusOK})
	if string(received) != fmt.Sprint(len(large)) {
		t.Errorf("%s of an upload's %d bytes arrived", received, len(large))
	}
}

// These are the two edits that docs/email.md offers after its steps.
func TestSupabaseGatewayBehindAProxyAndFailingOpen(t *testing.T) {
	auth := startAuth(t, authSettings{})
	g := copyGateway(t, auth)
	rls := g.addRLS()
	g.addSetting("use_remote_address: true", "xff_num_trusted_hops: 1")
	g.addSetting("allow_mode_override: true", "failure_mode_allow: true")
	g.write("lds.template.yaml", testenv.Replace(t, g.read("lds.template.yaml"), "failure_mode_deny: true", "failure_mode_deny: false"))
	proxy := visitor(t, g.start(), 1)

	proxy.Headers = map[string]string{"X-Forwarded-For": "192.0.2.1"}
	proxy.run(t, "signUps").want(t, outcomes{succeeded: 5, mailRefused: 31})
	proxy.Headers = map[string]string{"X-Forwarded-For": "192.0.2.2"}
	proxy.run(t, "oneSignUp").want(t, outcomes{succeeded: 1})

	rls.Kill()
	proxy.run(t, "everyKindOfMail").want(t, outcomes{succeeded: 6})
}

// addSetting adds a line to the listener, below another and as far indented.
func (g gateway) addSetting(below, setting string) {
	line := regexp.MustCompile(`( +)` + regexp.QuoteMeta(below) + `\n`).FindStringSubmatch(g.read("lds.template.yaml"))
	if line == nil {
		g.Fatalf("the listener has no %q", below)
	}
	g.write("lds.template.yaml", testenv.Replace(g, g.read("lds.template.yaml"), line[0], line[0]+line[1]+setting+"\n"))
}
