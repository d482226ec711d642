package main

import (
	"rls/internal/config"
	"rls/internal/descriptors"
)

// defaultsFlags change the defaults of the inherited fields, which limits that come by xDS cannot set.
type defaultsFlags struct {
	Algorithm       descriptors.Algorithm `default:"sliding" enum:"sliding,fixed,token_bucket" help:"One of ${enum}."`
	ResponseHeaders bool                  `help:"Add RateLimit-Limit, -Remaining and -Reset to every answer."`
	OnStoreError    descriptors.Policy    `default:"error" enum:"error,allow,deny" help:"The answer when Redis has none: ${enum}."`
	Cost            descriptors.Cost      `default:"postpaid" enum:"postpaid,prepaid" help:"Whether a descriptor's own cost is already spent: ${enum}."`
}

func (f defaultsFlags) settings() descriptors.Settings {
	return descriptors.Settings{Algorithm: f.Algorithm, ResponseHeaders: f.ResponseHeaders, OnStoreError: f.OnStoreError, Cost: f.Cost}
}

// loadLimits loads paths together, as serve loads the files of one directory. Unlike serve, it
// looks inside ConfigMap manifests.
func loadLimits(defaults defaultsFlags, paths ...string) (*descriptors.Tree, config.Problems) {
	var sources []config.Source
	var unreadable config.Problems
	for _, path := range paths {
		read, err := config.Files{Path: path}.Read()
		if sources = append(sources, read...); err != nil {
			unreadable = append(unreadable, config.FileProblem(path, err))
		}
	}
	tree, problems := config.Load(config.UnpackConfigMaps(sources), defaults.settings())
	if unreadable != nil {
		return nil, append(unreadable, problems...)
	}
	return tree, problems
}
