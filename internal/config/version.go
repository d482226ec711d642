package config

import (
	"fmt"
	"io"
	"os"

	"github.com/cespare/xxhash/v2"
)

// version returns the same result as versionOf(f.Read()), without holding the files in memory.
func (f Files) version() string {
	paths, err := f.List()
	if err != nil {
		return errorVersion(err)
	}
	digest := xxhash.New()
	for _, path := range paths {
		if err := digestFile(digest, path); err != nil {
			return errorVersion(err)
		}
	}
	return formatVersion(digest.Sum64())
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

// versionOf returns a hash of the names and contents of the sources, or of err if reading them failed.
func versionOf(sources []Source, err error) string {
	if err != nil {
		return errorVersion(err)
	}
	digest := xxhash.New()
	for _, source := range sources {
		_, _ = digest.Write(source.Data) // Writing to a hash never fails.
		fmt.Fprint(digest, source.Name, len(source.Data))
	}
	return formatVersion(digest.Sum64())
}

// contentVersion leaves out the names of the sources, so that it is the same wherever a replica keeps its files.
func contentVersion(sources []Source) string {
	digest := xxhash.New()
	for _, source := range sources {
		_, _ = digest.Write(source.Data) // Writing to a hash never fails.
	}
	return formatVersion(digest.Sum64())
}

// errorVersion gives a failure a version too, so that the same failure is reported only once.
func errorVersion(err error) string { return formatVersion(xxhash.Sum64String(err.Error())) }

func formatVersion(hash uint64) string { return fmt.Sprintf("%016x", hash) }
