package limiter

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"rls/internal/testenv"
)

// deployment is a store that the counting suite runs on.
type deployment struct {
	opts    Options
	servers []*testenv.Redis
	// apart is set where a call's counters may lie in different places.
	apart bool
}

func single(t *testing.T) *testenv.Redis { return testenv.StartRedis(t, testenv.RedisOptions{}) }

func at(t *testing.T, url string) *Redis {
	t.Helper()
	r, err := ParseRedisURL(url)
	testenv.Must(t, err)
	return r
}

var deployments = map[string]func(*testing.T) deployment{
	"embedded": func(*testing.T) deployment { return deployment{} },
	"redis": func(t *testing.T) deployment {
		r := single(t)
		return deployment{opts: Options{Redis: at(t, r.URL()+"/0")}, servers: []*testenv.Redis{r}}
	},
	"socket": func(t *testing.T) deployment {
		path := testenv.SocketPath(t)
		r := testenv.StartRedis(t, testenv.RedisOptions{Password: "p@ss/word", Config: []string{"unixsocket " + path}})
		return deployment{opts: Options{Redis: at(t, "unix://:p%40ss%2Fword@"+path), Secret: "hmac"}, servers: []*testenv.Redis{r}}
	},
	"sentinel": func(t *testing.T) deployment {
		s := testenv.StartSentinel(t, testenv.RedisOptions{}, "")
		return deployment{opts: Options{Redis: at(t, s.URL())}, servers: []*testenv.Redis{s.Master}}
	},
	"cluster": func(t *testing.T) deployment {
		c := testenv.StartCluster(t, testenv.RedisOptions{}, false)
		return deployment{opts: Options{Redis: at(t, c.URL())}, servers: c.Masters, apart: true}
	},
	"envoy-proxy": func(t *testing.T) deployment {
		servers := []*testenv.Redis{single(t), single(t)}
		return deployment{opts: Options{Redis: at(t, "redis://"+testenv.StartEnvoyRedisProxy(t, servers...))}, servers: servers, apart: true}
	},
	"twemproxy": func(t *testing.T) deployment {
		servers := []*testenv.Redis{single(t), single(t)}
		return deployment{opts: Options{Redis: at(t, "unix://"+testenv.StartTwemproxy(t, servers...))}, servers: servers, apart: true}
	},
	"per-second": func(t *testing.T) deployment {
		servers := []*testenv.Redis{single(t), single(t)}
		return deployment{opts: Options{Redis: at(t, servers[0].URL()), PerSecond: at(t, servers[1].URL())}, servers: servers, apart: true}
	},
}

// TestCounting runs the one contract on every kind of store.
func TestCounting(t *testing.T) {
	for name, start := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t)
			for name, test := range contract {
				t.Run(name, func(t *testing.T) { test(newRig(t, d)) })
			}
			t.Run("model", func(t *testing.T) { checkModel(t, newRig(t, d)) })
		})
	}
}

// rig is a Limiter on a virtual clock, with keys of its own.
type rig struct {
	*testing.T
	*Limiter
	deployment
	now atomic.Int64 // Unix milliseconds
}

var rigs atomic.Int64

func newRig(t *testing.T, d deployment) *rig {
	r := &rig{T: t, deployment: d}
	r.set("2027-01-02T10:00:00Z")
	r.opts.Prefix, r.opts.Timeout = fmt.Sprint("rig", rigs.Add(1), ":"), 30*time.Second
	r.opts.Clock = func() time.Time { return time.UnixMilli(r.now.Load()) }
	r.Limiter = r.replica()
	return r
}

func (r *rig) replica() *Limiter { return open(r.T, r.opts) }

func open(t *testing.T, opts Options) *Limiter {
	l := New(opts)
	t.Cleanup(func() { l.Close() })
	return l
}

func (r *rig) set(rfc3339 string) {
	now, err := time.Parse(time.RFC3339, rfc3339)
	testenv.Must(r, err)
	r.now.Store(now.UnixMilli())
}

func (r *rig) pass(d time.Duration) { r.now.Add(d.Milliseconds()) }

func per(count uint64, window time.Duration) Limit { return Limit{Count: count, Window: window} }

func charge(l *Limiter, client string, limit Limit) Check {
	return Check{Key: l.Key([]byte(client), limit), Limit: limit, Cost: 1}
}

func (r *rig) charge(client string, limit Limit) Check { return charge(r.Limiter, client, limit) }

func (c Check) as(kind Kind, cost uint64) Check {
	c.Kind, c.Cost = kind, cost
	return c
}

func (c Check) in(role Role) Check {
	c.Role = role
	return c
}

func (c Check) joined() Check {
	c.Joined = true
	return c
}

func (c Check) releasedOn(tag string) Check {
	c.ReleaseOn = tag
	return c
}

func decide(l *Limiter, checks ...Check) (*Call, error) {
	call := &Call{Checks: checks}
	return call, l.Decide(context.Background(), call)
}

func (r *rig) decide(checks ...Check) *Call {
	r.Helper()
	call, err := decide(r.Limiter, checks...)
	testenv.Must(r, err)
	return call
}

func (r *rig) admit(times int, checks ...Check) (last *Call) {
	r.Helper()
	for i := range times {
		if last = r.decide(checks...); last.Denied {
			r.Fatalf("call %d of %d was denied: %+v", i+1, times, last.Results)
		}
	}
	return last
}

func (r *rig) deny(retryAfter time.Duration, checks ...Check) *Call {
	r.Helper()
	call := r.decide(checks...)
	if !call.Denied || call.RetryAfter != retryAfter {
		r.Fatalf("denied %t with retry after %v, want a denial with %v: %+v", call.Denied, call.RetryAfter, retryAfter, call.Results)
	}
	return call
}

func (r *rig) used(want uint64, check Check) {
	r.Helper()
	if got := r.decide(check.as(Look, 0).in(Shadow)).Results[0].Used; got != want {
		r.Fatalf("%d are used, want %d", got, want)
	}
}

func (r *rig) release(token, tag string, want int) {
	r.Helper()
	got, err := r.Release(context.Background(), token, func(releaseOn string) bool { return releaseOn == tag })
	if err != nil || got != want {
		r.Fatalf("released %d counters with error %v, want %d", got, err, want)
	}
	r.ForgetDenials()
}
