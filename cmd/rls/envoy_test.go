package main

import (
	"os"
	"strings"
	"testing"

	"rls/internal/golden"
	"rls/internal/testenv"
)

// printed returns the output of a command that must succeed.
func printed(t *testing.T, command string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if code := run(t.Context(), strings.Fields("rls "+command), &stdout, &stderr); code != exitOK {
		t.Fatalf("rls %s: exit %d\n%s%s", command, code, &stdout, &stderr)
	}
	return stdout.String()
}

func TestShippedEnvoyIsCurrent(t *testing.T) {
	t.Chdir(testenv.Root())
	const path, command = "deploy/envoy.yaml", "envoy --format filters --jwt-payload claims"
	shipped := testenv.ReadFile(t, path)
	if !strings.Contains(shipped, "rls "+command+"\n") {
		t.Errorf("%s does not name the command rls %s", path, command)
	}
	golden.Equal(t, path, testenv.PasteFilters(t, shipped, printed(t, command)))
}

func TestIstioSamplesAreCurrent(t *testing.T) {
	t.Chdir(testenv.Root("deploy", "istio"))
	for file, flags := range map[string]string{
		"gateway.yaml": "--domain gateway",
		"sidecar.yaml": "--domain orders --namespace shop --workload app=orders",
	} {
		command := "envoy --format istio --config limits.yaml " + flags
		if !strings.Contains(testenv.ReadFile(t, "limits.yaml"), "rls "+command+"\n") {
			t.Errorf("limits.yaml does not name the command rls %s", command)
		}
		golden.Equal(t, file, printed(t, command))
	}
}

func TestEnvoyFormats(t *testing.T) {
	t.Chdir("testdata/envoy")
	const keys = " --jwks https://auth.example.com/jwks.json --issuer https://auth.example.com --audience web --audience api"
	for file, flags := range map[string]string{
		"bootstrap.yaml": "--domain shop --listen [::]:8443 --upstream app:3000 --rls [::1]:8081 --trusted-hops 1" + keys,
		"filters.yaml":   "--domain plain --format filters --no-body-reader",
		"istio.yaml":     "--domain shop --format istio --namespace shop --workload app=orders,version=2 --jwt-payload payload",
	} {
		golden.Equal(t, file, printed(t, "envoy --config limits.yaml "+flags))
		printed(t, "check --strict --accept unreached-domain --envoy "+file+" limits.yaml")
	}
}

func TestEnvoyRefusals(t *testing.T) {
	t.Chdir("testdata/envoy")
	var commands []string
	for _, flags := range []string{
		"", "--domain shops", "--domain by-hand",
		"--domain shop", "--domain shop --format filters", "--domain shop --format istio",
		"--domain shop --jwks keys.json", "--domain shop --jwt-payload claims", "--domain shop --jwks ftp://keys --issuer i",
		"--domain shop --jwks keys.json --issuer i --jwks-ca ca.crt", "--domain shop --no-body-reader",
		"--domain plain --issuer i", "--domain plain --format filters --trusted-hops 1", "--domain plain --workload app=a",
		"--domain plain --upstream http://app:3000", "--domain plain --upstream app", "--domain plain --rls a{b:1", "--domain plain --rls a:65536",
		"--domain plain --listen edge:80", "--domain plain --format istio --workload app=a", "--domain plain --format istio --gateway edge",
		"--domain plain --format istio --namespace A", "--domain plain --format json",
	} {
		commands = append(commands, strings.TrimSpace("envoy --config limits.yaml "+flags))
	}
	golden.Equal(t, "refusals.txt", transcript(t, commands...))
}

func TestStarterIsClean(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, command := range []string{"init", "check --strict --envoy deploy/envoy.yaml", "test"} {
		printed(t, command)
	}
	if testenv.ReadFile(t, "deploy/envoy.yaml") != printed(t, "envoy") {
		t.Error("rls init and rls envoy write different configurations")
	}
}

func TestInitWritesNothingBesideOtherLimits(t *testing.T) {
	t.Chdir(t.TempDir())
	printed(t, "init")
	testenv.Must(t, os.Remove("deploy/envoy.yaml"))
	if got := printed(t, "init"); !strings.Contains(got, "wrote deploy/envoy.yaml") {
		t.Errorf("beside the starter's own limits, rls init did not write the missing file:\n%s", got)
	}

	testenv.Must(t, os.Remove("deploy/envoy.yaml"))
	testenv.WriteFile(t, "config/limits.yaml", "domain: shop\ndescriptors: [{key: remote_address, requests: [/*], rate_limit: 1/minute}]\n")
	if got := printed(t, "init"); !strings.Contains(got, "rls envoy") {
		t.Errorf("rls init does not point to rls envoy:\n%s", got)
	}
	if _, err := os.Stat("deploy/envoy.yaml"); err == nil {
		t.Error("rls init wrote an Envoy that asks about another domain than the limits have")
	}
}

func TestEditsOfRulesLeaveEnvoyAsItIs(t *testing.T) {
	t.Chdir(t.TempDir())
	const before = "domain: d\nkeys: {a: {from: cookie.a}, b: {from: cookie.b}, c: {from: body.c}}\ndescriptors:\n  - {key: a, requests: [/a], rate_limit: 1/day}\n"
	const added = "  - {key: b, requests: [/b], rate_limit: 1/day, release_on: [5xx]}\n  - {key: c, requests: [PUT /c], rate_limit: 2/hour}\n"
	testenv.WriteFile(t, "before.yaml", before)
	testenv.WriteFile(t, "after.yaml", before+added)
	if printed(t, "envoy --config before.yaml") != printed(t, "envoy --config after.yaml") {
		t.Error("a new route, cookie, body field or release_on changed the output")
	}
}
