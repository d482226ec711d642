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
	// defaults, and tolerates arguments that it does not know.
	AsReference bool
	// Err describes the variables that rls cannot honour. It stops only `rls serve`.
	Err error
	// IgnoredArgs is the number of arguments that were dropped because they did not parse.
	IgnoredArgs int

	env         Env
	translation Translation
}

// Detect examines how rls was started. program is the base name of the binary, and hasCommand reports
// whether the first argument is a command of rls.
func Detect(environ []string, program string, hasCommand bool) Invocation {
	env := Parse(environ)
	asReference := !hasCommand && (program == referenceProgram || env.IsReferenceDeployment())
	translation, err := env.Translate(asReference)
	return Invocation{AsReference: asReference, Err: err, env: env, translation: translation}
}

// FlagValue returns the value that the reference's variables give to a flag of `rls serve`, if any.
// ownVariables are the flag's RLS_ variables, which take precedence. args is the command line.
func (i Invocation) FlagValue(flag string, ownVariables, args []string) (string, bool) {
	if slices.ContainsFunc(ownVariables, i.env.isSet) {
		return "", false
	}
	// These two flags describe the reference's directory, so they must not apply to a different --config.
	describesRuntimeRoot := flag == configStemFlag || flag == allowNoFilesFlag
	if describesRuntimeRoot && i.hasOwnConfig(args) {
		return "", false
	}
	value, ok := i.translation.Flags[flag]
	return value, ok
}

func (i Invocation) hasOwnConfig(args []string) bool {
	isConfigFlag := func(arg string) bool { return arg == "--config" || strings.HasPrefix(arg, "--config=") }
	return i.env.isSet("RLS_CONFIG") || slices.ContainsFunc(args, isConfigFlag)
}

// Log reports which variables were used, and which variables and arguments were ignored.
func (i Invocation) Log(log *slog.Logger) {
	if len(i.translation.Used) > 0 {
		log.Info("reading variables of envoyproxy/ratelimit", "names", strings.Join(i.translation.Used, ","))
	}
	if len(i.translation.Ignored) > 0 {
		log.Warn("these variables tune nothing in rls, and are ignored", "names", strings.Join(i.translation.Ignored, ","))
	}
	if i.IgnoredArgs > 0 {
		log.Warn("the arguments are not flags of rls, and all are ignored", "count", i.IgnoredArgs)
	}
}
