package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"rls/internal/app"
	"rls/internal/compat"
	"rls/internal/suggest"
)

// parse selects a command, and fills in its flags from argv and the environment.
func parse(argv []string, out *console) (*kong.Context, compat.Invocation, error) {
	program := filepath.Base(argv[0])
	args := argv[1:]
	commands := commandNames()
	hasCommand := len(args) > 0 && slices.Contains(commands, args[0])
	invocation := compat.Detect(os.Environ(), program, hasCommand)

	if len(args) > 0 && !hasCommand && !strings.HasPrefix(args[0], "-") {
		if closest, ok := suggest.Closest(args[0], commands); ok {
			return nil, invocation, fmt.Errorf("there is no command %s; did you mean %s?", args[0], closest)
		}
	}
	options := []kong.Option{kong.Writers(out.stdout, out.stderr), kong.Resolvers(referenceResolver(invocation))}
	command, err := newParser(options...).Parse(args)
	if err != nil && invocation.AsReference && len(args) > 0 {
		// envoyproxy/ratelimit ignores its arguments, and some deployments pass a few, so try without them.
		invocation.IgnoredArgs = len(args)
		command, err = newParser(options...).Parse(nil)
	}
	return command, invocation, err
}

func newParser(extra ...kong.Option) *kong.Kong {
	options := []kong.Option{
		kong.Name("rls"),
		kong.Description("An Envoy-compatible rate limit service with exact sliding windows."),
		kong.Vars{"version": buildVersion()},
		kong.Vars(app.FlagDefaults()),
		kong.DefaultEnvars("RLS"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
	}
	return kong.Must(new(cli), append(options, extra...)...)
}

func commandNames() []string {
	var names []string
	for _, command := range newParser().Model.Children {
		names = append(names, command.Name)
	}
	return names
}

// referenceResolver fills in flags of `rls serve` from the variables of envoyproxy/ratelimit.
func referenceResolver(invocation compat.Invocation) kong.ResolverFunc {
	return func(command *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		value, ok := invocation.FlagValue(flag.Name, flag.Envs, command.Args)
		if !ok || command.Command() != "serve" {
			return nil, nil
		}
		return value, nil
	}
}
