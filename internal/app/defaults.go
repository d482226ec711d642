package app

import (
	"fmt"
	"net"
	"path"
	"strings"

	"rls/internal/compat"
	"rls/internal/descriptors"
	"rls/internal/telemetry"
)

const defaultConfigPath = "config/limits.yaml"

// FlagDefaults returns the values of the ${variables} in flag tags. They are the defaults that several
// commands share, or that another package defines.
func FlagDefaults() map[string]string {
	return map[string]string{
		"config_path": defaultConfigPath,
		"config_dir":  path.Dir(defaultConfigPath),

		"grpc_addr":  net.JoinHostPort(compat.LoopbackHost, compat.GRPCPort),
		"http_addr":  net.JoinHostPort(compat.LoopbackHost, compat.HTTPPort),
		"admin_addr": net.JoinHostPort(compat.LoopbackHost, compat.AdminPort),
		"port_names": strings.Join([]string{grpcPort, httpPort, adminPort, metricsPort}, ","),

		"algorithm":      string(descriptors.DefaultSettings.Algorithm),
		"on_store_error": string(descriptors.DefaultSettings.OnStoreError),
		"cost":           string(descriptors.DefaultSettings.Cost),

		"limit_header":     "RateLimit-Limit",
		"remaining_header": "RateLimit-Remaining",
		"reset_header":     "RateLimit-Reset",

		"near_limit_ratio": fmt.Sprint(telemetry.DefaultNearLimitRatio),
	}
}
