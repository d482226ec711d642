package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fatih/color"

	"rls/internal/golden"
	"rls/internal/testenv"
)

// commandWord matches one word of a command line, which may be in single quotes.
var commandWord = regexp.MustCompile(`'[^']*'|\S+`)

// transcript runs each command, and returns everything that a terminal would show, with the exit codes.
func transcript(t *testing.T, commands ...string) string {
	var out strings.Builder
	for _, command := range commands {
		fmt.Fprintln(&out, "$ rls", command)
		args := commandWord.FindAllString("rls "+command, -1)
		for i := range args {
			args[i] = strings.Trim(args[i], "'")
		}
		code := run(t.Context(), args, &out, &out)
		fmt.Fprintf(&out, "[exit %d]\n\n", code)
	}
	return out.String()
}

func TestTools(t *testing.T) {
	t.Chdir("testdata")
	color.NoColor = true
	const explain = "explain --config shop "
	const request = "explain --config site --request "
	for name, commands := range map[string][]string{
		"check":       {"check shop", "check --strict shop", "check configmap.yaml missing.yaml", "check --json configmap.yaml"},
		"check-envoy": {"check --envoy envoy.yaml shop", "check --envoy dump.json shop", "check --envoy configmap.yaml shop"},
		"explain": {
			explain + "shop remote_address=[::ffff:192.0.2.1]:80 path=/login", explain + "--on-store-error deny shop account=A@example.com",
			explain + "shop remote_address=nowhere pth=/login more=x", explain + "shop path=/login remote_address=198.51.100.1",
			explain + "shop remote_address=192.0.2.1 path=/search", explain + "shop remote_address=198.51.100.1",
			explain + "shops api_key=k", explain + "shop api_key", explain + "--json shop api_key=k", "explain --config configmap.yaml shop a=b",
		},
		"requests": {
			request + `'POST /login' --body {"email":"a@example.com"}`, request + "'POST /login' --body {", request + "/v1/a --header 'X-Plan: gold'",
			request + "/v1/a --claim org=7 --address 198.51.100.1 site", request + "'POST /items/1/buy'", request + "/x", request + "/v1/%2e%2e/x",
			request + "'POST /items/1/buy?coupon=c' --json", request + "login", request + "/x --address nowhere", request + "/x sit",
			"explain --config site --body x site a=b", "explain", "check --strict site", "test site",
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
