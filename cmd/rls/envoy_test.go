package main

import (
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
