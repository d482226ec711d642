package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rls/internal/compat"
	"rls/internal/golden"
	"rls/internal/testenv"
)

// checkGenerated compares want with the part of a page that follows the marker.
func checkGenerated(t *testing.T, page, want string) {
	const marker = "<!-- The rest of this page is generated: RLS_TEST_UPDATE=1 go test ./cmd/rls -->\n"
	path := testenv.Root("docs", page)
	introduction, _, _ := strings.Cut(testenv.ReadFile(t, path), marker)
	golden.Equal(t, path, introduction+marker+want)
}

func TestReferenceVariablesPage(t *testing.T) {
	checkGenerated(t, "reference-variables.md", "\n"+compat.Markdown())
}

func TestFlagsPage(t *testing.T) {
	const tableHeader = "\n| Flag | Default | Meaning |\n| --- | --- | --- |\n"
	var page strings.Builder
	page.WriteString(tableHeader) // The flags that have no group come first.
	section := ""
	for _, flag := range newParser().Model.DefaultCmd.Flags {
		if flag.Group != nil && flag.Group.Title != section {
			section = flag.Group.Title
			page.WriteString("\n## " + section + "\n" + tableHeader)
		}
		fmt.Fprintf(&page, "| `--%s` | %s | %s |\n", flag.Name, flag.Default, strings.ReplaceAll(flag.Help, "*", `\*`))
	}
	checkGenerated(t, "flags.md", page.String())
}

func TestEachFlagHasAVariableNamedAfterIt(t *testing.T) {
	for _, flag := range newParser().Model.DefaultCmd.Flags {
		want := []string{"RLS_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))}
		if !slices.Equal(flag.Envs, want) {
			t.Errorf("--%s has the variables %v, want %v", flag.Name, flag.Envs, want)
		}
	}
}
