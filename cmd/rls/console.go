package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/fatih/color"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// These functions colour text, but only on a terminal and only if NO_COLOR is not set.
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
	JSON bool `help:"Print the result as JSON." env:"-"`
}

func (c *console) printf(format string, args ...any) { fmt.Fprintf(c.stdout, format, args...) }

// commandResult is the outcome of a command. Its exported fields are its JSON form.
type commandResult interface {
	succeeded() bool
	printText(out *console)
}

// report prints a result as JSON or as text. It returns errReported if the result is a failure.
func (c *console) report(format jsonFlag, result commandResult) error {
	if format.JSON {
		encoder := json.NewEncoder(c.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			return err
		}
	} else {
		result.printText(c)
	}
	if !result.succeeded() {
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

func (c *console) printRule(label string, rule *descriptors.RuleInfo) {
	c.printf("%s %s: %s  %s\n", label, rule.Path, bold(rule.Limit), faint(rule.At))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
