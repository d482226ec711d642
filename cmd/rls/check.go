package main

import (
	"fmt"
	"slices"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/envoy/check"
)

type checkCmd struct {
	Paths  []string `arg:"" optional:"" name:"path" default:"${config_path}" env:"RLS_CONFIG" sep:"none" help:"Limit files, directories or ConfigMap manifests. They are loaded together."`
	Envoy  string   `placeholder:"FILE" help:"Also check an Envoy bootstrap, a config dump or Istio EnvoyFilters against the limits."`
	Strict bool     `help:"Fail on warnings too."`
	jsonFlag
	limitFlags
}

func (checkCmd) Help() string {
	return "It exits 1 if there is an error.\n\nExample:\n\n  rls check --envoy deploy/envoy.yaml config/limits.yaml"
}

func (c *checkCmd) Run(out *console) error {
	tree, problems := c.loadLimits(c.Paths...)
	var result checkResult
	if tree != nil {
		result.Domains = len(tree.Domains)
		result.Rules = len(tree.Rules)
		problems = slices.Concat(problems, shadowedRuleWarnings(tree), c.checkEnvoy(tree))
	}
	// The slice is not nil, so that JSON shows it as [] when it is empty.
	result.Problems = append(config.Problems{}, problems...)
	failures := problems.Errors()
	if c.Strict {
		failures = problems
	}
	result.OK = len(failures) == 0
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

func (c *checkCmd) checkEnvoy(tree *descriptors.Tree) config.Problems {
	if c.Envoy == "" {
		return nil
	}
	source, err := config.ReadSource(c.Envoy)
	if err != nil {
		return config.Problems{config.FileProblem(c.Envoy, err)}
	}
	return check.Run(source, tree)
}

type checkResult struct {
	OK       bool            `json:"ok"`
	Domains  int             `json:"domains"`
	Rules    int             `json:"rules"`
	Problems config.Problems `json:"problems"`
}

func (r checkResult) succeeded() bool { return r.OK }

func (r checkResult) printText(out *console) {
	printProblems(out.stdout, r.Problems)
	errorCount := len(r.Problems.Errors())
	warnings := plural(len(r.Problems)-errorCount, "warning")
	if r.OK {
		out.printf("%s %s in %s, %s\n", green("ok:"), plural(r.Rules, "rule"), plural(r.Domains, "domain"), warnings)
	} else {
		out.printf("%s %s, %s\n", red("failed:"), plural(errorCount, "error"), warnings)
	}
}
