// Command rls is an Envoy-compatible rate limit service.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"rls/internal/compat"
	"rls/internal/suggest"
)

// version is set by `make dist`.
var version string

type cli struct {
	Serve   serveCmd         `cmd:"" default:"withargs" help:"Run the service. This is what rls does with no command."`
	Init    initCmd          `cmd:"" help:"Write a limit file, its tests and an Envoy configuration to start from."`
	Check   checkCmd         `cmd:"" help:"Find the mistakes in limit files, and in Envoy's use of them."`
	Explain explainCmd       `cmd:"" help:"Show the rule that a descriptor reaches, or why it reaches none."`
	Test    testCmd          `cmd:"" help:"Run the scenarios of *_test.yaml files on a virtual clock."`
	Counter counterCmd       `cmd:"" help:"Inspect or unblock one client of a running service."`
	Version kong.VersionFlag `help:"Print the version." env:"-"`
}

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("failed")

func main() {
	os.Exit(run(context.Background(), os.Args, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	command, inherited, err := parse(args, stdout, stderr)
	if err != nil {
		fmt.Fprintf(stderr, "rls: %v\nRun rls --help for the commands and their flags.\n", err)
		return 2
	}
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(&console{stdout, stderr}, inherited); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(stderr, "rls:", err)
		}
		return 1
	}
	return 0
}

// inheritance is what came from a deployment of envoyproxy/ratelimit.
type inheritance struct {
	compat.Settings
	err       error
	strayArgs int
}

func parse(args []string, stdout, stderr io.Writer) (*kong.Context, *inheritance, error) {
	inherited := new(inheritance)
	parser := newParser(inherited, stdout, stderr)
	program, args := filepath.Base(args[0]), args[1:]
	var commands []string
	for _, command := range parser.Model.Children {
		commands = append(commands, command.Name)
	}
	hasCommand := len(args) > 0 && slices.Contains(commands, args[0])
	env := compat.Parse(os.Environ())
	asReference := !hasCommand && (program == "ratelimit" || env.Present())
	inherited.Settings, inherited.err = env.Translate(asReference)

	if len(args) > 0 && !hasCommand {
		if meant, found := suggest.Closest(args[0], commands); found && !strings.HasPrefix(args[0], "-") {
			return nil, nil, fmt.Errorf("there is no command %s; did you mean %s?", args[0], meant)
		}
	}
	command, err := parser.Parse(args)
	if err != nil && asReference && len(args) > 0 { // it never reads its arguments, and deployments pass some
		inherited.strayArgs = len(args)
		command, err = newParser(inherited, stdout, stderr).Parse(nil)
	}
	return command, inherited, err
}

func newParser(inherited *inheritance, stdout, stderr io.Writer) *kong.Kong {
	return kong.Must(new(cli),
		kong.Name("rls"), kong.Description("An Envoy-compatible rate limit service with exact sliding windows."),
		kong.Vars{"version": buildVersion()}, kong.DefaultEnvars("RLS"), kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
		kong.Resolvers(kong.ResolverFunc(inherited.resolve)),
	)
}

// resolve gives a flag of serve the value that the reference's variables come to, unless its RLS_ variable is set.
func (i *inheritance) resolve(command *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	value, found := i.Flags[flag.Name]
	if !found || command.Command() != "serve" || slices.ContainsFunc(flag.Envs, isSet) {
		return nil, nil
	}
	// The stem belongs to the directory that came with it.
	ownConfig := isSet("RLS_CONFIG") || slices.ContainsFunc(command.Args, func(arg string) bool { return strings.Split(arg, "=")[0] == "--config" })
	if ownConfig && (flag.Name == "config-stem" || flag.Name == "allow-no-files") {
		return nil, nil
	}
	return value, nil
}

func isSet(variable string) bool { return os.Getenv(variable) != "" }

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
