package config

import (
	"context"
	"errors"
	"os"
	"time"

	"rls/internal/descriptors"
)

const (
	pollInterval = 250 * time.Millisecond
	// settleTime is how long the files must stay unchanged before they are applied, so that a half-written file is
	// never used.
	settleTime = 500 * time.Millisecond
)

// Update is the outcome of one attempt to load the limits.
type Update struct {
	// Tree is nil if the attempt failed as a whole.
	Tree     *descriptors.Tree
	Problems Problems
	// NoFiles reports that the attempt failed because the path is missing or has no limit files.
	NoFiles bool
	// Version identifies the content that was loaded.
	Version string
}

// Watcher reloads limit files when their content changes. It polls, because file system events miss changes on
// network file systems and fire in the middle of an editor's save.
type Watcher struct {
	Files    Files
	Defaults Defaults

	lastVersion   string // the version of the last attempt, whether or not it succeeded
	liveFileCount int    // the number of files behind the limits in force
}

// attempt is content that has been compiled but not yet applied.
type attempt struct {
	Update
	fileCount int
	readAt    time.Time
}

// Load loads the files at once, without waiting for them to settle.
func (w *Watcher) Load() Update { return w.record(w.compile()) }

func (w *Watcher) compile() attempt {
	sources, err := w.Files.Read()
	a := attempt{Update: Update{Version: versionOf(sources, err)}, fileCount: len(sources), readAt: time.Now()}
	if err != nil {
		a.Problems = Problems{FileProblem(w.Files.Path, err)}
		a.NoFiles = errors.Is(err, errNoFiles)
		return a
	}
	a.Tree, a.Problems = Load(sources, w.Defaults)
	if a.Tree != nil && len(a.Tree.Rules) == 0 && a.fileCount < w.liveFileCount {
		a.Tree = nil
		a.Problems = Problems{FileProblem(w.Files.Path, errors.New("files are gone, and no limit would be left"))}
	}
	return a
}

// record remembers an attempt as the latest one, so that the same content is not applied again.
func (w *Watcher) record(a attempt) Update {
	w.lastVersion = a.Version
	if a.Tree != nil {
		w.liveFileCount = a.fileCount
	}
	return a.Update
}

// Run calls apply once for each change to the files, and at once for each signal on reload, until ctx ends.
func (w *Watcher) Run(ctx context.Context, reload <-chan os.Signal, apply func(Update)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var pending attempt
	for {
		select {
		case <-ctx.Done():
			return
		case <-reload:
			apply(w.Load())
		case <-ticker.C:
		}
		current := w.Files.version()
		switch {
		case current == w.lastVersion:
			pending = attempt{}
		case current != pending.Version:
			// Compile during the wait, because a large file takes about as long to compile as to settle.
			pending = w.compile()
		case time.Since(pending.readAt) >= settleTime:
			apply(w.record(pending))
		}
	}
}
