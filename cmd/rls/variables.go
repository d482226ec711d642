package main

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"rls/internal/suggest"
)

const variablePrefix = "RLS_"

// warnOfMisspeltVariables logs each variable that resembles that of a flag. It cannot be an error, because other
// programs use the prefix too: Kubernetes sets RLS_PORT for a Service named rls.
func warnOfMisspeltVariables(environ []string, flags []*kong.Flag, log *slog.Logger) {
	var known []string
	for _, flag := range flags {
		for _, name := range flag.Envs {
			known = append(known, strings.TrimPrefix(name, variablePrefix))
		}
	}
	for _, item := range environ {
		fullName, value, _ := strings.Cut(item, "=")
		name, hasPrefix := strings.CutPrefix(fullName, variablePrefix)
		isServiceLink := strings.HasSuffix(fullName, "_PORT") && strings.HasPrefix(value, "tcp://")
		if !hasPrefix || isServiceLink || slices.Contains(known, name) {
			continue
		}
		if meant, ok := suggest.Closest(name, known); ok {
			log.Warn("there is no variable " + fullName + ", so it is ignored; did you mean " + variablePrefix + meant + "?")
		}
	}
}
