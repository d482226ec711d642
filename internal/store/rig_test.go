package store_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"rls/internal/limiter"
	"rls/internal/store"
	"rls/internal/store/embedded"
	"rls/internal/store/redis"
	"rls/internal/testenv"
)

const (
	ms     = time.Millisecond
	second = time.Second
	minute = time.Minute
	hour   = time.Hour
	day    = 24 * time.Hour
)

// setup says how to open a Limiter.
type setup struct {
	// redis is nil for the embedded store.
	redis, perSecond *redis.Config
	prefix, secret   string
	// timeout is a minute by default, so that a slow machine fails no test.
	timeout time.Duration
	clock   func() time.Time
	log     *testenv.Inbox
	onBatch func(calls int, took time.Duration)

	// localStore makes the main store one of the kind that an outage uses.
	localStore       bool
	maxLocalCounters int
}

func (s setup) logger() *slog.Logger {
	if s.log == nil {
		return nil
	}
	return slog.New(slog.NewTextHandler(s.log, nil))
}

func (s setup) openStore(config *redis.Config) store.Store {
	if s.localStore {
		return embedded.NewLocal(s.clock, limiter.MaxLocalCounters)
	}
	if config == nil {
		return embedded.New(s.clock)
	}
	return redis.Open(config, redis.Options{Prefix: s.prefix, Timeout: cmp.Or(s.timeout, minute), Clock: s.clock, Log: s.logger()})
}

func (s setup) open(t testing.TB) *limiter.Limiter {
	opts := limiter.Options{
		Store: s.openStore(s.redis), Secret: s.secret, Timeout: cmp.Or(s.timeout, minute),
		Clock: s.clock, Log: s.logger(), OnBatch: s.onBatch,
	}
	opts.NewLocalStore = func() store.Store {
		return embedded.NewLocal(s.clock, cmp.Or(s.maxLocalCounters, limiter.MaxLocalCounters))
	}
	if s.perSecond != nil {
		opts.PerSecond = s.openStore(s.perSecond)
	}
	l := limiter.New(opts)
	t.Cleanup(func() { l.Close() })
	return l
}

func startRedis(t testing.TB) *testenv.Redis { return testenv.StartRedis(t, testenv.RedisOptions{}) }

func at(t testing.TB, url string) *redis.Config {
	t.Helper()
	config, err := redis.ParseURL(url)
	testenv.Must(t, err)
	return config
}

func per(count uint64, window time.Duration) limiter.Limit {
	return limiter.Limit{Count: count, Window: window}
}

func bucket(count uint64, window time.Duration, burst uint64) limiter.Limit {
	return limiter.Limit{Algorithm: limiter.TokenBucket, Count: count, Window: window, Burst: burst}
}

// check adds methods that make variants of a limiter.Check.
type check limiter.Check

func charge(l *limiter.Limiter, client string, limit limiter.Limit) check {
	return check{Key: l.Key([]byte(client), limit), Limit: limit, Cost: 1}
}

func (c check) as(kind limiter.Kind, cost uint64) check {
	c.Kind = kind
	c.Cost = cost
	return c
}

func (c check) costing(cost uint64) check  { return c.as(limiter.Charge, cost) }
func (c check) spending(cost uint64) check { return c.as(limiter.Spent, cost) }
func (c check) refund(cost uint64) check   { return c.as(limiter.Refund, cost) }
func (c check) look() check                { return c.as(limiter.Look, 0) }

func (c check) in(role limiter.Role) check {
	c.Role = role
	return c
}

func (c check) joined() check {
	c.Joined = true
	return c
}

// overriding gives a check on a bucket a request's own limit.
func (c check) overriding(count uint64) check {
	c.Limit = bucket(count, c.Limit.Window, count)
	c.Override = true
	return c
}

func (c check) local() check {
	c.Local = true
	return c
}

func (c check) byCalendar() check {
	c.Calendar = true
	return c
}

func (c check) releasedOn(tag string) check {
	c.ReleaseOn = tag
	c.InFlight = tag == "any"
	return c
}

func newCall(checks ...check) *limiter.Call {
	call := new(limiter.Call)
	for _, c := range checks {
		call.Checks = append(call.Checks, limiter.Check(c))
		call.LocalOnError = call.LocalOnError || c.Local
	}
	return call
}

