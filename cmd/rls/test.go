package main

import (
	"context"
	"fmt"

	"rls/internal/config"
	"rls/internal/scenario"
)

type testCmd struct {
	Paths []string `arg:"" optional:"" name:"path" default:"${config_dir}" sep:"none" help:"Test files, or directories that hold them."`
	jsonFlag
	limitFlags
}

func (testCmd) Help() string {
	return "limits_test.yaml tests the limits.yaml beside it. It exits 1 if a test fails.\n\nExample:\n\n  rls test config"
}

func (c *testCmd) Run(ctx context.Context, out *console) error {
	// The slices are not nil, so that JSON shows them as [] when they are empty.
	result := testResult{Tests: []scenario.Result{}, Problems: config.Problems{}}
	for _, path := range c.Paths {
		files, err := config.FindSuites(path)
		if err != nil {
			result.Problems = append(result.Problems, config.FileProblem(path, err))
		}
		for _, file := range files {
			result.add(c.runFile(ctx, file))
		}
	}
	return out.report(c.jsonFlag, result)
}

// runFile runs the tests of one file, unless that file or its limits have errors.
func (c *testCmd) runFile(ctx context.Context, path string) ([]scenario.Result, config.Problems) {
	source, err := config.ReadSource(path)
	if err != nil {
		return nil, config.Problems{config.FileProblem(path, err)}
	}
	suite, problems := config.LoadSuite(source)
	tree, limitProblems := c.loadLimits(suite.Limits.Path)
	problems = append(problems, limitProblems.Errors()...)
	if len(problems.Errors()) > 0 {
		return nil, problems
	}
	return scenario.Run(ctx, tree, suite.Scenarios), problems
}

type testResult struct {
	Passed   int               `json:"passed"`
	Failed   int               `json:"failed"`
	Tests    []scenario.Result `json:"tests"`
	Problems config.Problems   `json:"problems"`
}

func (r *testResult) add(tests []scenario.Result, problems config.Problems) {
	r.Tests = append(r.Tests, tests...)
	r.Problems = append(r.Problems, problems...)
	for _, test := range tests {
		if test.Failure == nil {
			r.Passed++
		} else {
			r.Failed++
		}
	}
}

func (r testResult) succeeded() bool { return r.Failed == 0 && len(r.Problems.Errors()) == 0 }

func (r testResult) printText(out *console) {
	printProblems(out.stdout, r.Problems)
	for _, test := range r.Tests {
		failure := test.Failure
		if failure == nil {
			out.printf("%s   %s\n", green("ok"), test.Name)
		} else {
			out.printf("%s %s\n     %s wanted %s, got %s\n", red("FAIL"), test.Name, bold(failure.At, ":"), failure.Wanted, failure.Got)
		}
	}
	summary := fmt.Sprintf("%d passed, %d failed", r.Passed, r.Failed)
	errorCount := len(r.Problems.Errors())
	if errorCount > 0 {
		summary += ", " + plural(errorCount, "error")
	}
	out.printf("%s\n", summary)
}
