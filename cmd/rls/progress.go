package main

import (
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// minProgressLines is the size of a file below which the work is over before a bar could be read.
const minProgressLines = 10_000

// progress is a bar on standard error. It shows only on a terminal, and only for a large file.
type progress struct{ bar *progressbar.ProgressBar }

func (c *console) newProgress(label string, lines int) progress {
	stderr, isFile := c.stderr.(*os.File)
	if !isFile || !term.IsTerminal(int(stderr.Fd())) || lines < minProgressLines {
		return progress{progressbar.DefaultSilent(int64(lines))}
	}
	return progress{progressbar.NewOptions(lines,
		progressbar.OptionSetWriter(stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true),
	)}
}

// A bar that cannot be drawn is no reason to stop the work, so these ignore errors.

func (p progress) advanceTo(line int) { _ = p.bar.Set(line) }
func (p progress) clear()             { _ = p.bar.Clear() }
