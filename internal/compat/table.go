package compat

// row translates a group of variables into one flag.
type row struct {
	variables []string
	flag      string
	// convert is nil for variables that are accepted and ignored.
	convert converter
	// note goes into the manual. A default that it gives applies when rls is started in place of the reference.
	note string
}

const (
	configStemFlag   = "config-stem"
	waitForFilesFlag = "wait-for-files"
)

func vars(names ...string) []string { return names }

// table lists every variable of the reference that rls knows.
var table = []row{
	{vars("HOST", "PORT"), "http", address(HTTPPort), "Default `" + referenceHost + ":" + HTTPPort + "`."},
	{vars("GRPC_HOST", "GRPC_PORT", "GRPC_UDS"), "grpc", grpcAddress, "Default `" + referenceHost + ":" + GRPCPort + "`."},
	{vars("DEBUG_HOST", "DEBUG_PORT"), "admin", address(AdminPort), "Default `" + referenceHost + ":" + AdminPort + "`. The status page and pprof then need `RLS_TOKEN`."},
	{vars("GRPC_MAX_CONNECTION_AGE"), "max-connection-age", withDefault(defaultConnectionAge), "Default " + defaultConnectionAge + "."},
	{vars("GRPC_MAX_CONNECTION_AGE_GRACE"), "max-connection-grace", withDefault(defaultConnectionGrace), "Default " + defaultConnectionGrace + "."},
	{vars("GRPC_SERVER_USE_TLS"), "tls-ports", ifEnabled(constant("grpc")), ""},
	{vars("GRPC_SERVER_USE_TLS", "GRPC_SERVER_TLS_CERT"), "tls-cert", ifEnabled(requiredForTLS), ""},
	{vars("GRPC_SERVER_USE_TLS", "GRPC_SERVER_TLS_KEY"), "tls-key", ifEnabled(requiredForTLS), ""},
	{vars("GRPC_SERVER_USE_TLS", "GRPC_CLIENT_TLS_CACERT"), "tls-client-ca", ifEnabled(verbatim), "The system's roots are not added to it."},
	{vars("GRPC_SERVER_USE_TLS", "GRPC_CLIENT_TLS_CACERT", "GRPC_CLIENT_TLS_SAN"), "tls-client-name", ifEnabled(tlsClientName), ""},
	{vars("LOG_LEVEL"), "log-level", logLevel, "Default " + defaultLogLevel + ". Individual calls are not logged at any level."},
	{vars("LOG_FORMAT"), "log-format", logFormat, "`json` keeps the keys `@timestamp` and `@message`."},

	{vars("RUNTIME_ROOT", "RUNTIME_SUBDIRECTORY", "RUNTIME_APPDIRECTORY", "RUNTIME_WATCH_ROOT"), "config", configPath, "Default root `" + defaultRuntimeRoot + "`. Changes are seen in either watch mode."},
	{vars("RUNTIME_ROOT", "RUNTIME_SUBDIRECTORY", "RUNTIME_APPDIRECTORY", "RUNTIME_WATCH_ROOT"), configStemFlag, configStem, "Unless `RUNTIME_WATCH_ROOT=false`, `config.yaml` is read as well as `config/`."},
	{vars("RUNTIME_ROOT"), waitForFilesFlag, waitForFiles, "Default true: with no limit files, it starts but is not ready. `RLS_ALLOW_NO_FILES=true` makes it ready, and admits everything."},
	{vars("CONFIG_TYPE", "CONFIG_GRPC_XDS_SERVER_URL"), "xds", xdsTarget, "With `CONFIG_TYPE=GRPC_XDS_SOTW`."},
	{vars("CONFIG_GRPC_XDS_NODE_ID"), "xds-node", verbatim, ""},
	{vars("CONFIG_GRPC_XDS_NODE_METADATA"), "xds-node-metadata", pairs("="), ""},
	{vars("CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS"), "xds-headers", pairs(":"), ""},
	{vars("CONFIG_GRPC_XDS_SERVER_USE_TLS"), "xds-tls", boolean, ""},
	{vars("CONFIG_GRPC_XDS_SERVER_USE_TLS", "CONFIG_GRPC_XDS_SERVER_TLS_CACERT"), "xds-tls-ca", ifEnabled(verbatim), "The system's roots are not added to it."},
	{vars("CONFIG_GRPC_XDS_SERVER_USE_TLS", "CONFIG_GRPC_XDS_CLIENT_TLS_CERT"), "xds-tls-cert", ifEnabled(verbatim), ""},
	{vars("CONFIG_GRPC_XDS_SERVER_USE_TLS", "CONFIG_GRPC_XDS_CLIENT_TLS_KEY"), "xds-tls-key", ifEnabled(verbatim), ""},
	{vars("CONFIG_GRPC_XDS_SERVER_USE_TLS", "CONFIG_GRPC_XDS_SERVER_TLS_SAN"), "xds-tls-server-name", ifEnabled(verbatim), ""},
	{vars("XDS_CLIENT_BACKOFF_INITIAL_INTERVAL"), "xds-min-backoff", verbatim, ""},
	{vars("XDS_CLIENT_BACKOFF_MAX_INTERVAL"), "xds-max-backoff", verbatim, ""},
	{vars("FORCE_START_WITHOUT_INITIAL_CONFIG"), "healthy-before-limits", boolean, "The ports open at once either way."},
	{vars("HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED"), "healthy-needs-domain", boolean, ""},
	{vars("REDIS_HEALTH_CHECK_ACTIVE_CONNECTION"), "healthy-needs-store", boolean, ""},

	{vars("SHADOW_MODE"), "shadow-mode", boolean, ""},
	{vars("QUOTA_MODE"), "quota-mode", boolean, ""},
	{vars("RESPONSE_DYNAMIC_METADATA"), "dynamic-metadata", boolean, ""},
	{vars("LIMIT_RESPONSE_HEADERS_ENABLED"), "response-headers", boolean, ""},
	{vars("LIMIT_LIMIT_HEADER"), "limit-header", verbatim, ""},
	{vars("LIMIT_REMAINING_HEADER"), "remaining-header", verbatim, ""},
	{vars("LIMIT_RESET_HEADER"), "reset-header", verbatim, ""},
	{vars("CACHE_KEY_PREFIX"), "key-prefix", verbatim, ""},
	{vars("NEAR_LIMIT_RATIO"), "near-limit-ratio", verbatim, ""},

	{vars("BACKEND_TYPE"), "", requireRedisBackend, "`memcache` stops start-up: rls counts in Redis only."},
	{redisVars("REDIS_"), "redis", redisURL("REDIS_", defaultRedisSocket), "Default socket `" + defaultRedisSocket + "`. The URL may also be any that `--redis` takes."},
	{append(vars("REDIS_PERSECOND"), redisVars("REDIS_PERSECOND_")...), "redis-per-second", ifEnabled(redisURL("REDIS_PERSECOND_", defaultPerSecondSocket)), ""},
	{vars("REDIS_TLS_CACERT"), "redis-tls-ca", verbatim, "The system's roots are not added to it."},
	{vars("REDIS_TLS_CLIENT_CERT"), "redis-tls-cert", verbatim, ""},
	{vars("REDIS_TLS_CLIENT_KEY"), "redis-tls-key", verbatim, ""},
	{vars("REDIS_TLS_SKIP_HOSTNAME_VERIFICATION"), "redis-tls-any-name", boolean, ""},

	{vars("USE_STATSD", "USE_DOG_STATSD", "STATSD_HOST", "STATSD_PORT", "STATSD_PROTOCOL", "DISABLE_STATS"), "statsd", statsdURL, "Default `tcp://" + defaultStatsdHost + ":" + defaultStatsdPort + "`. `/metrics` on the admin port works beside it."},
	{vars("STATS_FLUSH_INTERVAL"), "statsd-interval", verbatim, ""},
	{vars("EXTRA_TAGS"), "statsd-tags", pairs(":"), "For statsd and DogStatsD only."},
	{vars("USE_DOG_STATSD_MOGRIFIERS"), "statsd-mogrifiers", mogrifiers, "With each `DOG_STATSD_MOGRIFIER_<NAME>_PATTERN`, `_NAME` and `_TAGS`."},
	{vars("USE_PROMETHEUS", "PROMETHEUS_ADDR"), "metrics", ifEnabled(withDefault(defaultPrometheusAddr)), "Default `" + defaultPrometheusAddr + "`."},
	{vars("PROMETHEUS_PATH"), "metrics-path", verbatim, ""},
	{vars("PROMETHEUS_MAPPER_YAML"), "metrics-mapping", existingFile, "If the file is missing or cannot be read, the built-in names are used."},
	{vars("PROMETHEUS_RESPONSE_TIME_AS_MILLISECONDS"), "metrics-milliseconds", boolean, ""},
	{vars("TRACING_ENABLED", "TRACING_EXPORTER_PROTOCOL"), "tracing", ifEnabled(withDefault("http")), ""},
	{vars("TRACING_SAMPLING_RATE"), "tracing-ratio", verbatim, ""},
	{vars("TRACING_SERVICE_NAME", "TRACING_SERVICE_NAMESPACE", "TRACING_SERVICE_INSTANCE_ID"), "tracing-attributes", traceAttributes, "Default name `" + defaultTraceServiceName + "`."},

	{vars("RUNTIME_IGNOREDOTFILES", "MERGE_DOMAIN_CONFIG"), "", nil, "Ignored: dot-files are always skipped, and files always merge."},
	{vars("STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT", "LOCAL_CACHE_SIZE_IN_BYTES", "EXPIRATION_JITTER_MAX_SECONDS"), "", nil, "Ignored: a denied call is never charged, and repeated denials are always answered from memory."},
	{vars(
		"REDIS_POOL_SIZE", "REDIS_TIMEOUT", "REDIS_POOL_ON_EMPTY_BEHAVIOR", "REDIS_PIPELINE_WINDOW", "REDIS_PIPELINE_LIMIT", "REDIS_CLUSTER_PIPELINE_PARALLELISM",
		"REDIS_PERSECOND_POOL_SIZE", "REDIS_PERSECOND_TIMEOUT", "REDIS_PERSECOND_POOL_ON_EMPTY_BEHAVIOR", "REDIS_PERSECOND_PIPELINE_WINDOW",
		"REDIS_PERSECOND_PIPELINE_LIMIT", "REDIS_PERSECOND_CLUSTER_PIPELINE_PARALLELISM",
	), "", nil, "Ignored: calls are batched with no tuning."},
	{vars("REDIS_STARTUP_INITIAL_INTERVAL", "REDIS_STARTUP_MAX_INTERVAL", "REDIS_STARTUP_MAX_ELAPSED_TIME"), "", nil, "Ignored: rls starts without Redis."},
	{vars("CONFIG_GRPC_XDS_SERVER_CONNECT_RETRY_INTERVAL", "XDS_CLIENT_BACKOFF_RANDOM_FACTOR", "XDS_CLIENT_BACKOFF_JITTER", "XDS_CLIENT_MAX_MSG_SIZE_IN_BYTES"), "", nil, "Ignored: the back-off doubles, with jitter, and a snapshot may be 32 MiB."},
	{vars(
		"MEMCACHE_HOST_PORT", "MEMCACHE_SRV", "MEMCACHE_SRV_REFRESH", "MEMCACHE_MAX_IDLE_CONNS", "MEMCACHE_TLS",
		"MEMCACHE_TLS_SKIP_HOSTNAME_VERIFICATION", "MEMCACHE_TLS_CLIENT_CERT", "MEMCACHE_TLS_CLIENT_KEY", "MEMCACHE_TLS_CACERT",
	), "", nil, "Ignored, as they are with the Redis back end."},
}
