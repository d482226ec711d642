package main

import (
	"context"

	"rls/internal/admin"
	"rls/internal/clients"
)

// filterArgs select records of a running service.
type filterArgs struct {
	Domain string       `arg:"" optional:"" help:"Only the records of this domain."`
	Key    string       `env:"-" help:"Only the records of this key."`
	Banned bool         `env:"-" help:"Only the records with a ban or a penalty."`
	Kind   clients.Kind `env:"-" help:"Only the records with a part of this kind: attribute, limit, anchor, exempt, ban or penalty."`
	Search string       `env:"-" placeholder:"TEXT" help:"Only the records with this text in the client's value, or in a part's name, value or note."`
	adminFlags
	jsonFlag
}

func (a *filterArgs) filter() admin.Filter {
	return admin.Filter{Domain: a.Domain, Key: a.Key, Banned: a.Banned, Kind: a.Kind, Search: a.Search}
}

type clientListCmd struct {
	filterArgs
	Limit int    `env:"-" default:"100" help:"The most records to show, up to 1000."`
	After string `env:"-" placeholder:"CURSOR" help:"Show the next page. The page before it ends with the cursor."`
}

func (clientListCmd) Help() string { return "Example:\n\n  rls client list edge --banned" }

func (c *clientListCmd) Run(ctx context.Context, out *console) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	page, err := api.List(ctx, c.filter(), c.Limit, c.After)
	if err != nil {
		return err
	}
	return out.report(c.jsonFlag, listResult{page})
}

type listResult struct{ admin.RecordPage }

func (listResult) succeeded() bool { return true }

func (r listResult) printText(out *console) {
	for _, record := range r.Records {
		out.printRecords(record.Domain, []clients.Record{record})
	}
	if len(r.Records) < r.Matches {
		out.printf("%d of ", len(r.Records))
	}
	out.printf("%s", plural(r.Matches, "record"))
	if r.Next != "" {
		out.printf("; for more, add --after %s", r.Next)
	}
	out.printf("\n")
	out.printWarnings(r.Warnings)
}
