package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"rls"
)

type initCmd struct {
	Dir string `arg:"" optional:"" default:"." help:"Directory to write the files to."`
}

func (initCmd) Help() string {
	return "A file that is already there is left as it is.\n\nExample:\n\n  rls init && rls serve"
}

func (c *initCmd) Run(out *console) error {
	return fs.WalkDir(rls.Starter, ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(c.Dir, name)
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(path, 0o755))
		}
		err = copyStarterFile(name, path)
		switch {
		case errors.Is(err, fs.ErrExist):
			out.printf("%s %s\n", yellow("kept "), path)
		case err != nil:
			return err
		default:
			out.printf("%s %s\n", green("wrote"), path)
		}
		return nil
	})
}

// copyStarterFile writes the embedded file name to path. It returns fs.ErrExist rather than overwrite a file.
func copyStarterFile(name, path string) error {
	content, err := rls.Starter.ReadFile(name)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
