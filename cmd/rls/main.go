// Command rls is an Envoy-compatible rate limit service.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// version is set by `make dist`.
var version string

type cli struct {
	Serve   serveCmd         `cmd:"" default:"withargs" help:"Run the service. This is what rls does with no command."`
	Init    initCmd          `cmd:"" help:"Write a limit file, its tests and an Envoy configuration to start from."`
	Envoy   envoyCmd         `cmd:"" help:"Print the Envoy configuration that enforces the limits."`
	Check   checkCmd         `cmd:"" help:"Find the mistakes in limit files, and in Envoy's use of them."`
	Explain explainCmd       `cmd:"" help:"Show the rules that a request or a descriptor reaches, or why it reaches none."`
	Test    testCmd          `cmd:"" help:"Run the scenarios of *_test.yaml files on a virtual clock."`
	Counter counterCmd       `cmd:"" help:"Inspect or unblock one client of a running service."`
	Client  clientCmd        `cmd:"" help:"Manage the plans, overrides and bans of a running service's clients."`
	Version kong.VersionFlag `help:"Print the version." env:"-"`
}

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// errReported is returned by a command that failed and has already printed why.
var errReported = errors.New("failed")

const (
	ballastSize      = 30 << 20
	ballastPieceSize = 1 << 20
)

func main() {
	ballast := allocateBallast()
	code := run(context.Background(), os.Args, os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	os.Exit(code)
}

// allocateBallast returns memory that only makes the heap look larger. Without it the garbage collector would run a
// hundred times a second under load. It takes no physical memory, except for a piece that lands on used pages and so
// has to be cleared, which is why the pieces are small. It does count against GOMEMLIMIT, so it is kept to an eighth
// of that.
func allocateBallast() [][]byte {
	memoryLimit := debug.SetMemoryLimit(-1) // A negative argument only reads the limit.
	pieces := make([][]byte, min(ballastSize, memoryLimit/8)/ballastPieceSize)
	for i := range pieces {
		pieces[i] = make([]byte, ballastPieceSize)
	}
	return pieces
}

// run executes a command line, which starts with the program's name, and returns the exit code.
func run(ctx context.Context, argv []string, stdout, stderr io.Writer) int {
	out := &console{stdout: stdout, stderr: stderr}
	command, invocation, err := parse(argv, out)
	if err != nil {
		fmt.Fprintf(stderr, "rls: %v\nRun rls --help for the commands and their flags.\n", err)
		return exitUsage
	}
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(out, invocation); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(stderr, "rls:", err)
		}
		return exitFailure
	}
	return exitOK
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
