package main

import (
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rls/internal/testenv"
)

func parseServe(t *testing.T, commandLine string) serveCmd {
	t.Helper()
	command, _, err := parse(strings.Fields(commandLine), new(console))
	testenv.Must(t, err)
	return command.Selected().Target.Interface().(serveCmd)
}

// A flag wins over its RLS_ variable, which wins over the variables of envoyproxy/ratelimit. Those apply only
// if there is no command.
func TestFlagPrecedence(t *testing.T) {
	for name, value := range map[string]string{
		"HOST": "::", "PORT": "1", "GRPC_PORT": "2", "DEBUG_PORT": "3", "RLS_GRPC": "own:2", "RLS_ADMIN": "own:3",
		"RUNTIME_ROOT": "/data", "REDIS_URL": "other:6379", "EXTRA_TAGS": "a:1;2,b:x",
	} {
		t.Setenv(name, value)
	}
	type flags struct {
		HTTP, GRPC, Admin, Config, ConfigStem, Redis string
		WaitForFiles                                 bool
	}
	asReference := flags{HTTP: "[::]:1", GRPC: "own:2", Admin: "own:3", Config: "/data", ConfigStem: "config", WaitForFiles: true, Redis: "redis://other:6379"}
	for commandLine, want := range map[string]flags{
		"rls serve --admin flag:3":         {HTTP: "127.0.0.1:8080", GRPC: "own:2", Admin: "flag:3", Config: "config/limits.yaml"},
		"/bin/ratelimit serve":             {HTTP: "127.0.0.1:8080", GRPC: "own:2", Admin: "own:3", Config: "config/limits.yaml"},
		"rls --config=mine --admin flag:3": {HTTP: "[::]:1", GRPC: "own:2", Admin: "flag:3", Config: "mine", Redis: "redis://other:6379"},
		"rls":                              asReference,
		"/bin/ratelimit --stray=1 x":       asReference,
	} {
		c := parseServe(t, commandLine)
		got := flags{
			HTTP: c.HTTP, GRPC: c.GRPC, Admin: c.Admin, Config: c.Config, ConfigStem: c.Source.ConfigStem, WaitForFiles: c.Source.WaitForFiles, Redis: c.Redis,
		}
		if got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", commandLine, got, want)
		}
	}
	wantTags := map[string]string{"a": "1;2", "b": "x"}
	if got := parseServe(t, "rls").Telemetry.StatsdTags; !maps.Equal(got, wantTags) {
		t.Errorf("the statsd tags are %v, want %v", got, wantTags)
	}
}

func TestDefaultHost(t *testing.T) {
	t.Setenv("RLS_DEFAULT_HOST", "0.0.0.0")
	c := parseServe(t, "rls serve --admin 127.0.0.1:1")
	if got, want := c.GRPC+" "+c.HTTP+" "+c.Admin, "0.0.0.0:8081 0.0.0.0:8080 127.0.0.1:1"; got != want {
		t.Errorf("the addresses are %s, want %s", got, want)
	}
}

func TestMistakenCommandLineIsNeverDropped(t *testing.T) {
	t.Setenv("REDIS_URL", "other:6379")
	for args, want := range map[string]string{
		"--config l.yaml --token s --log-levl info": "--log-levl",
		"--confg l.yaml":                "--confg",
		"-config l.yaml":                "-c",
		"--stray=1 --token s":           "--stray",
		"--algorithm leaky":             "--algorithm",
		"--stray serve":                 "--stray",
		"--ipv6-prefix 129":             "--ipv6-prefix",
		"--config l.yaml --xds x:1":     "not from both",
		"--config a --config=b":         "--config is given twice",
		"serve --xds a:1 --xds b:1":     "--xds is given twice",
		"explain --ipv6-prefix 0 d k=v": "--ipv6-prefix",
	} {
		for _, program := range []string{"rls", "/bin/ratelimit"} {
			_, _, err := parse(strings.Fields(program+" "+args), new(console))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s %s: got the error %v, want one that names %s", program, args, err, want)
			}
		}
	}
}

func TestMisspeltVariablesAreLogged(t *testing.T) {
	environ := []string{
		"RLS_REDIS_URL=redis://:secret@cache", "RLS_TOKN=secret",
		"RLS_REDIS=embedded", "RLS_DEFAULT_HOST=::", "RLS_PORT=tcp://192.0.2.1:8081", "RLS_SERVICE_HOST=192.0.2.1", "TOKN=x",
	}
	var log strings.Builder
	warnOfMisspeltVariables(environ, newParser().Model.DefaultCmd.Flags, slog.New(slog.NewTextHandler(&log, nil)))
	got := regexp.MustCompile(`RLS_\w+|secret`).FindAllString(log.String(), -1)
	if want := []string{"RLS_REDIS_URL", "RLS_REDIS", "RLS_TOKN", "RLS_TOKEN"}; !slices.Equal(got, want) {
		t.Errorf("the log names %v, want %v:\n%s", got, want, &log)
	}
}
