package compat

// These are the reference's default ports. rls has the same ones, so that clients need no change.
const (
	HTTPPort  = "8080"
	GRPCPort  = "8081"
	AdminPort = "6070"
)

// These are the reference's other defaults that both a converter and the manual need.
const (
	referenceHost           = "0.0.0.0"
	defaultConnectionAge    = "24h"
	defaultConnectionGrace  = "1h"
	defaultLogLevel         = "warn"
	defaultRuntimeRoot      = "/srv/runtime_data/current"
	defaultAppDirectory     = "config"
	defaultRedisSocket      = "/var/run/nutcracker/ratelimit.sock"
	defaultPerSecondSocket  = "/var/run/nutcracker/ratelimitpersecond.sock"
	defaultStatsdHost       = "localhost"
	defaultStatsdPort       = "8125"
	defaultPrometheusAddr   = ":9090"
	defaultTraceServiceName = "RateLimit"
)
