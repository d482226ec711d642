package main

import (
	"context"

	"rls/internal/admin"
)

type clientShowCmd struct{ clientArgs }

func (clientShowCmd) Help() string { return "Example:\n\n  rls client show edge tenant=acme" }

func (c *clientShowCmd) Run(ctx context.Context, out *console) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	api, err := c.connect()
	if err != nil {
		return err
	}
	details, err := api.Show(ctx, client)
	if err != nil {
		return err
	}
	return out.report(c.jsonFlag, showResult{details})
}

type showResult struct{ admin.ClientDetails }

func (showResult) succeeded() bool { return true }

func (r showResult) printText(out *console) {
	out.printClient(r.Client)
	for _, part := range r.Parts {
		out.printf("  %s\n", describePart(part))
	}
	if len(r.Parts) == 0 {
		out.printf("  no record\n")
	}
	out.printRanges(r.Ranges)
	out.printStanding(r.Banned, r.Exempt)
	if r.Orphaned {
		out.printf("%s the limits no longer have this client, so the record has no effect\n", yellow("orphaned:"))
	}
	for _, counters := range r.Usage {
		out.printCounters("rule", counters)
	}
	out.printWarnings(r.Warnings)
}
