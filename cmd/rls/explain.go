package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"rls/internal/admin"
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
	Service serviceFlags `embed:"" group:"A running service, in place of the limit files"`
}

// serviceFlags differ from adminFlags in that the address has no default and no variable, so explain is offline unless asked.
type serviceFlags struct {
	Admin string `env:"-" placeholder:"ADDR" help:"Ask the service at this admin port, so that its records count."`
	adminCredentials
}

func (explainCmd) Help() string {
	return `It exits 1 if no rule is reached.

Examples:

  rls explain --request 'POST /api/login' --body '{"email":"a@example.com"}'
  rls explain edge route=login remote_address=192.0.2.1
  rls explain --admin localhost:6070 edge tenant=acme`
}

// Validate makes a command line that describes neither a descriptor nor a request, or both, a usage error.
func (c *explainCmd) Validate(command *kong.Context) error {
	switch {
	case c.Service.Admin != "" && countFlag(command, "config") > 0:
		return errors.New("give --admin or --config, not both")
	case c.Request != "" && len(c.Entries) > 0:
		return errors.New("give --request or key=value entries, not both")
	case c.Request == "" && c.hasDetails():
		return errors.New("--header, --body, --address and --claim go only with --request")
	case c.Request == "" && len(c.Entries) == 0:
		return errors.New("give --request, or a domain and key=value entries")
	}
	return nil
}

func (c *explainCmd) Run(ctx context.Context, out *console) error {
	question, err := c.question()
	if err != nil {
		return err
	}
	if c.Service.Admin == "" {
		return c.runOffline(out, question)
	}
	api, err := c.Service.connectTo(c.Service.Admin)
	if err != nil {
		return err
	}
	explanation, err := api.Explain(ctx, question)
	if err != nil {
		return err
	}
	return out.report(c.jsonFlag, callResult{Explanation: explanation, isRequest: c.Request != ""})
}

func (c *explainCmd) question() (admin.ExplainRequest, error) {
	entries, err := descriptors.ParseEntries(c.Entries)
	question := admin.ExplainRequest{Descriptor: admin.Descriptor{Domain: c.Domain, Entries: entries}}
	if err != nil || c.Request == "" {
		return question, err
	}
	request, err := c.parseRequest()
	question.Request = admin.DescribeRequest(&request)
	return question, err
}

func (c *explainCmd) runOffline(out *console, question admin.ExplainRequest) error {
	tree, problems := c.loadLimits(c.Config)
	if tree == nil {
		printProblems(out.stderr, problems)
		return errReported
	}
	if c.Request == "" && !hasAttributes(tree.Domain(c.Domain)) {
		return out.report(c.jsonFlag, explainResult{tree.Explain(c.Domain, question.Entries)})
	}
	explanation, err := admin.Explain(service.Offline(tree), question)
	if err != nil {
		return err
	}
	if dependsOnRecords(tree.Domain(explanation.Domain), explanation) {
		explanation.Warnings = []string{"records were not consulted, so this is for a client that has none; add --admin ADDR to ask a running service"}
	}
	return out.report(c.jsonFlag, callResult{Explanation: explanation, isRequest: c.Request != ""})
}

// hasAttributes reports whether a domain, which may be nil, has a node whose key is from a record.
func hasAttributes(domain *descriptors.Domain) bool {
	if domain == nil {
		return false
	}
	for node := range domain.Root.Below {
		if domain.Key(node.Key).IsAttribute() {
			return true
		}
	}
	return false
}

// dependsOnRecords reports whether an attribute chose one of the rules, or could have led to one where there is none.
func dependsOnRecords(domain *descriptors.Domain, explanation admin.Explanation) bool {
	if len(explanation.Descriptors) == 0 {
		return hasAttributes(domain)
	}
	isAttribute := func(step descriptors.Step) bool { return domain.Key(step.Key).IsAttribute() }
	return slices.ContainsFunc(explanation.Descriptors, func(derived descriptors.DerivedExplanation) bool {
		return slices.ContainsFunc(derived.Steps, isAttribute)
	})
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
