package main

import (
	"errors"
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
	model := newParser().Model
	commands := commandNames(model)
	hasCommand := len(args) > 0 && slices.Contains(commands, args[0])
	invocation := compat.Detect(os.Environ(), program, args, hasCommand)

	if len(args) > 0 && !hasCommand && !strings.HasPrefix(args[0], "-") {
		if closest, ok := suggest.Closest(args[0], commands); ok {
			return nil, invocation, fmt.Errorf("there is no command %s; did you mean %s?", args[0], closest)
		}
	}
	options := []kong.Option{kong.Writers(out.stdout, out.stderr), kong.Resolvers(referenceResolver(invocation))}
	command, err := newParser(options...).Parse(args)
	if err != nil && invocation.AsReference && !areMeantForRLS(args, model) {
		// envoyproxy/ratelimit ignores its arguments, and some deployments pass it a few.
		invocation.IgnoredArgs = len(args)
		command, err = newParser(options...).Parse(nil)
	}
	if err != nil {
		return nil, invocation, err
	}
	if err := checkOneSource(command, invocation); err != nil {
		return nil, invocation, err
	}
	return command, invocation, nil
}

// checkOneSource rejects a command line that names two sources of limits, since one of them would be ignored.
func checkOneSource(command *kong.Context, invocation compat.Invocation) error {
	switch {
	case countFlag(command, "config") > 1:
		return errors.New("--config is given twice, and only one would be read; put the files in one directory, and name that")
	case countFlag(command, "xds") > 1:
		return errors.New("--xds is given twice, and only one would be used; remove one")
	}
	serve, isServe := command.Selected().Target.Interface().(serveCmd)
	if isServe && serve.Source.XDS != "" && invocation.HasOwnConfig {
		return errors.New("the limits come from --config or from --xds, not from both; remove one")
	}
	return nil
}

// countFlag returns how many times the command line has a flag.
func countFlag(command *kong.Context, name string) int {
	count := 0
	for _, element := range command.Path {
		if element.Flag != nil && element.Flag.Name == name && !element.Resolved {
			count++
		}
	}
	return count
}

func newParser(extra ...kong.Option) *kong.Kong {
	options := []kong.Option{
		kong.Name("rls"),
		kong.Description("An Envoy-compatible rate limit service with exact sliding windows."),
		kong.Vars{"version": buildVersion()},
		kong.Vars(app.FlagDefaults(compat.Parse(os.Environ()).DefaultHost())),
		envoyHelpVars,
		kong.DefaultEnvars("RLS"),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
	}
	return kong.Must(new(cli), append(options, extra...)...)
}

func commandNames(model *kong.Application) []string {
	var names []string
	for _, command := range model.Children {
		names = append(names, command.Name)
	}
	return names
}

// areMeantForRLS reports whether any argument is a command or a flag of `rls serve`, or a misspelt flag.
// Such a command line must never be dropped, since it may hold the limits' path or the token.
func areMeantForRLS(args []string, model *kong.Application) bool {
	var flags []string
	for _, flag := range model.DefaultCmd.Flags {
		flags = append(flags, flag.Name)
	}
	return slices.ContainsFunc(args, func(arg string) bool {
		if !strings.HasPrefix(arg, "-") {
			return slices.Contains(commandNames(model), arg)
		}
		name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		_, resemblesFlag := suggest.Closest(name, flags)
		return resemblesFlag
	})
}

// referenceResolver fills in flags of `rls serve` from the variables of envoyproxy/ratelimit.
func referenceResolver(invocation compat.Invocation) kong.ResolverFunc {
	return func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		value, ok := invocation.FlagValue(flag.Name, flag.Envs)
		if !ok {
			return nil, nil
		}
		return value, nil
	}
}
