package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/envoy/check"
	"rls/internal/suggest"
)

type checkCmd struct {
	Paths  []string `arg:"" optional:"" name:"path" default:"${config_path}" env:"RLS_CONFIG" sep:"none" help:"Limit files, directories or ConfigMap manifests. They are loaded together."`
	Envoy  []string `placeholder:"PATH" sep:"none" help:"Also check Envoy's configuration against the limits: a bootstrap, xDS files, a config dump, Istio EnvoyFilters, or a directory of them. It may be repeated."`
	Strict bool     `help:"Fail on warnings too."`
	Accept []string `placeholder:"CODE" help:"Accept the warnings with this code, so that they are not printed and do not fail --strict. It may be repeated."`
	jsonFlag
	limitFlags
}

func (checkCmd) Help() string {
	return "It exits 1 if there is an error.\n\nExample:\n\n  rls check --strict --accept fails-open --envoy deploy/envoy.yaml config/limits.yaml"
}

// warningCodes returns the code of every warning, sorted.
func warningCodes() []string {
	var codes []string
	for _, code := range slices.Concat(config.Codes, check.Codes) {
		codes = append(codes, string(code))
	}
	slices.Sort(codes)
	return codes
}

// Validate is called by the parser, so an unknown code is a mistake of usage.
func (c *checkCmd) Validate() error {
	codes := warningCodes()
	for _, code := range c.acceptedCodes() {
		if !slices.Contains(codes, string(code)) {
			return fmt.Errorf("--accept: no warning has the code %s%s", suggest.Quote(string(code)), suggest.Hint(string(code), codes))
		}
	}
	return nil
}

// acceptedCodes allows spaces between codes as well as commas.
func (c *checkCmd) acceptedCodes() []config.Code {
	var codes []config.Code
	for code := range strings.FieldsSeq(strings.Join(c.Accept, " ")) {
		codes = append(codes, config.Code(code))
	}
	return codes
}

func (c *checkCmd) Run(out *console) error {
	tree, problems := c.loadLimits(c.Paths...)
	var result checkResult
	if tree != nil {
		envoy := c.checkEnvoy(tree)
		problems = slices.Concat(problems, shadowedRuleWarnings(tree), envoy.Problems)
		result = checkResult{Domains: len(tree.Domains), Rules: len(tree.Rules), Partial: envoy.Partial(), Notes: envoy.Notes}
	}
	result.Problems = groupProblems(problems, c.acceptedCodes())
	counts := result.count()
	result.OK = counts.errors == 0 && (counts.warnings == 0 || !c.Strict)
	return out.report(c.jsonFlag, result)
}

// shadowedRuleWarnings warns of each specific node that hides a rule of a more general node.
func shadowedRuleWarnings(tree *descriptors.Tree) config.Problems {
	const maxWarnings = 100
	var warnings config.Problems
	shadowed := tree.ShadowedRules()
	for _, s := range shadowed[:min(len(shadowed), maxWarnings)] {
		message := fmt.Sprintf(
			"%s escapes the rule %s at %s, since a match never goes back to a more general node; repeat that rule here, as unlimited if that is meant",
			s.ShadowedBy.Path(), s.Rule.Path(), s.Rule.At)
		warnings = append(warnings, config.Problem{Position: s.ShadowedBy.At, Warning: true, Code: config.CodeShadowedRule, Message: message})
	}
	return warnings
}

func (c *checkCmd) checkEnvoy(tree *descriptors.Tree) check.Report {
	var sources []config.Source
	var unreadable config.Problems
	read := map[string]bool{}
	for _, path := range c.Envoy {
		if path == "" {
			// An empty RLS_ENVOY names nothing.
			continue
		}
		files, err := envoyFiles(path)
		if err != nil {
			unreadable = append(unreadable, config.FileProblem(path, err))
		}
		for _, file := range files {
			if read[filepath.Clean(file)] {
				continue
			}
			read[filepath.Clean(file)] = true
			source, err := config.ReadSource(file)
			if err != nil {
				unreadable = append(unreadable, config.FileProblem(file, err))
			}
			sources = append(sources, source)
		}
	}
	if unreadable != nil || sources == nil {
		return check.Report{Problems: unreadable}
	}
	return check.Run(sources, tree)
}

// envoyFiles returns path if it is a file, and otherwise the YAML and JSON files below it.
func envoyFiles(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	files, err := config.Files{Path: path, MayBeEmpty: true}.List()
	if err != nil {
		return nil, err
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		return !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(file)))
	})
	if len(files) == 0 {
		return nil, errors.New("the directory has no .yaml, .yml or .json file")
	}
	return files, nil
}
