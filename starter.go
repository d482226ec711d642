// Package rls holds the files that `rls init` writes. The service itself is in cmd/rls.
package rls

import "embed"

// Starter is a limit file, its tests, and an Envoy configuration that goes with them.
//
//go:embed config/limits.yaml config/limits_test.yaml deploy/envoy.yaml
var Starter embed.FS
