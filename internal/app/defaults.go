package app

import (
	"fmt"
	"net"
	"path"
	"strings"

	"rls/internal/compat"
	"rls/internal/config"
	"rls/internal/descriptors"
	"rls/internal/service"
	"rls/internal/store"
	"rls/internal/telemetry"
)

const defaultConfigPath = "config/limits.yaml"

// FlagDefaults returns the values of the ${variables} in flag tags. They are the defaults that several
// commands share, or that another package defines. host is where the ports listen.
func FlagDefaults(host string) map[string]string {
	return map[string]string{
		"config_path": defaultConfigPath,
		"config_dir":  path.Dir(defaultConfigPath),

		"grpc_addr":  net.JoinHostPort(host, compat.GRPCPort),
		"http_addr":  net.JoinHostPort(host, compat.HTTPPort),
		"admin_addr": net.JoinHostPort(host, compat.AdminPort),
		"port_names": strings.Join([]string{grpcPort, httpPort, adminPort, metricsPort}, ","),

		"algorithm":      string(descriptors.DefaultSettings.Algorithm),
		"on_store_error": string(descriptors.DefaultSettings.OnStoreError),
		"ipv6_prefix":    fmt.Sprint(config.StandardDefaults.IPv6Prefix),
		"redis_timeout":  store.DefaultTimeout.String(),

		"limit_header":     service.DefaultHeaderNames.Limit,
		"remaining_header": service.DefaultHeaderNames.Remaining,
		"reset_header":     service.DefaultHeaderNames.Reset,

		"near_limit_ratio": fmt.Sprint(telemetry.DefaultNearLimitRatio),
	}
}
