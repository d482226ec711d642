package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// TestQuickStart runs the README's commands in an empty directory. It changes only their ports.
func TestQuickStart(t *testing.T) {
	dir := t.TempDir()
	listen := testenv.FreeAddr(t)
	grpc := testenv.FreeAddr(t)
	admin := testenv.FreeAddr(t)
	path := strings.Join([]string{filepath.Dir(binary), filepath.Dir(testenv.Tool(t, "envoy")), filepath.Dir(testenv.Tool(t, "curl")), os.Getenv("PATH")}, ":")
	env := []string{"PATH=" + path, "RLS_GRPC=" + grpc, "RLS_HTTP=" + testenv.FreeAddr(t), "RLS_ADMIN=" + admin}
	ports := strings.NewReplacer(
		"--upstream localhost:3000", "--upstream localhost:"+testenv.Port(startSiteApp(t))+" --listen "+listen+" --rls "+grpc,
		"localhost:10000", listen,
		"envoy -c", "envoy --concurrency 1 --disable-hot-restart -c",
	)
	shell := func(script string) testenv.Command {
		return testenv.Command{Path: "/bin/sh", Args: []string{"-ec", ports.Replace(script)}, Dir: dir, Env: env}
	}
	mustRun := func(script string) string {
		log, code := run(t, shell(script))
		if code != 0 {
			t.Fatalf("exit %d from:\n%s\n%s", code, script, log)
		}
		return log
	}

	commands := strings.Split(strings.TrimSpace(blockWith(t, "README.md", "sh", "rls init")), "\n")
	if len(commands) != 3 {
		t.Fatalf("the quick start has the commands %q, want three", commands)
	}
	mustRun(commands[0])
	server := testenv.Start(t, shell("exec "+testenv.Replace(t, commands[1], " &", "")))
	server.AwaitPort(grpc)
	testenv.Start(t, shell("exec "+testenv.Replace(t, commands[2], " &", ""))).AwaitPort(listen)
	testenv.Await(t, "Envoy to serve", func() bool { return get(listen, "/").status == http.StatusOK })
	wantIn(t, mustRun(blockWith(t, "README.md", "sh", "curl")), "200 200 200 200 200 429")

	limits := filepath.Join(dir, "config", "limits.yaml")
	testenv.WriteFile(t, limits, testenv.ReadFile(t, limits)+blockWith(t, "README.md", "yaml", "/search"))
	server.AwaitLog("rules=3", 1)
	for range 10 {
		get(listen, "/search?q=a").want(t, http.StatusOK)
	}
	get(listen, "/search?q=b").want(t, http.StatusTooManyRequests)
	mustRun(blockWith(t, "README.md", "sh", "rls counter reset"))
	get(listen, "/search?q=b").want(t, http.StatusOK)
}
