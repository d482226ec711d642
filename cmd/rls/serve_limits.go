package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"rls/internal/admin"
	"rls/internal/config"
)

// limitSource is where limits come from.
type limitSource struct {
	name string
	// start applies the first limits if they are at hand, and then follows changes until ctx ends.
	start func(ctx context.Context, apply func(config.Update))
}

// limitSource fails on files that do not load: the service must never run without its rules.
func (a *app) limitSource(out *console, reload <-chan os.Signal) (limitSource, error) {
	if a.Source.XDS != "" {
		return a.xdsSource()
	}
	watcher := &config.Watcher{
		Files:    config.Files{Path: a.Config, Stem: a.Source.ConfigStem, MayBeEmpty: a.Source.AllowNoFiles},
		Defaults: a.Defaults.settings(),
	}
	first := watcher.Load()
	if first.Tree == nil {
		printProblems(out.stderr, first.Problems)
		if _, err := os.Stat(a.Config); errors.Is(err, fs.ErrNotExist) {
			return limitSource{}, errors.New("there are no limits to serve; run rls init to write some, or name yours with --config")
		}
		return limitSource{}, errReported
	}
	return limitSource{a.Config, func(ctx context.Context, apply func(config.Update)) {
		apply(first)
		first = config.Update{} // or the first tree would outlive every reload
		go watcher.Run(ctx, reload, apply)
	}}, nil
}

func (a *app) xdsSource() (limitSource, error) {
	flags := a.Source
	xds := &config.XDS{
		Target: flags.XDS, NodeID: flags.XDSNode, NodeMetadata: flags.XDSNodeMetadata, Headers: flags.XDSHeaders,
		MinBackoff: flags.XDSMinBackoff, MaxBackoff: max(flags.XDSMaxBackoff, flags.XDSMinBackoff),
		Credentials: insecure.NewCredentials, Defaults: a.Defaults.settings(), Log: a.log,
	}
	if flags.XDSTLS || flags.XDSTLSFiles != (clientTLSFlags{}) {
		tlsConfig, err := flags.XDSTLSFiles.open(a.log)
		if err != nil {
			return limitSource{}, err
		}
		xds.Credentials = func() credentials.TransportCredentials { return credentials.NewTLS(tlsConfig()) }
	}
	return limitSource{"xDS at " + flags.XDS, func(ctx context.Context, apply func(config.Update)) { go xds.Run(ctx, apply) }}, nil
}

// loads puts each good update in force, and makes each one known.
type loads struct {
	*app
	source string
	last   atomic.Pointer[admin.Reload]
}

func (l *loads) apply(update config.Update) {
	applied := update.Tree != nil
	if applied {
		l.service.SetTree(update.Tree)
	}
	l.metrics.CountLoad(update.Version, applied)
	l.last.Store(&admin.Reload{Time: time.Now(), Applied: applied, Problems: update.Problems})
	if !applied {
		l.log.Error("the limits were not changed; the last good ones stay in force", "problems", update.Problems.Errors().String())
		return
	}

	const mostLogged = 10
	for _, warning := range update.Problems[:min(len(update.Problems), mostLogged)] {
		l.log.Warn(warning.Message, "at", warning.Position.String())
	}
	l.log.Info("limits loaded", "from", l.source, "domains", len(update.Tree.Domains), "rules", len(update.Tree.Rules), "version", update.Version)
	if len(update.Tree.Rules) == 0 {
		l.log.Warn("there are no rules, so every request is admitted", "from", l.source)
	}
}
