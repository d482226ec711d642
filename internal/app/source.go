package app

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"rls/internal/config"
)

// LimitsError reports that the limit files did not load at start-up.
type LimitsError struct {
	Problems config.Problems
	// PathMissing reports that Options.Config does not exist.
	PathMissing bool
}

func (e *LimitsError) Error() string { return e.Problems.String() }

// limitSource is where the limits come from: files or an xDS server.
type limitSource interface {
	// name describes the source in logs and on the status page.
	name() string
	// start applies the first limits if the source already has them. It then applies changes in the
	// background until ctx ends.
	start(ctx context.Context, apply func(config.Update))
}

func openLimitSource(opts *Options, reload <-chan os.Signal, log *slog.Logger) (limitSource, error) {
	if opts.Source.XDS != "" {
		return openXDSSource(opts, log)
	}
	return openFileSource(opts, reload)
}

type fileSource struct {
	watcher *config.Watcher
	reload  <-chan os.Signal
	first   config.Update
}

// openFileSource loads the files, and fails if they have errors. The server must never be ready without its rules.
func openFileSource(opts *Options, reload <-chan os.Signal) (limitSource, error) {
	watcher := &config.Watcher{
		Files:    config.Files{Path: opts.Config, Stem: opts.Source.ConfigStem, MayBeEmpty: opts.Source.AllowNoFiles},
		Defaults: opts.loaderDefaults(),
	}
	first := watcher.Load()
	isWaiting := first.NoFiles && opts.Source.WaitForFiles
	if first.Tree == nil && !isWaiting {
		_, err := os.Stat(opts.Config)
		return nil, &LimitsError{Problems: first.Problems, PathMissing: errors.Is(err, fs.ErrNotExist)}
	}
	return &fileSource{watcher: watcher, reload: reload, first: first}, nil
}

func (s *fileSource) name() string { return s.watcher.Files.Path }

func (s *fileSource) start(ctx context.Context, apply func(config.Update)) {
	apply(s.first)
	s.first = config.Update{} // This lets the first tree be freed once a reload replaces it.
	go s.watcher.Run(ctx, s.reload, apply)
}

type xdsSource struct{ client *config.XDS }

func openXDSSource(opts *Options, log *slog.Logger) (limitSource, error) {
	source := opts.Source
	client := &config.XDS{
		Target:       source.XDS,
		NodeID:       source.XDSNode,
		NodeMetadata: source.XDSNodeMetadata,
		Headers:      source.XDSHeaders,
		MinBackoff:   source.XDSMinBackoff,
		MaxBackoff:   max(source.XDSMaxBackoff, source.XDSMinBackoff),
		Credentials:  insecure.NewCredentials,
		Defaults:     opts.loaderDefaults(),
		Log:          log,
	}
	if source.XDSTLS || source.XDSClientTLS.isSet() {
		newTLSConfig, err := source.XDSClientTLS.open(log)
		if err != nil {
			return nil, err
		}
		client.Credentials = func() credentials.TransportCredentials { return credentials.NewTLS(newTLSConfig()) }
	}
	return xdsSource{client}, nil
}

func (s xdsSource) name() string { return "xDS at " + s.client.Target }

func (s xdsSource) start(ctx context.Context, apply func(config.Update)) { go s.client.Run(ctx, apply) }
