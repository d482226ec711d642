package main

import (
	"fmt"
	"strings"

	"rls/internal/descriptors"
)

// descriptorArgs is a descriptor on the command line.
type descriptorArgs struct {
	Domain  string   `arg:"" help:"The descriptor's domain."`
	Entries []string `arg:"" name:"key=value" sep:"none" help:"The descriptor's entries, in order."`
}

type explainCmd struct {
	descriptorArgs
	Config string `default:"${config_path}" help:"A limit file, or a directory of them."`
	jsonFlag
	limitFlags
}

func (explainCmd) Help() string {
	return "It exits 1 if the descriptor reaches no rule.\n\nExample:\n\n  rls explain edge route=login remote_address=192.0.2.1"
}

func (c *explainCmd) Run(out *console) error {
	entries, err := descriptors.ParseEntries(c.Entries)
	if err != nil {
		return err
	}
	tree, problems := c.loadLimits(c.Config)
	if tree == nil {
		printProblems(out.stderr, problems)
		return errReported
	}
	return out.report(c.jsonFlag, explainResult{tree.Explain(c.Domain, entries)})
}

type explainResult struct{ descriptors.Explanation }

func (r explainResult) succeeded() bool { return r.Rule != nil }

func (r explainResult) printText(out *console) {
	r.printSteps(out)
	if r.Rule != nil {
		out.printRule(green("rule"), r.Rule)
		out.printSettings(r.Rule.Settings)
		return
	}
	out.printf("%s %s\n", red("no rule, so it is admitted:"), r.Why)
	if r.Nearest != nil {
		out.printRule("nearest", r.Nearest)
	}
}

// printSteps prints each entry with the node that it matched. If there is no rule, it highlights the
// first entry that matched nothing.
func (r explainResult) printSteps(out *console) {
	out.printf("%s\n", bold(r.Domain))
	for i, step := range r.Steps {
		line := strings.Repeat("  ", i+1) + step.Key + "=" + step.Value
		if step.ReadAs != "" {
			line += ", read as " + step.ReadAs
		}
		previousMatched := i == 0 || r.Steps[i-1].At != nil
		switch {
		case step.At != nil:
			out.printf("%s -> %s  %s\n", line, step.Node, faint(step.At))
		case r.Rule == nil && previousMatched:
			out.printf("%s -> %s\n", line, red("nothing"))
		default:
			out.printf("%s\n", faint(line))
		}
	}
}

func (c *console) printSettings(s *descriptors.Settings) {
	text := fmt.Sprintf("algorithm: %s, response_headers: %t, on_store_error: %s, cost: %s", s.Algorithm, s.ResponseHeaders, s.OnStoreError, s.Cost)
	if s.ReleaseOn != "" {
		text += fmt.Sprintf(", release_on: [%s]", s.ReleaseOn)
	}
	c.printf("  %s\n", text)
	if s.DenyResponse != nil {
		c.printf("  deny_response: %s\n", s.DenyResponse.Body)
		for _, header := range s.DenyResponse.Headers {
			c.printf("    %s: %s\n", header.Name, header.Value)
		}
	}
}
