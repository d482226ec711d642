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

// pollInterval is the time between two reads of the files. A change is applied when two agree.
const pollInterval = 500 * time.Millisecond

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

// Load reads the files as they are now.
func (w *Watcher) Load() Update {
	sources, err := w.Files.Read()
	return w.compile(sources, err)
}

func (w *Watcher) compile(sources []Source, err error) Update {
	u := Update{Version: versionOf(sources, err)}
	w.tried = u.Version
	if err != nil {
		u.Problems = Problems{FileProblem(w.Files.Path, err)}
		return u
	}
	u.Tree, u.Problems = Load(sources, w.Defaults)
	if u.Tree != nil && len(u.Tree.Rules) == 0 && len(sources) < w.liveFiles {
		u.Tree, u.Problems = nil, Problems{FileProblem(w.Files.Path, errors.New("files are gone, and no limit would be left"))}
	}
	if u.Tree != nil {
		w.liveFiles = len(sources)
	}
	return u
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
	previous := w.tried
	for {
		select {
		case <-ctx.Done():
			return
		case <-now:
			apply(w.Load())
			continue
		case <-ticker.C:
		}
		current := w.Files.version()
		if current == previous && current != w.tried {
			if sources, err := w.Files.Read(); versionOf(sources, err) == current {
				apply(w.compile(sources, err))
			}
		}
		previous = current
		ticker.Reset(pollInterval) // after a slow load, a tick that is overdue must not count as a second read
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
