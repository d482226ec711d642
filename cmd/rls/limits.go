package main

import (
	"rls/internal/app"
	"rls/internal/config"
	"rls/internal/descriptors"
)

// limitFlags are shared by the commands that load limit files without serving them.
type limitFlags struct {
	Defaults app.RuleDefaults `embed:"" group:"Defaults of inherited fields, as given to serve"`
}

// loadLimits loads paths together, as serve loads the files of one directory. Unlike serve, it also
// looks inside ConfigMap manifests. The tree is nil if there is an error among the problems.
func (f limitFlags) loadLimits(paths ...string) (*descriptors.Tree, config.Problems) {
	var sources []config.Source
	var unreadable config.Problems
	for _, path := range paths {
		read, err := config.Files{Path: path}.Read()
		sources = append(sources, read...)
		if err != nil {
			unreadable = append(unreadable, config.FileProblem(path, err))
		}
	}
	tree, problems := config.Load(config.UnpackConfigMaps(sources), f.Defaults.ForLoader())
	if unreadable != nil {
		return nil, append(unreadable, problems...)
	}
	return tree, problems
}
