package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/cespare/xxhash/v2"

	"rls/internal/descriptors"
)

const (
	pollInterval = 250 * time.Millisecond
	// settleTime is how long content must stay the same to be applied, so that a file is not taken half written.
	settleTime = 500 * time.Millisecond
)

// Update is the outcome of one attempt to load the limits.
type Update struct {
	// Tree is nil if the attempt failed.
	Tree     *descriptors.Tree
	Problems Problems
	// Version tells one content from another.
	Version string
}

// Watcher follows the content of limit files. File events would miss a network file system's
// changes, and fire in the middle of an editor's.
type Watcher struct {
	Files    Files
	Defaults descriptors.Settings

	tried     string // the version of the last attempt, good or bad
	liveFiles int
}

// attempt is content that has been compiled, and not yet applied.
type attempt struct {
	Update
	files int
	read  time.Time
}

// Load reads the files as they are now.
func (w *Watcher) Load() Update { return w.accept(w.compile()) }

func (w *Watcher) compile() attempt {
	sources, err := w.Files.Read()
	a := attempt{Update{Version: versionOf(sources, err)}, len(sources), time.Now()}
	if err != nil {
		a.Problems = Problems{FileProblem(w.Files.Path, err)}
		return a
	}
	a.Tree, a.Problems = Load(sources, w.Defaults)
	if a.Tree != nil && len(a.Tree.Rules) == 0 && a.files < w.liveFiles {
		a.Tree, a.Problems = nil, Problems{FileProblem(w.Files.Path, errors.New("files are gone, and no limit would be left"))}
	}
	return a
}

func (w *Watcher) accept(a attempt) Update {
	if w.tried = a.Version; a.Tree != nil {
		w.liveFiles = a.files
	}
	return a.Update
}

// FileProblem is the problem of a path that cannot be read.
func FileProblem(path string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = pathErr.Path, pathErr.Err
	}
	return Problem{Position: descriptors.Position{File: path}, Message: err.Error()}
}

// Run calls apply once for each change, and for each signal on now, until ctx ends.
func (w *Watcher) Run(ctx context.Context, now <-chan os.Signal, apply func(Update)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var pending attempt
	for {
		select {
		case <-ctx.Done():
			return
		case <-now:
			apply(w.Load())
		case <-ticker.C:
		}
		switch current := w.Files.version(); {
		case current == w.tried:
			pending = attempt{}
		case current != pending.Version:
			pending = w.compile() // while it settles, since a large file takes as long to compile
		case time.Since(pending.read) >= settleTime:
			apply(w.accept(pending))
		}
	}
}

// version is the versionOf what Read would return, without holding the files in memory.
func (f Files) version() string {
	paths, err := f.List()
	digest := xxhash.New()
	for _, path := range paths {
		if err == nil {
			err = digestFile(digest, path)
		}
	}
	return versionText(digest, err)
}

func digestFile(digest *xxhash.Digest, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := io.Copy(digest, io.LimitReader(file, maxFileSize+1))
	fmt.Fprint(digest, path, size)
	return err
}

func versionOf(sources []Source, err error) string {
	digest := xxhash.New()
	for _, source := range sources {
		_, _ = digest.Write(source.Data) // never fails
		fmt.Fprint(digest, source.Name, len(source.Data))
	}
	return versionText(digest, err)
}

func versionText(digest *xxhash.Digest, err error) string {
	if err != nil {
		return fmt.Sprintf("%016x", xxhash.Sum64String(err.Error()))
	}
	return fmt.Sprintf("%016x", digest.Sum64())
}
