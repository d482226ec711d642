package app

import (
	"errors"
	"fmt"
	"log/slog"

	"rls/internal/limiter"
	"rls/internal/telemetry"
)

// embeddedStore is the value of --redis that keeps the counters in this process.
const embeddedStore = "embedded"

// store is the limiter, with a description of where it keeps its counters.
type store struct {
	limiter *limiter.Limiter
	// name is shown on the status page.
	name string
}

func (s store) isUp() bool { return s.limiter.Err() == nil }

// openStore creates the limiter, which the caller must close. Redis does not have to be reachable yet.
func openStore(opts *Options, metrics *telemetry.Metrics, log *slog.Logger) (store, error) {
	secret, secretErr := readSecret(opts.Store.KeySecret, opts.Store.KeySecretFile)
	redis, redisErr := opts.Store.redisConfig("redis", opts.Redis, log)
	perSecond, perSecondErr := opts.Store.redisConfig("redis-per-second", opts.Store.RedisPerSecond, log)
	if err := errors.Join(secretErr, redisErr, perSecondErr); err != nil {
		return store{}, err
	}

	name := embeddedStore
	if redis != nil {
		name = redis.String()
		log.Info("counting in Redis", "url", name)
	} else {
		log.Info("counting in the embedded store: counts are this process's alone, and end with it")
	}
	limiterOpts := limiter.Options{
		Redis:     redis,
		PerSecond: perSecond,
		Prefix:    opts.Store.KeyPrefix,
		Secret:    secret,
		Timeout:   opts.Store.RedisTimeout,
		Log:       log,
		OnBatch:   metrics.ObserveBatch,
	}
	return store{limiter: limiter.New(limiterOpts), name: name}, nil
}

// redisConfig combines the URL of a flag with the password file and the TLS options. It returns nil if
// the flag names no Redis.
func (o StoreOptions) redisConfig(flag, url string, log *slog.Logger) (*limiter.Redis, error) {
	if url == "" || url == embeddedStore {
		return nil, nil
	}
	redis, err := limiter.ParseRedisURL(url)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	if !redis.TLS && o.RedisTLS.isSet() {
		log.Warn("the --redis-tls-* flags do not apply to a URL that is not rediss", "url", redis.String())
	}
	redis.PasswordFile = o.RedisPasswordFile
	if redis.PasswordFile != "" {
		// Each connection reads the file again. Reading it now reports a mistake at start-up.
		if _, err := readSecretFile(redis.PasswordFile); err != nil {
			return nil, err
		}
	}
	if redis.TLS {
		redis.TLSConfig, err = o.RedisTLS.open(log)
	}
	return redis, err
}
