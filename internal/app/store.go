package app

import (
	"errors"
	"fmt"
	"log/slog"

	"rls/internal/limiter"
	"rls/internal/secret"
	"rls/internal/store"
	"rls/internal/store/embedded"
	"rls/internal/store/redis"
	"rls/internal/telemetry"
)

// embeddedStore is the value of --redis that keeps the counters in this process.
const embeddedStore = "embedded"

// openLimiter creates the limiter, which the caller must close, and returns it with the place for records. Redis does
// not have to be reachable yet.
func openLimiter(opts *Options, metrics *telemetry.Metrics, log *slog.Logger) (*limiter.Limiter, store.ScriptRunner, error) {
	keySecret, secretErr := readSecret(opts.Store.KeySecret, opts.Store.KeySecretFile)
	mainConfig, mainErr := opts.Store.redisConfig("redis", opts.Redis, log)
	perSecondConfig, perSecondErr := opts.Store.redisConfig("redis-per-second", opts.Store.RedisPerSecond, log)
	if err := errors.Join(secretErr, mainErr, perSecondErr); err != nil {
		return nil, nil, err
	}

	limiterOpts := limiter.Options{Secret: keySecret, Timeout: opts.Store.RedisTimeout, Log: log, OnBatch: metrics.ObserveBatch}
	limiterOpts.NewLocalStore = func() store.Store { return embedded.NewLocal(nil, limiter.MaxLocalCounters) }
	redisOpts := redis.Options{Prefix: opts.Store.KeyPrefix, Timeout: opts.Store.RedisTimeout, Log: log}
	var records store.ScriptRunner
	if mainConfig != nil {
		log.Info("counting in Redis", "url", mainConfig.String())
		main := redis.Open(mainConfig, redisOpts)
		limiterOpts.Store = main
		records = main
	} else {
		log.Info("counting in the embedded store: counts and records are this process's alone, and end with it")
		limiterOpts.Store = embedded.New(nil)
		records = new(embedded.Scripts)
	}
	if perSecondConfig != nil {
		limiterOpts.PerSecond = redis.Open(perSecondConfig, redisOpts)
	}
	return limiter.New(limiterOpts), records, nil
}

// redisConfig combines the URL of a flag with the password file and the TLS options. It returns nil if
// the flag names no Redis.
func (o StoreOptions) redisConfig(flag, url string, log *slog.Logger) (*redis.Config, error) {
	if url == "" || url == embeddedStore {
		return nil, nil
	}
	config, err := redis.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	if !config.TLS && o.RedisTLS.isSet() {
		log.Warn("the --redis-tls-* flags do not apply to a URL that is not rediss", "url", config.String())
	}
	config.PasswordFile = o.RedisPasswordFile
	if config.PasswordFile != "" {
		// Each connection reads the file again. Reading it now reports a mistake at start-up.
		if _, err := secret.ReadFile(config.PasswordFile); err != nil {
			return nil, err
		}
	}
	if config.TLS {
		config.TLSConfig, err = o.RedisTLS.open(log)
	}
	return config, err
}
