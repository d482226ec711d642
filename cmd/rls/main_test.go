package main

import (
	"fmt"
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
