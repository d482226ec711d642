package main

import (
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"rls/internal/config"
	"rls/internal/envoy/generate"
)

var (
	//go:embed starter/limits.yaml
	starterLimits string
	//go:embed starter/limits_test.yaml
	starterTests string
)

const starterLimitsPath = "config/limits.yaml"

type initCmd struct {
	Dir      string `arg:"" optional:"" default:"." help:"Directory to write the files to."`
	Upstream string `env:"-" default:"${envoy_upstream}" placeholder:"HOST:PORT" help:"Address of your application. The default is ${default}."`
	Listen   string `env:"-" default:"${envoy_listen}" placeholder:"HOST:PORT" help:"Address that Envoy listens on. The default is ${default}."`
	RLS      string `env:"-" default:"${envoy_rls}" name:"rls" placeholder:"HOST:PORT" help:"gRPC address of rls, as Envoy reaches it. The default is ${default}."`
}

func (initCmd) Help() string {
	return "A file that is already there is left as it is. Beside limits of your own it writes nothing; use rls envoy for those.\n\nExample:\n\n" +
		"  rls init --upstream localhost:3000\n  rls serve &\n  envoy -c deploy/envoy.yaml"
}

func (c *initCmd) Run(out *console) error {
	envoy, err := c.starterEnvoy()
	if err != nil {
		return err
	}
	// The starter's Envoy asks about the starter's domain. With limits of another, it would admit every request.
	limitsPath := filepath.Join(c.Dir, starterLimitsPath)
	if limits, err := os.ReadFile(limitsPath); err == nil && string(limits) != starterLimits {
		out.printf("%s %s, and wrote nothing, because it has limits of your own; rls envoy prints Envoy's side of them\n", yellow("kept "), limitsPath)
		return nil
	}
	for _, file := range []struct{ name, content string }{
		{starterLimitsPath, starterLimits},
		{"config/limits_test.yaml", starterTests},
		{"deploy/envoy.yaml", envoy},
	} {
		path := filepath.Join(c.Dir, file.name)
		err := createFile(path, file.content)
		switch {
		case errors.Is(err, fs.ErrExist):
			out.printf("%s %s\n", yellow("kept "), path)
		case err != nil:
			return err
		default:
			out.printf("%s %s\n", green("wrote"), path)
		}
	}
	return nil
}

// starterEnvoy returns the bootstrap for the starter's limits.
func (c *initCmd) starterEnvoy() (string, error) {
	tree, problems := config.Load([]config.Source{{Name: "limits.yaml", Data: []byte(starterLimits)}}, config.StandardDefaults)
	if tree == nil {
		return "", errors.New(problems.String())
	}
	return generate.Render(tree.Domains[0], generate.Options{Upstream: c.Upstream, Listen: c.Listen, RLS: c.RLS})
}

// createFile writes a file, and the directories above it. It returns fs.ErrExist rather than overwrite a file.
func createFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}
