package importer

import (
	"bytes"
	"cmp"
	"compress/flate"
	"context"
	"errors"
	"io"
	"slices"

	"rls/internal/admin"
)

const interrupted = "it was interrupted"

// Outcome is the result of checking or writing a file.
type Outcome struct {
	admin.ImportCounts
	// Problems has the first of the lines that are wrong, and BadLines counts them all.
	Problems []admin.LineProblem `json:"problems,omitempty"`
	BadLines int                 `json:"bad_lines,omitempty"`
	// Error says why the work ended early.
	Error string `json:"error,omitempty"`
	// StoppedAt is set if writing ended early. It is the first line that is not known to be written.
	StoppedAt int `json:"stopped_at_line,omitempty"`
}

func (o *Outcome) addProblems(badLines int, problems ...admin.LineProblem) {
	o.BadLines += badLines
	o.Problems = slices.Concat(o.Problems, problems)
	slices.SortFunc(o.Problems, func(a, b admin.LineProblem) int { return cmp.Compare(a.Line, b.Line) })
	o.Problems = o.Problems[:min(len(o.Problems), admin.MaxListedProblems)]
}

// Check has the service check every line. It calls onProgress with the number of lines that are done.
func (f *File) Check(ctx context.Context, api admin.Client, onProgress func(lines int)) Outcome {
	outcome := f.unreadable
	for _, b := range f.batches {
		err := b.send(ctx, api, f.options(true), &outcome)
		if ctx.Err() != nil {
			outcome.Error = interrupted
			break
		}
		if err != nil && !isAboutLines(err) {
			outcome.Error = err.Error()
			break
		}
		onProgress(b.lastLine)
	}
	if outcome.BadLines > 0 || outcome.Error != "" {
		outcome.ImportCounts = admin.ImportCounts{}
	}
	return outcome
}

// Write imports a file that has passed Check. When ctx ends it finishes the batch under way, so that it can tell
// exactly what was written.
func (f *File) Write(ctx context.Context, api admin.Client, onProgress func(lines int)) Outcome {
	var outcome Outcome
	for _, b := range f.batches {
		err := errors.New(interrupted)
		if ctx.Err() == nil {
			err = b.send(context.WithoutCancel(ctx), api, f.options(false), &outcome)
		}
		if isAboutLines(err) {
			err = errors.New("the limits have changed since the file was checked")
		}
		if err != nil {
			outcome.Error = err.Error()
			outcome.StoppedAt = b.firstLine
			break
		}
		onProgress(b.lastLine)
	}
	return outcome
}

// options keeps longer bans for a list, so that a nightly block list does not cut short a ban by hand.
func (f *File) options(checkOnly bool) admin.ImportOptions {
	return admin.ImportOptions{CheckOnly: checkOnly, KeepOrphans: f.KeepOrphans && f.Form == JSONLines, KeepLongerBans: f.Form == AddressList}
}

// send makes one request, and adds its counts or its bad lines to outcome.
func (b batch) send(ctx context.Context, api admin.Client, options admin.ImportOptions, outcome *Outcome) error {
	lines, err := io.ReadAll(flate.NewReader(bytes.NewReader(b.compressed)))
	if err != nil {
		return err
	}
	counts, err := api.Import(ctx, lines, options)
	outcome.Add(counts)
	if refusal, ok := errors.AsType[*admin.Error](err); ok {
		for i := range refusal.Problems {
			refusal.Problems[i].Line += b.firstLine - 1
		}
		outcome.addProblems(refusal.BadLines, refusal.Problems...)
	}
	return err
}

func isAboutLines(err error) bool {
	refusal, ok := errors.AsType[*admin.Error](err)
	return ok && refusal.BadLines > 0
}
