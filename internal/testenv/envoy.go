package testenv

import (
	"path/filepath"
	"strings"
)

// Envoys are the programs of the newest and the oldest version of Envoy that generated configurations run on.
var Envoys = []string{"envoy", "envoy-1.38"}

// StartEnvoy runs Envoy on a configuration, and returns when it serves.
func StartEnvoy(o Owner, config string) *Process {
	o.Helper()
	return StartEnvoyProgram(o, Envoys[0], config)
}

// StartEnvoyProgram is StartEnvoy for one of [Envoys].
func StartEnvoyProgram(o Owner, program, config string) *Process {
	o.Helper()
	path := Tool(o, program)
	file := WriteFile(o, filepath.Join(o.TempDir(), "envoy.yaml"), config)
	p := Start(o, Command{Path: path, Args: []string{"-c", file, "--concurrency", "1", "--disable-hot-restart", "--file-flush-interval-msec", "20"}})
	p.AwaitLog("starting workers", 1)
	return p
}

// Edge is the addresses of deploy/envoy.yaml, all on loopback.
type Edge struct{ Listen, RLS, App, Auth string }

// Config returns deploy/envoy.yaml with these addresses in it. changes are further pairs of old and new text.
func (e Edge) Config(o Owner, changes ...string) string {
	o.Helper()
	return e.readConfig(o, Root("deploy", "envoy.yaml"), changes)
}

// HandWrittenConfig is like Config, but its routes send hand-written descriptors, so it needs no requests in the limits.
func (e Edge) HandWrittenConfig(o Owner, changes ...string) string {
	o.Helper()
	return e.readConfig(o, Root("internal", "testenv", "testdata", "hand-written-envoy.yaml"), changes)
}

func (e Edge) readConfig(o Owner, path string, changes []string) string {
	o.Helper()
	config := Replace(o, e.MoveToPorts(o, ReadFile(o, path)), "port_value: 9999}", "port_value: "+Port(e.Auth)+"}")
	return Replace(o, config, changes...)
}

// MoveToPorts replaces the default addresses of the listener, rls and the application in a configuration.
func (e Edge) MoveToPorts(o Owner, config string) string {
	o.Helper()
	return Replace(o, config,
		"0.0.0.0, port_value: 10000}", "127.0.0.1, port_value: "+Port(e.Listen)+"}",
		"port_value: 8081}", "port_value: "+Port(e.RLS)+"}",
		"port_value: 9000}", "port_value: "+Port(e.App)+"}")
}

// PasteFilters puts the output of `rls envoy --format filters` into a configuration. Each of its two lists replaces
// the lines between the comments "# BEGIN name" and "# END name", where name is http_filters or clusters.
func PasteFilters(o Owner, config, output string) string {
	o.Helper()
	_, lists, _ := strings.Cut(output, "\nhttp_filters:\n")
	filters, clusters, _ := strings.Cut(lists, "\nclusters:\n")
	config = pasteList(o, config, "http_filters", filters+"\n")
	return pasteList(o, config, "clusters", clusters)
}

func pasteList(o Owner, config, name, list string) string {
	o.Helper()
	begin := "# BEGIN " + name + "\n"
	end := "# END " + name + "\n"
	before, rest, _ := strings.Cut(config, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		o.Fatalf("the configuration has no %q with %q after it", begin, end)
	}
	margin := before[strings.LastIndex(before, "\n")+1:]
	return before + strings.ReplaceAll(begin+list, "\n", "\n"+margin) + end + after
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
