package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fatih/color"

	"rls/internal/golden"
	"rls/internal/testenv"
)

// transcript runs each command, and returns everything that a terminal would show, with the exit codes.
func transcript(t *testing.T, commands ...string) string {
	var out strings.Builder
	for _, command := range commands {
		fmt.Fprintln(&out, "$ rls", command)
		code := run(t.Context(), strings.Fields("rls "+command), &out, &out)
		fmt.Fprintf(&out, "[exit %d]\n\n", code)
	}
	return out.String()
}

func TestTools(t *testing.T) {
	t.Chdir("testdata")
	color.NoColor = true
	const explain = "explain --config shop "
	for name, commands := range map[string][]string{
		"check":       {"check shop", "check --strict shop", "check configmap.yaml missing.yaml", "check --json configmap.yaml"},
		"check-envoy": {"check --envoy envoy.yaml shop", "check --envoy dump.json shop", "check --envoy configmap.yaml shop"},
		"explain": {
			explain + "shop remote_address=[::ffff:192.0.2.1]:80 path=/login", explain + "--on-store-error deny shop account=A@example.com",
			explain + "shop remote_address=nowhere pth=/login more=x", explain + "shop path=/login remote_address=198.51.100.1",
			explain + "shop remote_address=192.0.2.1 path=/search", explain + "shop remote_address=198.51.100.1",
			explain + "shops api_key=k", explain + "shop api_key", explain + "--json shop api_key=k", "explain --config configmap.yaml shop a=b",
		},
		"test":  {"test shop", "test broken_test.yaml golden", "test --json shop/limits.yaml"},
		"usage": {"chek", "serve --algorithm leaky", "counter get shop"},
	} {
		golden.Equal(t, filepath.Join("golden", name+".txt"), transcript(t, commands...))
	}
}

func TestShippedFilesAreClean(t *testing.T) {
	t.Chdir(testenv.Root())
	for _, command := range []string{"check --strict --envoy deploy/envoy.yaml config", "test"} {
		got := transcript(t, command)
		if !strings.Contains(got, "[exit 0]") {
			t.Errorf("rls %s failed:\n%s", command, got)
		}
	}
}

// A flag wins over its RLS_ variable, which wins over the variables of envoyproxy/ratelimit.
func TestFlagPrecedence(t *testing.T) {
	for name, value := range map[string]string{
		"PORT": "1", "GRPC_PORT": "2", "DEBUG_PORT": "3", "RLS_GRPC": "own:2", "RLS_ADMIN": "own:3", "RUNTIME_ROOT": "/data", "EXTRA_TAGS": "a:1;2,b:x",
	} {
		t.Setenv(name, value)
	}
	const referenceRedis = "unix:///var/run/nutcracker/ratelimit.sock"
	type flags struct {
		HTTP, GRPC, Admin, Config, ConfigStem, Redis string
		AllowNoFiles                                 bool
	}
	wantTags := map[string]string{"a": "1;2", "b": "x"}
	for args, want := range map[string]flags{
		"rls serve --admin flag:3": {HTTP: "127.0.0.1:1", GRPC: "own:2", Admin: "flag:3", Config: "/data", ConfigStem: "config"},
		"rls serve --config=mine":  {HTTP: "127.0.0.1:1", GRPC: "own:2", Admin: "own:3", Config: "mine"},
		"rls --admin flag:3": {
			HTTP: "0.0.0.0:1", GRPC: "own:2", Admin: "flag:3", Config: "/data", ConfigStem: "config", AllowNoFiles: true, Redis: referenceRedis,
		},
		"/bin/ratelimit --stray=1 x": {
			HTTP: "0.0.0.0:1", GRPC: "own:2", Admin: "own:3", Config: "/data", ConfigStem: "config", AllowNoFiles: true, Redis: referenceRedis,
		},
	} {
		command, _, err := parse(strings.Fields(args), new(console))
		testenv.Must(t, err)
		c := command.Selected().Target.Interface().(serveCmd)
		got := flags{
			HTTP: c.HTTP, GRPC: c.GRPC, Admin: c.Admin, Config: c.Config, ConfigStem: c.Source.ConfigStem, AllowNoFiles: c.Source.AllowNoFiles, Redis: c.Redis,
		}
		if got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", args, got, want)
		}
		if !maps.Equal(c.Telemetry.StatsdTags, wantTags) {
			t.Errorf("%s: the statsd tags are %v, want %v", args, c.Telemetry.StatsdTags, wantTags)
		}
	}
}
