package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Files says where limit files are.
type Files struct {
	// Path is a file, or a directory that is read recursively.
	Path string
	// Stem, if set, restricts the top level of the directory to the entries named Stem or Stem.something.
	// envoyproxy/ratelimit does the same when it watches its root directory.
	Stem string
	// MayBeEmpty lets a service start on a directory that is missing or has no files.
	MayBeEmpty bool
}

var (
	// ignoredName matches hidden files and the leftovers of editors and package managers. Skipping hidden files
	// also skips the copy that Kubernetes keeps of a ConfigMap. Vim creates a file named 4913 to test whether it
	// can write to a directory.
	ignoredName  = regexp.MustCompile(`^\.|^#|^4913$|~$|(?i)\.(bak|backup|old|orig|rej|save(\.\d+)?|swp|swo|tmp|dpkg-\w+|rpmnew|rpmsave)$|___jb_\w+___$`)
	testFileName = regexp.MustCompile(`_test\.ya?ml$`)
)

// isIgnored reports whether a file of this name is never a limit file.
func isIgnored(name string) bool {
	return ignoredName.MatchString(name) || testFileName.MatchString(name)
}

// errNoFiles is wrapped by the error of a path that is missing, or that has no limit files in it.
var errNoFiles = errors.New("no limit files")

// List returns the limit files' paths, in the order in which they are read.
func (f Files) List() ([]string, error) {
	paths, err := f.list()
	if f.MayBeEmpty && errors.Is(err, errNoFiles) {
		return nil, nil
	}
	return paths, err
}

func (f Files) list() ([]string, error) {
	// Only Path itself may be missing. A missing file below it is a dangling link, which is an error.
	if _, err := os.Stat(f.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, errNoFiles)
	}
	found, err := f.find(func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, path := range found {
		if path == f.Path || !testFileName.MatchString(path) {
			paths = append(paths, path)
		} else if err := checkHasNoLimits(path); err != nil {
			return nil, err
		}
	}
	if paths == nil {
		return nil, fmt.Errorf("%s has %w in it", f.Path, errNoFiles)
	}
	return paths, nil
}

// topLevelDescriptors finds the field that a limit file has and a test file does not.
var topLevelDescriptors = regexp.MustCompile(`(?m)^\x{FEFF}?descriptors *:`)

// checkHasNoLimits rejects a limit file that is named like a test file, since its limits would be skipped.
func checkHasNoLimits(testFile string) error {
	source, err := ReadSource(testFile)
	if err == nil && topLevelDescriptors.Match(source.Data) {
		return &fs.PathError{Path: testFile, Err: errors.New("this file has limits, but a name that ends in _test is for rls test; rename it")}
	}
	return err
}

// find returns Path if it is a file, and otherwise the wanted files below it.
func (f Files) find(wanted func(name string) bool) ([]string, error) {
	info, err := os.Stat(f.Path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{f.Path}, nil
	}
	w := walker{wanted: wanted, entered: map[string]bool{}}
	err = w.walk(f.Path, f.Stem)
	return w.paths, err
}

// walker lists files recursively. It follows symbolic links, because a mounted ConfigMap consists of them, and
// enters each directory only once so that a loop of links ends.
type walker struct {
	wanted  func(name string) bool
	entered map[string]bool
	paths   []string
}

func (w *walker) walk(dir, stem string) error {
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil || w.entered[resolved] {
		return err
	}
	w.entered[resolved] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		matchesStem := stem == "" || name == stem || strings.HasPrefix(name, stem+".")
		if ignoredName.MatchString(name) || !matchesStem {
			continue
		}
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) && entry.Type() == fs.ModeSymlink {
			return &fs.PathError{Path: path, Err: errors.New("this link points to nothing; fix it or remove it")}
		}
		if err != nil {
			return err
		}
		if info.IsDir() {
			if err := w.walk(path, ""); err != nil {
				return err
			}
		} else if info.Mode().IsRegular() && w.wanted(name) {
			w.paths = append(w.paths, path)
		}
	}
	return nil
}

// Read returns the contents of the limit files.
func (f Files) Read() ([]Source, error) {
	paths, err := f.List()
	if err != nil {
		return nil, err
	}
	sources := make([]Source, len(paths))
	for i, path := range paths {
		sources[i], err = ReadSource(path)
		if err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// ReadSource reads one file. It stops one byte past the size limit, which is enough for the loader to report that
// the file is too large.
func ReadSource(path string) (Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return Source{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	return Source{Name: path, Data: data}, err
}
