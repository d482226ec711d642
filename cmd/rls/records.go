package main

import (
	"fmt"
	"time"

	"rls/internal/clients"
	"rls/internal/service"
)

// describePart returns a part as one line of text.
func describePart(part clients.Part) string {
	text := string(part.Kind)
	switch {
	case part.Kind.HasName():
		text += " " + part.Name + "=" + part.Value
	case part.Kind == clients.Penalty:
		text += " number " + part.Value
	case part.Value != "":
		text += " " + part.Value
	}
	switch {
	case !part.Expires.IsZero():
		text += ", until " + part.Expires.Format(time.RFC3339)
	case part.Kind == clients.Ban || part.Kind == clients.Exempt:
		text += ", with no end"
	}
	if part.Note != "" {
		text += faint(" (", part.Note, ")")
	}
	return text
}

func (c *console) printClient(client clients.Client) {
	c.printf("%s\n", bold(client.Domain, " ", client.String()))
}

// printRecords prints a line for each part, which starts with lead and names the client.
func (c *console) printRecords(lead string, records []clients.Record) {
	for _, record := range records {
		for _, part := range record.Parts {
			c.printf("%s %s: %s\n", lead, record.Client, describePart(part))
		}
	}
}

func (c *console) printRanges(ranges []clients.Record) { c.printRecords("  covered by", ranges) }

func (c *console) printStanding(isBanned, isExempt bool) {
	switch {
	case isBanned && isExempt:
		c.printf("%s an exemption beats the ban, so its calls are admitted\n", yellow("exempt:"))
	case isBanned:
		c.printf("%s its calls are denied, and not counted\n", red("banned:"))
	case isExempt:
		c.printf("%s its calls are admitted, and not counted\n", green("exempt:"))
	}
}

// printCallStanding prints the records that apply to a call, and what they come to.
func (c *console) printCallStanding(standing service.Standing) {
	c.printRecords("record", standing.Records)
	c.printStanding(standing.Banned, standing.Exempt)
}

func (c *console) printWarnings(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(c.stderr, yellow("warning:"), warning)
	}
}
