package main

import (
	"errors"
	"fmt"

	"rls/internal/limiter"
)

func (a *app) openStore() error {
	opts := limiter.Options{Prefix: a.Store.KeyPrefix, Timeout: a.Store.RedisTimeout, Log: a.log, OnBatch: a.metrics.ObserveBatch}
	var errs [3]error
	opts.Secret, errs[0] = secret(a.Store.KeySecret, a.Store.KeySecretFile)
	opts.Redis, errs[1] = a.redis("redis", a.Redis)
	opts.PerSecond, errs[2] = a.redis("redis-per-second", a.Store.RedisPerSecond)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if a.store = "embedded"; opts.Redis != nil {
		a.store = opts.Redis.String()
		a.log.Info("counting in Redis", "url", a.store)
	} else {
		a.log.Info("counting in the embedded store: counts are this process's alone, and end with it")
	}
	a.limiter = limiter.New(opts)
	a.metrics.WatchStore(func() bool { return a.limiter.Err() == nil })
	return nil
}

// redis returns nil for the embedded store.
func (a *app) redis(flag, url string) (*limiter.Redis, error) {
	if url == "" || url == "embedded" {
		return nil, nil
	}
	redis, err := limiter.ParseRedisURL(url)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	if redis.PasswordFile = a.Store.RedisPasswordFile; redis.PasswordFile != "" {
		_, err = secret("", redis.PasswordFile)
	}
	switch {
	case redis.TLS && err == nil:
		redis.TLSConfig, err = a.Store.RedisTLS.open(a.log)
	case !redis.TLS && a.Store.RedisTLS != (clientTLSFlags{}):
		a.log.Warn("the --redis-tls-* flags do not apply to a URL that is not rediss", "url", redis.String())
	}
	return redis, err
}
