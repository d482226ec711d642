package main

import (
	"errors"
	"fmt"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/service"
)

type explainCmd struct {
	Domain       string   `arg:"" optional:"" help:"The descriptor's domain. With --request, it can be left out if only one domain has requests."`
	Entries      []string `arg:"" optional:"" name:"key=value" sep:"none" help:"The descriptor's entries, in order."`
	Config       string   `default:"${config_path}" help:"A limit file, or a directory of them."`
	requestFlags `group:"A request, in place of a descriptor"`
	jsonFlag
	limitFlags
}

func (explainCmd) Help() string {
	return `It exits 1 if no rule is reached.

Examples:

  rls explain --request 'POST /api/login' --body '{"email":"a@example.com"}'
  rls explain edge route=login remote_address=192.0.2.1`
}

// Validate makes a command line that describes neither a descriptor nor a request, or both, a usage error.
func (c *explainCmd) Validate() error {
	switch {
	case c.Request != "" && len(c.Entries) > 0:
		return errors.New("give --request or key=value entries, not both")
	case c.Request == "" && c.hasDetails():
		return errors.New("--header, --body, --address and --claim go only with --request")
	case c.Request == "" && len(c.Entries) == 0:
		return errors.New("give --request, or a domain and key=value entries")
	}
	return nil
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
	if c.Request == "" {
		return out.report(c.jsonFlag, explainResult{tree.Explain(c.Domain, entries)})
	}
	request, err := c.parseRequest()
	if err != nil {
		return err
	}
	if _, err := tree.PickDomain(c.Domain); err != nil {
		return err
	}
	explanation, err := service.Offline(tree).ExplainRequest(c.Domain, &request)
	if err != nil {
		return err
	}
	return out.report(c.jsonFlag, requestResult{explanation.RequestExplanation})
}

type explainResult struct{ descriptors.Explanation }

func (r explainResult) succeeded() bool { return r.Rule != nil }

func (r explainResult) printText(out *console) {
	out.printf("%s\n", bold(r.Domain))
	r.printOutcome(out)
}

func (r explainResult) printOutcome(out *console) {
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
	for i, step := range r.Steps {
		line := strings.Repeat("  ", i+1) + step.Key + "=" + step.Value
		if step.ReadAs != "" {
			line += ", read as " + step.ReadAs
		}
		previousMatched := i == 0 || r.Steps[i-1].At != nil
		switch {
		case step.At != nil:
			out.printf("%s -> %s  %s\n", line, step.Node, faint(step.At))
		case r.Rule != nil && step.Key == descriptors.AbsentAddressKey:
			out.printf("%s -> a counter for each address, because a value is absent\n", line)
		case r.Rule == nil && previousMatched:
			out.printf("%s -> %s\n", line, red("nothing"))
		default:
			out.printf("%s\n", faint(line))
		}
	}
}

func (c *console) printSettings(s *descriptors.Settings) {
	text := fmt.Sprintf("algorithm: %s, response_headers: %t, on_store_error: %s, cost: %s", s.Algorithm, s.ResponseHeaders, s.OnStoreError, s.Cost)
	if s.Timezone.Location != nil {
		text += ", timezone: " + s.Timezone.String()
	}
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
