package testenv

import (
	"path/filepath"
	"strings"
)

// StartEnvoy runs Envoy on a configuration, and returns when it serves.
func StartEnvoy(o Owner, config string) *Process {
	o.Helper()
	path, file := Tool(o, "envoy"), WriteFile(o, filepath.Join(o.TempDir(), "envoy.yaml"), config)
	p := Start(o, Command{Path: path, Args: []string{"-c", file, "--concurrency", "1", "--disable-hot-restart", "--file-flush-interval-msec", "20"}})
	p.AwaitLog("starting workers", 1)
	return p
}

// Edge is the addresses of deploy/envoy.yaml, all on loopback.
type Edge struct{ Listen, RLS, App, Auth string }

// Config returns deploy/envoy.yaml with these addresses in it. changes are further pairs of old and new text.
func (e Edge) Config(o Owner, changes ...string) string {
	o.Helper()
	return Replace(o, ReadFile(o, Root("deploy", "envoy.yaml")), append([]string{
		"0.0.0.0, port_value: 10000}", "127.0.0.1, port_value: " + Port(e.Listen) + "}",
		"port_value: 8081}", "port_value: " + Port(e.RLS) + "}",
		"port_value: 9000}", "port_value: " + Port(e.App) + "}",
		"port_value: 9999}", "port_value: " + Port(e.Auth) + "}",
	}, changes...)...)
}

// Replace replaces pairs of old and new text, and fails if an old one is not there.
func Replace(o Owner, text string, pairs ...string) string {
	o.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			o.Fatalf("the text has no %q to replace", pairs[i])
		}
		text = strings.ReplaceAll(text, pairs[i], pairs[i+1])
	}
	return text
}