func decide(l *limiter.Limiter, checks ...check) (*limiter.Call, error) {
	call := newCall(checks...)
	return call, l.Decide(context.Background(), call)
}

func always(string) bool { return true }

// counts reports whether the store decides a call.
func counts(l *limiter.Limiter, client string) bool {
	_, err := decide(l, charge(l, client, per(1_000_000, hour)))
	return err == nil
}

// used waits until the store answers, and returns the counter's hits.
func used(t *testing.T, l *limiter.Limiter, c check) uint64 {
	t.Helper()
	var call *limiter.Call
	testenv.Await(t, "the store", func() bool {
		var err error
		call, err = decide(l, c.look().in(limiter.Shadow))
		return err == nil
	})
	return call.Results[0].Used
}

// awaitUsed waits until the counter has so many hits, with nothing left in the backlog.
func awaitUsed(t *testing.T, l *limiter.Limiter, want uint64, c check) {
	t.Helper()
	testenv.Await(t, fmt.Sprint(want, " hits on the counter"), func() bool { return l.Stats().Backlog == 0 && used(t, l, c) == want })
}

// rig is a Limiter on a virtual clock, with keys of its own.
type rig struct {
	*testing.T
	*limiter.Limiter
	layout
	now atomic.Int64 // Unix milliseconds
}

var rigs atomic.Int64

func newRig(t *testing.T, l layout) *rig {
	r := &rig{T: t, layout: l}
	r.set("2027-01-02T10:00:00Z")
	r.prefix = fmt.Sprint("rig", rigs.Add(1), ":")
	r.clock = func() time.Time { return time.UnixMilli(r.now.Load()) }
	r.log = new(testenv.Inbox)
	r.Limiter = r.replica()
	return r
}

// replica returns another Limiter on the same store. Each embedded store stands alone, so there it
// returns the rig's own.
func (r *rig) replica() *limiter.Limiter {
	if r.servers == nil && r.Limiter != nil {
		return r.Limiter
	}
	return r.open(r.T)
}

func (r *rig) set(rfc3339 string) {
	now, err := time.Parse(time.RFC3339, rfc3339)
	testenv.Must(r, err)
	r.now.Store(now.UnixMilli())
}

func (r *rig) pass(d time.Duration) { r.now.Add(d.Milliseconds()) }

func (r *rig) charge(client string, limit limiter.Limit) check {
	return charge(r.Limiter, client, limit)
}

func (r *rig) decide(checks ...check) *limiter.Call {
	r.Helper()
	call, err := decide(r.Limiter, checks...)
	testenv.Must(r, err)
	return call
}

func (r *rig) admit(times int, checks ...check) (last *limiter.Call) {
	r.Helper()
	for i := range times {
		last = r.decide(checks...)
		if last.Denied {
			r.Fatalf("call %d of %d was denied: %+v", i+1, times, last.Results)
		}
	}
	return last
}

func (r *rig) deny(retryAfter time.Duration, checks ...check) *limiter.Call {
	r.Helper()
	call := r.decide(checks...)
	if !call.Denied {
		r.Fatalf("the call was admitted: %+v", call.Results)
	}
	if call.RetryAfter != retryAfter {
		r.Fatalf("the wait is %v, want %v: %+v", call.RetryAfter, retryAfter, call.Results)
	}
	return call
}

func (r *rig) wantUsed(want uint64, c check) {
	r.Helper()
	if got := r.decide(c.look().in(limiter.Shadow)).Results[0].Used; got != want {
		r.Fatalf("%d are used, want %d", got, want)
	}
}

// release spends a token on the checks that were released on tag, and wants so many counters released.
func (r *rig) release(token, tag string, want uint64) {
	r.Helper()
	before := r.Stats().Released
	testenv.Must(r, r.Release(context.Background(), token, func(releaseOn string) bool { return releaseOn == tag }))
	if got := r.Stats().Released - before; got != want {
		r.Fatalf("released %d counters, want %d", got, want)
	}
	r.ForgetDenials()
}

// onStore runs a command on a key, on whichever server holds it.
func (r *rig) onStore(command, key string, args ...any) string {
	r.Helper()
	reply, err := r.client.Do(r.Context(), append([]any{command, key}, args...)...).Result()
	testenv.Must(r, err)
	return fmt.Sprint(reply)
}
