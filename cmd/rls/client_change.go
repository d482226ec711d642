package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rls/internal/admin"
	"rls/internal/clients"
)

type clientSetCmd struct {
	clientArgs
	Attr   []string `env:"-" sep:"none" placeholder:"KEY=VALUE" help:"The value of a key that has from: record. Repeat the flag for several."`
	Limit  []string `env:"-" sep:"none" placeholder:"NAME=NUMBER" help:"The client's own number for a limit, by the limit's name or its rule's path. Repeat the flag for several."`
	Anchor *string  `env:"-" placeholder:"TIME" help:"The instant from which the client's fixed windows count, as in 2027-01-17T00:00:00+09:00."`
	Exempt bool     `env:"-" help:"Exempt the client from every limit and ban."`
	partFlags
}

func (clientSetCmd) Help() string {
	return `The other parts of the record stay as they are.

Examples:

  rls client set edge tenant=acme --attr plan=pro
  rls client set edge tenant=acme --limit monthly=50000 --for 7d --note trial`
}

func (c *clientSetCmd) Validate() error {
	_, err := c.parts()
	return err
}

func (c *clientSetCmd) parts() ([]admin.NewPart, error) {
	var parts []admin.NewPart
	for _, text := range c.Attr {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return nil, fmt.Errorf("--attr: %q is not KEY=VALUE", text)
		}
		parts = append(parts, c.newPart(clients.Attribute, name, value))
	}
	for _, text := range c.Limit {
		last := strings.LastIndex(text, "=") // A rule's path has equals signs of its own.
		if last < 0 {
			return nil, fmt.Errorf("--limit: %q is not NAME=NUMBER", text)
		}
		parts = append(parts, c.newPart(clients.Override, text[:last], text[last+1:]))
	}
	if c.Anchor != nil {
		parts = append(parts, c.newPart(clients.Anchor, "", *c.Anchor))
	}
	if c.Exempt {
		parts = append(parts, c.newPart(clients.Exempt, "", ""))
	}
	if parts == nil {
		return nil, errors.New("give --attr, --limit, --anchor or --exempt")
	}
	return parts, nil
}

func (c *clientSetCmd) Run(ctx context.Context, out *console) error {
	parts, err := c.parts()
	if err != nil {
		return err
	}
	return c.change(ctx, out, admin.ChangeRequest{Set: parts})
}

// removalFlags are shared by the commands that remove parts.
type removalFlags struct {
	Note string `env:"-" placeholder:"TEXT" help:"The reason. It is logged."`
}

type clientUnsetCmd struct {
	clientArgs
	Attr   []string `env:"-" sep:"none" placeholder:"KEY" help:"Remove an attribute. Repeat the flag for several."`
	Limit  []string `env:"-" sep:"none" placeholder:"NAME" help:"Remove the client's own number for a limit. Repeat the flag for several."`
	Anchor *bool    `env:"-" help:"Remove the anchor."`
	Exempt *bool    `env:"-" help:"Remove the exemption."`
	removalFlags
}

func (clientUnsetCmd) Help() string {
	return "With no part named, it removes the whole record, bans included.\n\nExample:\n\n  rls client unset edge tenant=acme --limit monthly"
}

// Validate refuses a false flag, which would name no part, and so remove the whole record.
func (c *clientUnsetCmd) Validate() error {
	for _, flag := range []*bool{c.Anchor, c.Exempt} {
		if flag != nil && !*flag {
			return errors.New("--anchor and --exempt name the part to remove, and take no value")
		}
	}
	return nil
}

func (c *clientUnsetCmd) Run(ctx context.Context, out *console) error {
	var names []admin.PartName
	for _, name := range c.Attr {
		names = append(names, admin.PartName{Kind: clients.Attribute, Name: name})
	}
	for _, name := range c.Limit {
		names = append(names, admin.PartName{Kind: clients.Override, Name: name})
	}
	if c.Anchor != nil {
		names = append(names, admin.PartName{Kind: clients.Anchor})
	}
	if c.Exempt != nil {
		names = append(names, admin.PartName{Kind: clients.Exempt})
	}
	return c.change(ctx, out, admin.ChangeRequest{Remove: names, RemoveAll: names == nil, Note: c.Note})
}

type clientBanCmd struct {
	clientArgs
	partFlags
}

func (clientBanCmd) Help() string {
	return "Example:\n\n  rls client ban edge remote_address=203.0.113.0/24 --for 1h --note scraper"
}

func (c *clientBanCmd) Run(ctx context.Context, out *console) error {
	return c.change(ctx, out, admin.ChangeRequest{Set: []admin.NewPart{c.newPart(clients.Ban, "", "")}})
}

type clientUnbanCmd struct {
	clientArgs
	removalFlags
}

func (clientUnbanCmd) Help() string {
	return "The ban of a wider range stays.\n\nExample:\n\n  rls client unban edge remote_address=203.0.113.0/24"
}

func (c *clientUnbanCmd) Run(ctx context.Context, out *console) error {
	bans := []admin.PartName{{Kind: clients.Ban}, {Kind: clients.Penalty}}
	return c.change(ctx, out, admin.ChangeRequest{Remove: bans, Note: c.Note})
}

// change sends a request about the client on the command line, and prints what it did.
func (a *clientArgs) change(ctx context.Context, out *console, request admin.ChangeRequest) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	api, err := a.connect()
	if err != nil {
		return err
	}
	request.Client = client
	result, err := api.Change(ctx, request)
	if err != nil {
		return err
	}
	return out.report(a.jsonFlag, changeResult{ChangeResult: result, request: request})
}

type changeResult struct {
	admin.ChangeResult
	request admin.ChangeRequest
}

func (changeResult) succeeded() bool { return true }

func (r changeResult) printText(out *console) {
	out.printClient(r.Client)
	for _, part := range r.Set {
		out.printf("  %s %s\n", green("set"), describePart(part))
	}
	for _, part := range r.Replaced {
		out.printf("  in place of %s\n", describePart(part))
	}
	for _, part := range r.Removed {
		out.printf("  %s %s\n", green("removed"), describePart(part))
	}
	r.printAbsent(out)
	if r.Banned {
		out.printRanges(r.Ranges)
		out.printStanding(r.Banned, r.Exempt)
	}
	out.printWarnings(r.Warnings)
}

// printAbsent prints what was to be removed, and was not there.
func (r changeResult) printAbsent(out *console) {
	isUnban := slices.Contains(r.request.Remove, admin.PartName{Kind: clients.Ban})
	switch {
	case r.request.RemoveAll && len(r.Removed) == 0:
		out.printf("  %s it has no record\n", yellow("nothing to remove:"))
	case isUnban && len(r.Removed) == 0:
		out.printf("  %s it has no ban or penalty of its own\n", yellow("nothing to lift:"))
	case !isUnban:
		for _, name := range r.request.Remove {
			isNamed := func(part clients.Part) bool { return part.Kind == name.Kind && part.Name == name.Name }
			if !slices.ContainsFunc(r.Removed, isNamed) {
				out.printf("  %s %s is not set\n", yellow("nothing to remove:"), name)
			}
		}
	}
}
