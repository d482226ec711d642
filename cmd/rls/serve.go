package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"rls/internal/app"
	"rls/internal/compat"
)

type serveCmd struct{ app.Options }

func (serveCmd) Help() string {
	return "Example:\n\n  rls serve --config /etc/rls --redis redis://redis:6379 --grpc :8081"
}

func (c *serveCmd) Run(ctx context.Context, out *console, command *kong.Context, invocation compat.Invocation) error {
	ctx, releaseSignals := cancelOnStopSignal(ctx)
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)

	log := c.Telemetry.NewLogger(out.stderr)
	warnOfMisspeltVariables(os.Environ(), command.Selected().Flags, log)
	err := app.Run(ctx, c.Options, app.Process{
		Log:        log,
		Version:    buildVersion(),
		Invocation: invocation,
		Reload:     reload,
		OnShutdown: releaseSignals, // A second signal then kills the process.
	})
	if limitsErr, ok := errors.AsType[*app.LimitsError](err); ok {
		printProblems(out.stderr, limitsErr.Problems)
		if limitsErr.PathMissing {
			return errors.New("there are no limits to serve; run rls init to write some, or name yours with --config")
		}
		return errReported
	}
	return err
}

// cancelOnStopSignal returns a context that SIGTERM or Ctrl-C cancels, the latter with the cause
// app.ErrInterrupted. Calling release restores the default handling of both signals.
func cancelOnStopSignal(parent context.Context) (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	go func() {
		if <-signals == os.Interrupt {
			cancel(app.ErrInterrupted)
		} else {
			cancel(nil)
		}
	}()
	return ctx, func() { signal.Stop(signals) }
}
