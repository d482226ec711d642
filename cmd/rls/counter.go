package main

import (
	"context"
	"fmt"
	"time"

	"rls/internal/admin"
	"rls/internal/descriptors"
	"rls/internal/service"
)

// descriptorArgs is a descriptor on the command line.
type descriptorArgs struct {
	Domain  string   `arg:"" help:"The descriptor's domain."`
	Entries []string `arg:"" name:"key=value" sep:"none" help:"The descriptor's entries, in order."`
}

type counterCmd struct {
	Get   counterGetCmd   `cmd:"" help:"Show what a client has used, and what it has left."`
	Reset counterResetCmd `cmd:"" help:"Give a client its whole limit back."`
}

type counterArgs struct {
	descriptorArgs
	adminFlags
	jsonFlag
}

type (
	counterGetCmd   struct{ counterArgs }
	counterResetCmd struct{ counterArgs }
)

func (counterGetCmd) Help() string {
	return "Example:\n\n  rls counter get edge route=login remote_address=192.0.2.1"
}

func (counterResetCmd) Help() string {
	return "Every replica sees the reset within 250 ms.\n\nExample:\n\n  rls counter reset edge route=login account=someone@example.com"
}

func (c *counterGetCmd) Run(ctx context.Context, out *console) error {
	return c.run(ctx, out, admin.Client.Inspect, "rule")
}

func (c *counterResetCmd) Run(ctx context.Context, out *console) error {
	return c.run(ctx, out, admin.Client.Reset, green("reset"))
}

// counterMethod is a method of admin.Client.
type counterMethod func(admin.Client, context.Context, admin.Descriptor) (service.Counters, error)

// run calls method for the descriptor on the command line, and prints the counters after label.
func (c *counterArgs) run(ctx context.Context, out *console, method counterMethod, label string) error {
	entries, err := descriptors.ParseEntries(c.Entries)
	if err != nil {
		return err
	}
	client, err := c.connect()
	if err != nil {
		return err
	}
	counters, err := method(client, ctx, admin.Descriptor{Domain: c.Domain, Entries: entries})
	if err != nil {
		return err
	}
	return out.report(c.jsonFlag, counterResult{Counters: counters, label: label})
}

type counterResult struct {
	service.Counters
	label string
}

func (counterResult) succeeded() bool { return true }

func (r counterResult) printText(out *console) {
	out.printCounters(r.label, r.Counters)
	for _, more := range r.More {
		out.printCounters(r.label, more)
	}
	out.printCallStanding(r.Standing)
}

// printCounters prints one rule after label, and the state of each of its limits.
func (c *console) printCounters(label string, counters service.Counters) {
	c.printRule(label, counters.Rule)
	for _, counter := range counters.Limits {
		text := fmt.Sprintf("%d used, %d remaining", counter.Used, counter.Remaining)
		if counter.ResetSeconds > 0 {
			text += fmt.Sprintf(", next slot in %s", time.Duration(counter.ResetSeconds)*time.Second)
		}
		if counter.Remaining == 0 {
			text = red(text)
		}
		if counter.Name != "" {
			text += faint(" (", counter.Name, ")")
		}
		c.printf("  %s: %s\n", counter.Limit, text)
	}
}
