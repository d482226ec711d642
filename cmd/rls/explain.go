package main

import (
	"fmt"
	"strings"

	"rls/internal/descriptors"
)

// descriptorArgs is a descriptor on the command line.
type descriptorArgs struct {
	Domain  string   `arg:"" help:"The domain."`
	Entries []string `arg:"" name:"key=value" sep:"none" help:"The descriptor's entries, in order."`
}

type explainCmd struct {
	descriptorArgs
	Config string `default:"config/limits.yaml" help:"A limit file or a directory."`
	jsonFlag
	Defaults defaultsFlags `embed:"" group:"Defaults of inherited fields, as given to serve"`
}

func (explainCmd) Help() string {
	return "It exits 1 if the descriptor reaches no rule.\n\nExample:\n\n  rls explain edge route=login remote_address=192.0.2.1"
}

func (c *explainCmd) Run(out *console) error {
	entries, err := descriptors.ParseEntries(c.Entries)
	if err != nil {
		return err
	}
	tree, problems := loadLimits(c.Defaults, c.Config)
	if tree == nil {
		printProblems(out.stderr, problems)
		return errReported
	}
	x := tree.Explain(c.Domain, entries)
	return out.show(c.jsonFlag, x, x.Rule != nil, func() {
		out.printSteps(x)
		if x.Rule != nil {
			out.printRule(green("rule"), x.Rule)
			out.printSettings(x.Rule.Settings)
			return
		}
		out.printf("%s %s\n", red("no rule, so it is admitted:"), x.Why)
		if x.Nearest != nil {
			out.printRule("nearest", x.Nearest)
		}
	})
}

func (c *console) printSteps(x descriptors.Explanation) {
	c.printf("%s\n", bold(x.Domain))
	for i, step := range x.Steps {
		line := strings.Repeat("  ", i+1) + step.Key + "=" + step.Value
		if step.ReadAs != "" {
			line += ", read as " + step.ReadAs
		}
		switch {
		case step.At != nil:
			c.printf("%s -> %s  %s\n", line, step.Node, faint(step.At))
		case x.Rule != nil || i > 0 && x.Steps[i-1].At == nil:
			c.printf("%s\n", faint(line))
		default:
			c.printf("%s -> %s\n", line, red("nothing"))
		}
	}
}

func (c *console) printSettings(s *descriptors.Settings) {
	text := fmt.Sprintf("algorithm: %s, response_headers: %t, on_store_error: %s, cost: %s", s.Algorithm, s.ResponseHeaders, s.OnStoreError, s.Cost)
	if s.ReleaseOn != "" {
		text += fmt.Sprintf(", release_on: [%s]", s.ReleaseOn)
	}
	c.printf("  %s\n", text)
	if deny := s.DenyResponse; deny != nil {
		c.printf("  deny_response: %s\n", deny.Body)
		for _, header := range deny.Headers {
			c.printf("    %s: %s\n", header.Name, header.Value)
		}
	}
}
