package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// guide follows a page of the docs in an empty directory, with real Redis and Envoy. It takes the files and the
// commands from the page, and moves their addresses to free ports.
type guide struct {
	t            *testing.T
	page, dir    string
	listen, grpc string
	env          []string
	addresses    *strings.Replacer
	rls          *testenv.Process
}

// newGuide saves the page's limit file. app is the address of the application.
func newGuide(t *testing.T, page, app string) *guide {
	g := &guide{t: t, page: page, dir: t.TempDir(), listen: testenv.FreeAddr(t), grpc: testenv.FreeAddr(t)}
	g.env = []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"),
		"RLS_GRPC=" + g.grpc, "RLS_HTTP=" + testenv.FreeAddr(t), "RLS_ADMIN=" + testenv.FreeAddr(t), "RLS_REDIS_TIMEOUT=10s",
	}
	g.addresses = strings.NewReplacer(
		"--upstream localhost:3000", "--upstream "+app+" --listen "+g.listen+" --rls "+g.grpc,
		"redis://localhost:6379", startRedis(t).URL(),
		"https://auth.example.com", "https://auth.test",
	)
	g.write("limits.yaml", g.yaml("descriptors:"))
	return g
}

// yaml returns the page's first YAML block that has a text.
func (g *guide) yaml(text string) string { return blockWith(g.t, g.page, "yaml", text) }

func (g *guide) read(name string) string { return testenv.ReadFile(g.t, filepath.Join(g.dir, name)) }

func (g *guide) write(name, content string) {
	testenv.WriteFile(g.t, filepath.Join(g.dir, name), content)
}

func (g *guide) shell(script string) testenv.Command {
	return testenv.Command{Path: "/bin/sh", Args: []string{"-ec", g.addresses.Replace(script)}, Dir: g.dir, Env: g.env}
}

// mustRun returns the output of a command that must succeed.
func (g *guide) mustRun(command string) string {
	g.t.Helper()
	log, code := run(g.t, g.shell(command))
	if code != 0 {
		g.t.Fatalf("exit %d from %s\n%s", code, command, log)
	}
	return log
}

// follow runs the page's first shell block that has a text, and returns its output. The block starts no server.
func (g *guide) follow(text string) string {
	g.t.Helper()
	return g.mustRun(blockWith(g.t, g.page, "sh", text))
}

// start runs the block that starts rls and Envoy, with one of [testenv.Envoys]. Their files must pass `rls check`.
func (g *guide) start(program string) {
	g.t.Helper()
	envoy := testenv.Tool(g.t, program) + " --concurrency 1 --disable-hot-restart --file-flush-interval-msec 20"
	for line := range strings.Lines(blockWith(g.t, g.page, "sh", "rls serve")) {
		command, isServer := strings.CutSuffix(line, " &\n")
		switch {
		case !isServer:
			g.mustRun(command)
		case strings.HasPrefix(command, "envoy "):
			testenv.Start(g.t, g.shell("exec "+envoy+strings.TrimPrefix(command, "envoy"))).AwaitLog("starting workers", 1)
		default:
			g.rls = testenv.Start(g.t, g.shell("exec "+command))
			g.rls.AwaitPort(g.grpc)
		}
	}
	g.mustRun("rls check --strict --envoy envoy.yaml limits.yaml")
}

func (g *guide) client(headers ...string) visitor {
	return visitor{T: g.t, to: g.listen, from: net.IPv4(127, 0, 1, 1), headers: headers}
}
