package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/fatih/color"

	"rls/internal/compat"
	"rls/internal/golden"
	"rls/internal/testenv"
)

func transcript(t *testing.T, commands ...string) string {
	var out strings.Builder
	for _, command := range commands {
		fmt.Fprintln(&out, "$ rls", command)
		fmt.Fprintf(&out, "[exit %d]\n\n", run(t.Context(), strings.Fields("rls "+command), &out, &out))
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
	if got := transcript(t, "check --strict --envoy deploy/envoy.yaml config", "test"); strings.Count(got, "[exit 0]") != 2 {
		t.Error(got)
	}
}

func TestFlagWinsOverOwnVariableWhichWinsOverTheReferences(t *testing.T) {
	for name, value := range map[string]string{
		"PORT": "1", "GRPC_PORT": "2", "DEBUG_PORT": "3", "RLS_GRPC": "own:2", "RLS_ADMIN": "own:3", "RUNTIME_ROOT": "/data", "EXTRA_TAGS": "a:1;2,b:x",
	} {
		t.Setenv(name, value)
	}
	for args, want := range map[string]string{
		"rls serve --admin flag:3":   "127.0.0.1:1 own:2 flag:3 /data config false  map[a:1;2 b:x]",
		"rls serve --config=mine":    "127.0.0.1:1 own:2 own:3 mine  false  map[a:1;2 b:x]",
		"rls --admin flag:3":         "0.0.0.0:1 own:2 flag:3 /data config true unix:///var/run/nutcracker/ratelimit.sock map[a:1;2 b:x]",
		"/bin/ratelimit --stray=1 x": "0.0.0.0:1 own:2 own:3 /data config true unix:///var/run/nutcracker/ratelimit.sock map[a:1;2 b:x]",
	} {
		command, _, err := parse(strings.Fields(args), nil, nil)
		testenv.Must(t, err)
		c := command.Selected().Target.Interface().(serveCmd)
		if got := fmt.Sprintln(c.HTTP, c.GRPC, c.Admin, c.Config, c.Source.ConfigStem, c.Source.AllowNoFiles, c.Redis, c.Telemetry.StatsdTags); got != want+"\n" {
			t.Errorf("%s: got %s", args, got)
		}
	}
}

// generated checks the part of a page that follows its marker.
func generated(t *testing.T, page, text string) {
	const marker = "<!-- The rest of this page is generated: RLS_TEST_UPDATE=1 go test ./cmd/rls -->\n"
	path := testenv.Root("docs", page)
	written, _, _ := strings.Cut(testenv.ReadFile(t, path), marker)
	golden.Equal(t, path, written+marker+text)
}

func TestGeneratedDocs(t *testing.T) {
	generated(t, "reference-variables.md", "\n"+compat.Markdown())

	var page strings.Builder
	group := &kong.Group{Title: "start"}
	for _, flag := range newParser(new(inheritance), nil, nil).Model.DefaultCmd.Flags {
		if flag.Group != group && (flag.Group == nil || group == nil || flag.Group.Title != group.Title) {
			if group = flag.Group; group != nil {
				page.WriteString("\n## " + group.Title + "\n")
			}
			page.WriteString("\n| Flag | Default | Meaning |\n| --- | --- | --- |\n")
		}
		if want := "RLS_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")); len(flag.Envs) != 1 || flag.Envs[0] != want {
			t.Errorf("--%s has the variables %v", flag.Name, flag.Envs)
		}
		fmt.Fprintf(&page, "| `--%s` | %s | %s |\n", flag.Name, flag.Default, strings.ReplaceAll(flag.Help, "*", `\*`))
	}
	generated(t, "flags.md", page.String())
}
