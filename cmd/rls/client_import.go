package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"rls/internal/admin"
	"rls/internal/clients"
	"rls/internal/descriptors"
	"rls/internal/importer"
)

type clientImportCmd struct {
	File        string `arg:"" optional:"" default:"-" help:"JSON lines from rls client export, or a list with an address or a range on each line. The default, -, is standard input."`
	Check       bool   `env:"-" help:"Only check the file, and change nothing."`
	KeepOrphans bool   `env:"-" help:"Also import the records whose domain, key, plan or limit is not in the limits. Use it to restore an export whole."`
	adminFlags
	jsonFlag
	List listFlags `embed:"" group:"For a list of addresses to ban"`
}

type listFlags struct {
	Domain string `env:"-" help:"The domain. It can be left out if the limits have only one."`
	Key    string `env:"-" help:"The key of the addresses. The default is remote_address."`
	partFlags
}

func (clientImportCmd) Help() string {
	return `The whole file is checked before any of it is written. Parts and records that it does not name stay as they are.

Examples:

  rls client import clients.jsonl
  rls client import drop.txt --domain edge --for 7d --note 'block list'`
}

func (c *clientImportCmd) Run(ctx context.Context, out *console) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	file, err := c.read(ctx, api)
	if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}

	out.printWarnings(file.Warnings)

	// Until here a signal ends the process at once, which is what someone who is stuck at standard input wants.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal does not wait for the batch under way.

	result := importResult{CheckOnly: c.Check, name: c.File, mayHaveOrphans: file.Form == importer.JSONLines && !c.KeepOrphans}
	if c.File == "-" {
		result.name = "stdin"
	}
	bar := out.newProgress("checking", file.Lines)
	result.Outcome = file.Check(ctx, api, bar.advanceTo)
	bar.clear()
	if result.succeeded() && !c.Check {
		bar = out.newProgress("importing", file.Lines)
		result.Outcome = file.Write(ctx, api, bar.advanceTo)
		bar.clear()
	}
	return out.report(c.jsonFlag, result)
}

func (c *clientImportCmd) read(ctx context.Context, api admin.Client) (*importer.File, error) {
	var input io.Reader = os.Stdin
	if c.File != "-" {
		opened, err := os.Open(c.File)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		input = opened
	}
	file, err := importer.Read(input, func() (admin.NewRecord, error) { return c.List.banTemplate(ctx, api) })
	if err != nil {
		return nil, err
	}
	if file.Form == importer.JSONLines && c.List != (listFlags{}) {
		return nil, errors.New("--domain, --key, --for and --note go only with a list of addresses, and this file has JSON lines")
	}
	file.KeepOrphans = c.KeepOrphans
	return file, nil
}

// banTemplate returns the record that each address of a list gets, without its value.
func (f listFlags) banTemplate(ctx context.Context, api admin.Client) (admin.NewRecord, error) {
	if f.Domain == "" {
		domains, err := api.Domains(ctx)
		if err != nil {
			return admin.NewRecord{}, err
		}
		if len(domains) != 1 {
			return admin.NewRecord{}, fmt.Errorf("a list of addresses needs --domain, because the limits have %s: %s",
				plural(len(domains), "domain"), strings.Join(domains, ", "))
		}
		f.Domain = domains[0]
	}
	client := clients.Client{Domain: f.Domain, Key: cmp.Or(f.Key, descriptors.AddressKey)}
	template := admin.NewRecord{Client: client, Parts: []admin.NewPart{f.newPart(clients.Ban, "", "")}}
	return template, checkTemplate(ctx, api, template)
}

// checkTemplate finds a mistake in the flags once, which would otherwise be reported for every line of the list.
func checkTemplate(ctx context.Context, api admin.Client, template admin.NewRecord) error {
	template.Value = "192.0.2.1"
	line, err := json.Marshal(template)
	if err != nil {
		return err
	}
	_, err = api.Import(ctx, line, admin.ImportOptions{CheckOnly: true})
	if refusal, ok := errors.AsType[*admin.Error](err); ok && len(refusal.Problems) > 0 {
		return errors.New(refusal.Problems[0].Message)
	}
	return err
}

type importResult struct {
	importer.Outcome
	CheckOnly      bool `json:"check_only"`
	mayHaveOrphans bool
	name           string
}

func (r importResult) succeeded() bool { return r.BadLines == 0 && r.Error == "" }

func (r importResult) printText(out *console) {
	for _, problem := range r.Problems {
		fmt.Fprintf(out.stderr, "%s %s\n", bold(fmt.Sprintf("%s:%d:", r.name, problem.Line)), red(problem.Message))
	}
	if unlisted := r.BadLines - len(r.Problems); unlisted > 0 {
		fmt.Fprintf(out.stderr, "and %s\n", plural(unlisted, "more bad line"))
	}
	switch {
	case r.succeeded():
		r.printCounts(out)
	case r.StoppedAt > 0:
		r.printCounts(out)
		fmt.Fprintf(out.stderr, "rls: the import stopped at line %d: %s\n", r.StoppedAt, r.Error)
		fmt.Fprintln(out.stderr, "All the lines before that one are written. Importing the whole file again is safe.")
	case r.Error != "":
		fmt.Fprintln(out.stderr, "rls: nothing was imported:", r.Error)
	default:
		fmt.Fprintln(out.stderr, "rls: nothing was imported, because of", plural(r.BadLines, "bad line"))
		if r.mayHaveOrphans && slices.ContainsFunc(r.Problems, isAboutAName) {
			fmt.Fprintln(out.stderr, "If the file is an export, and the limits have changed since, add --keep-orphans.")
		}
	}
}

// isAboutAName reports whether a problem may be a name that the limits lack. For a part, the field is then
// parts[N] with no suffix.
func isAboutAName(problem admin.LineProblem) bool {
	return problem.Field == "domain" || problem.Field == "key" || strings.HasSuffix(problem.Field, "]")
}

func (r importResult) printCounts(out *console) {
	verb := "imported"
	if r.CheckOnly {
		verb = "would import"
	}
	out.printf("%s %s with %s", verb, plural(r.Records, "record"), plural(r.Parts, "part"))
	if r.ExpiredParts > 0 {
		out.printf("; skipped %s", plural(r.ExpiredParts, "expired part"))
	}
	if r.ExpiredRecords > 0 {
		out.printf(", which left nothing of %s", plural(r.ExpiredRecords, "record"))
	}
	if r.KeptBans > 0 {
		out.printf("; of these, %s stayed instead", plural(r.KeptBans, "longer ban"))
	}
	out.printf("\n")
}
