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
	// Path is a file, or a directory that is read with all below it.
	Path string
	// Stem, if set, keeps of the directory only the entries named Stem or Stem.something, as
	// envoyproxy/ratelimit does when it watches its root.
	Stem string
	// MayBeEmpty lets a service start on a directory that is missing or has no files.
	MayBeEmpty bool
}

var (
	// Dot-files cover the hidden copy that Kubernetes keeps of a ConfigMap. 4913 is Vim's test file.
	notAFile = regexp.MustCompile(`^\.|^#|^4913$|~$|(?i)\.(bak|backup|old|orig|rej|save(\.\d+)?|swp|swo|tmp|dpkg-\w+|rpmnew|rpmsave)$|___jb_\w+___$`)
	testFile = regexp.MustCompile(`_test\.ya?ml$`)
)

func ignored(name string) bool { return notAFile.MatchString(name) || testFile.MatchString(name) }

// List returns the limit files' paths, in the order in which they are read.
func (f Files) List() ([]string, error) {
	paths, err := f.find(func(name string) bool { return !ignored(name) })
	switch {
	case f.MayBeEmpty && paths == nil && (err == nil || errors.Is(err, fs.ErrNotExist)):
		return nil, nil
	case err == nil && paths == nil:
		return nil, fmt.Errorf("%s has no limit files in it", f.Path)
	}
	return paths, err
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

// walker follows links, as a ConfigMap is made of them, and enters each directory once.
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
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if notAFile.MatchString(name) || stem != "" && name != stem && !strings.HasPrefix(name, stem+".") {
			continue
		}
		info, err := os.Stat(path)
		if err == nil && info.IsDir() {
			err = w.walk(path, "")
		} else if err == nil && info.Mode().IsRegular() && w.wanted(name) {
			w.paths = append(w.paths, path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Read returns the limit files' texts.
func (f Files) Read() ([]Source, error) {
	paths, err := f.List()
	if err != nil {
		return nil, err
	}
	sources := make([]Source, len(paths))
	for i, path := range paths {
		if sources[i], err = ReadSource(path); err != nil {
			return nil, err
		}
	}
	return sources, nil
}

// ReadSource reads one file. Of one that is too large, it reads enough for that to be reported.
func ReadSource(path string) (Source, error) {
	file, err := os.Open(path)
	if err != nil {
		return Source{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	return Source{Name: path, Data: data}, err
}
