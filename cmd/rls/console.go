package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/fatih/color"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// These colour text only on a terminal, and not under NO_COLOR.
var (
	bold   = color.New(color.Bold).Sprint
	faint  = color.New(color.Faint).Sprint
	red    = color.New(color.FgRed).Sprint
	green  = color.New(color.FgGreen).Sprint
	yellow = color.New(color.FgYellow).Sprint
)

// console is where a command writes.
type console struct{ stdout, stderr io.Writer }

type jsonFlag struct {
	JSON bool `help:"Print JSON." env:"-"`
}

func (c *console) printf(format string, args ...any) { fmt.Fprintf(c.stdout, format, args...) }

// show prints a command's result as JSON or in words, and returns errReported unless it is ok.
func (c *console) show(format jsonFlag, result any, ok bool, inWords func()) error {
	if !format.JSON {
		inWords()
	} else {
		encoder := json.NewEncoder(c.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			return err
		}
	}
	if !ok {
		return errReported
	}
	return nil
}

func printProblems(w io.Writer, problems config.Problems) {
	for _, p := range problems {
		if p.Warning {
			fmt.Fprintf(w, "%s %s %s\n", bold(p.Position, ":"), yellow("warning:"), p.Message)
		} else {
			fmt.Fprintf(w, "%s %s\n", bold(p.Position, ":"), red(p.Message))
		}
	}
}

func (c *console) printRule(lead string, rule *descriptors.RuleInfo) {
	c.printf("%s %s: %s  %s\n", lead, rule.Path, bold(rule.Limit), faint(rule.At))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
