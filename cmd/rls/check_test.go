package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fatih/color"

	"rls/internal/golden"
	"rls/internal/testenv"
)

func TestCheckSeveralFilesAndAccept(t *testing.T) {
	t.Chdir("testdata")
	color.NoColor = true
	const mesh = " --envoy mesh mesh/limits.yaml"
	golden.Equal(t, "golden/check-accept.txt", transcript(t,
		"check --strict --envoy mesh/filter.yaml --envoy mesh/routes.yaml mesh/limits.yaml",
		"check --strict --envoy mesh/routes.yaml --accept fails-open"+mesh,
		"check --strict --accept fails-open --accept absent-input"+mesh,
		"check --json --accept fails-open"+mesh,
		"check --strict --accept shadowed-rule shop",
		"check --accept unreached-rule --envoy mesh/filter.yaml mesh/limits.yaml",
		"check --accept fail-open shop",
		"check --envoy missing.yaml --envoy golden mesh/limits.yaml",
	))
}

func TestCheckAcceptsCodesFromTheEnvironment(t *testing.T) {
	t.Chdir("testdata")
	for codes, want := range map[string]string{
		"fails-open,absent-input": "[exit 0]", "fails-open, absent-input": "[exit 0]", "fails-open": "[exit 1]", "": "[exit 1]", "open": "[exit 2]",
	} {
		t.Setenv("RLS_ACCEPT", codes)
		if got := transcript(t, "check --strict --envoy mesh mesh/limits.yaml"); !strings.Contains(got, want) {
			t.Errorf("with RLS_ACCEPT=%s, want %s:\n%s", codes, want, got)
		}
	}
}

func TestIstioSamplesAreClean(t *testing.T) {
	t.Chdir(testenv.Root("deploy", "istio"))
	if got := transcript(t, "check --strict --envoy . limits.yaml"); !strings.Contains(got, "[exit 0]") {
		t.Errorf("the check failed:\n%s", got)
	}
}

func TestCheckPageListsEveryCode(t *testing.T) {
	var listed []string
	row := regexp.MustCompile("(?m)^\\| `([a-z]+(?:-[a-z]+)+)` \\|")
	for _, match := range row.FindAllStringSubmatch(testenv.ReadFile(t, testenv.Root("docs", "envoy-check.md")), -1) {
		listed = append(listed, match[1])
	}
	slices.Sort(listed)
	if want := warningCodes(); !slices.Equal(listed, want) {
		t.Errorf("docs/envoy-check.md lists the codes\n%v\nwant\n%v", listed, want)
	}
}

func TestCheckPageShowsRealOutput(t *testing.T) {
	page := testenv.ReadFile(t, testenv.Root("docs", "envoy-check.md"))
	t.Chdir("testdata/mesh")
	color.NoColor = true
	example, _, _ := strings.Cut(transcript(t, "check --strict --envoy filter.yaml --envoy routes.yaml limits.yaml"), "[exit")
	if !strings.Contains(page, example) {
		t.Errorf("docs/envoy-check.md does not have this example:\n%s", example)
	}
}
