package compat

import (
	"log/slog"
	"slices"
	"strings"
)

// referenceProgram is the name of the reference's binary.
const referenceProgram = "ratelimit"

// Invocation describes how the reference's conventions apply to this run of rls. With the zero value,
// none of them applies.
type Invocation struct {
	// AsReference reports that rls was started in place of the reference. It then takes the reference's
	// defaults, and tolerates arguments that are meant for another program.
	AsReference bool
	// HasOwnConfig reports that the operator named the limit files with --config or its variable.
	HasOwnConfig bool
	// Err describes the variables that rls cannot honour.
	Err error
	// IgnoredArgs is the number of arguments that were dropped because they are not meant for rls.
	IgnoredArgs int

	env         Env
	translation Translation
	// unread lists the reference's variables that are set, but do not apply because there is a command.
	unread []string
}

// Detect examines how rls was started. program is the base name of the binary, and hasCommand reports
// whether the first of args is a command of rls.
//
// The reference's variables apply only if there is no command, because a shell may hold names such as
// PORT and REDIS_URL for another program.
func Detect(environ []string, program string, args []string, hasCommand bool) Invocation {
	env := Parse(environ)
	isConfigFlag := func(arg string) bool { return arg == "--config" || strings.HasPrefix(arg, "--config=") }
	i := Invocation{env: env, HasOwnConfig: env.isSet("RLS_CONFIG") || slices.ContainsFunc(args, isConfigFlag)}
	if hasCommand {
		i.unread = env.distinctiveVariables()
		return i
	}
	i.AsReference = program == referenceProgram || len(env.distinctiveVariables()) > 0
	i.translation, i.Err = env.Translate(i.AsReference)
	return i
}

// FlagValue returns the value that the reference's variables give to a flag of `rls serve`, if any.
// ownVariables are the flag's RLS_ variables, which take precedence.
func (i Invocation) FlagValue(flag string, ownVariables []string) (string, bool) {
	if slices.ContainsFunc(ownVariables, i.env.isSet) {
		return "", false
	}
	// These two flags describe the reference's directory, so they must not apply to a different --config.
	describesRuntimeRoot := flag == configStemFlag || flag == waitForFilesFlag
	if describesRuntimeRoot && i.HasOwnConfig {
		return "", false
	}
	value, ok := i.translation.Flags[flag]
	return value, ok
}

// Log reports which variables were used, and which variables and arguments were ignored.
func (i Invocation) Log(log *slog.Logger) {
	if len(i.translation.Used) > 0 {
		log.Info("reading variables of envoyproxy/ratelimit", "names", strings.Join(i.translation.Used, ","))
	}
	if len(i.translation.Ignored) > 0 {
		log.Warn("these variables tune nothing in rls, and are ignored", "names", strings.Join(i.translation.Ignored, ","))
	}
	if len(i.unread) > 0 {
		log.Warn("rls serve ignores these variables of envoyproxy/ratelimit; if they are meant for rls, leave out the command serve",
			"names", strings.Join(i.unread, ","))
	}
	if i.IgnoredArgs > 0 {
		log.Warn("the arguments are not flags of rls, and all are ignored", "count", i.IgnoredArgs)
	}
}
