package main

import (
	"fmt"
	"slices"

	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/envoy/check"
)

type checkCmd struct {
	Paths  []string `arg:"" optional:"" name:"path" default:"config/limits.yaml" env:"RLS_CONFIG" sep:"none" help:"Limit files, directories or ConfigMap manifests. They are loaded together."`
	Envoy  string   `placeholder:"FILE" help:"Also check an Envoy bootstrap, a config dump or Istio EnvoyFilters against them."`
	Strict bool     `help:"Fail on warnings too."`
	jsonFlag
	Defaults defaultsFlags `embed:"" group:"Defaults of inherited fields, as given to serve"`
}

func (checkCmd) Help() string {
	return "It exits 1 if there is an error.\n\nExample:\n\n  rls check --envoy deploy/envoy.yaml config/limits.yaml"
}

type checkResult struct {
	OK       bool            `json:"ok"`
	Domains  int             `json:"domains"`
	Rules    int             `json:"rules"`
	Problems config.Problems `json:"problems"`
}

func (c *checkCmd) Run(out *console) error {
	tree, problems := loadLimits(c.Defaults, c.Paths...)
	var result checkResult
	if tree != nil {
		result.Domains, result.Rules = len(tree.Domains), len(tree.Rules)
		problems = slices.Concat(problems, gapWarnings(tree), c.checkEnvoy(tree))
	}
	errors := len(problems.Errors())
	warnings := len(problems) - errors
	result.OK, result.Problems = errors == 0 && (warnings == 0 || !c.Strict), append(config.Problems{}, problems...)

	return out.show(c.jsonFlag, result, result.OK, func() {
		printProblems(out.stdout, problems)
		if result.OK {
			out.printf("%s %s in %s, %s\n", green("ok:"), plural(result.Rules, "rule"), plural(result.Domains, "domain"), plural(warnings, "warning"))
		} else {
			out.printf("%s %s, %s\n", red("failed:"), plural(errors, "error"), plural(warnings, "warning"))
		}
	})
}

func gapWarnings(tree *descriptors.Tree) (problems config.Problems) {
	const mostListed = 100
	gaps := tree.Gaps()
	for _, gap := range gaps[:min(len(gaps), mostListed)] {
		problems = append(problems, config.Problem{Position: gap.Specific.At, Warning: true, Message: fmt.Sprintf(
			"%s escapes the rule %s at %s, since a match never goes back to a more general node; repeat that rule here, as unlimited if that is meant",
			gap.Specific.Path(), gap.Lacks.Path(), gap.Lacks.At)})
	}
	return problems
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
