package main

import (
	"context"
	"fmt"

	"rls/internal/config"
	"rls/internal/scenario"
)

type testCmd struct {
	Paths []string `arg:"" optional:"" name:"path" default:"config" sep:"none" help:"Test files, or directories that hold them."`
	jsonFlag
	Defaults defaultsFlags `embed:"" group:"Defaults of inherited fields, as given to serve"`
}

func (testCmd) Help() string {
	return "limits_test.yaml tests the limits.yaml beside it. It exits 1 if a test fails.\n\nExample:\n\n  rls test config"
}

type testResult struct {
	Passed   int               `json:"passed"`
	Failed   int               `json:"failed"`
	Tests    []scenario.Result `json:"tests"`
	Problems config.Problems   `json:"problems"`
}

func (c *testCmd) Run(ctx context.Context, out *console) error {
	result := testResult{Tests: []scenario.Result{}, Problems: config.Problems{}}
	for _, path := range c.Paths {
		files, err := config.FindSuites(path)
		if err != nil {
			result.Problems = append(result.Problems, config.FileProblem(path, err))
		}
		for _, file := range files {
			tests, problems := c.runFile(ctx, file)
			result.Tests, result.Problems = append(result.Tests, tests...), append(result.Problems, problems...)
		}
	}
	for _, test := range result.Tests {
		if test.Failure == nil {
			result.Passed++
		} else {
			result.Failed++
		}
	}

	errors := len(result.Problems.Errors())
	return out.show(c.jsonFlag, result, result.Failed+errors == 0, func() {
		printProblems(out.stdout, result.Problems)
		for _, test := range result.Tests {
			if f := test.Failure; f != nil {
				out.printf("%s %s\n     %s wanted %s, got %s\n", red("FAIL"), test.Name, bold(f.At, ":"), f.Wanted, f.Got)
			} else {
				out.printf("%s   %s\n", green("ok"), test.Name)
			}
		}
		summary := fmt.Sprintf("%d passed, %d failed", result.Passed, result.Failed)
		if errors > 0 {
			summary += ", " + plural(errors, "error")
		}
		out.printf("%s\n", summary)
	})
}

func (c *testCmd) runFile(ctx context.Context, path string) ([]scenario.Result, config.Problems) {
	source, err := config.ReadSource(path)
	if err != nil {
		return nil, config.Problems{config.FileProblem(path, err)}
	}
	suite, problems := config.LoadSuite(source)
	tree, ofLimits := loadLimits(c.Defaults, suite.Limits.Path)
	if problems = append(problems, ofLimits.Errors()...); len(problems.Errors()) > 0 {
		return nil, problems
	}
	return scenario.Run(ctx, tree, suite.Scenarios), problems
}
