package store_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"rls/internal/limiter"
	"rls/internal/testenv"
)

func wantOneOutage(t *testing.T, log *testenv.Inbox) {
	t.Helper()
	if log.Count("level=ERROR") != 1 || log.Count("the store is back") != 1 {
		t.Errorf("want one line when the store goes and one when it is back, got:\n%s", log)
	}
}

func (l layout) signal(signal syscall.Signal) {
	for _, server := range l.servers {
		server.Signal(signal)
	}
}

func (l layout) freeze() { l.signal(syscall.SIGSTOP) }
func (l layout) thaw()   { l.signal(syscall.SIGCONT) }

// freezable leaves out Sentinel, which would fail over.
var freezable = []string{"redis", "cluster", "envoy-proxy", "twemproxy"}

// decideWithin makes a call that has a deadline.
func decideWithin(l *limiter.Limiter, timeout time.Duration, call *limiter.Call) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return l.Decide(ctx, call)
}

func TestStartsWithoutRedis(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	server.Kill()
	log := new(testenv.Inbox)
	l := setup{redis: at(t, server.URL()), log: log}.open(t)
	for range 100 {
		if counts(l, "a") || l.Err() == nil || l.HasWorked() {
			t.Fatal("the store seems to work, and there is no Redis")
		}
	}
	server.Restart()
	testenv.Await(t, "counting", func() bool { return counts(l, "a") })
	wantOneOutage(t, log)

	server.Kill()
	testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
	if !l.HasWorked() {
		t.Error("an outage made the limiter forget that the store has worked")
	}
}

func TestOutageShowsWithoutCalls(t *testing.T) {
	onLayouts(t, append(freezable, "per-second"), func(t *testing.T, layout layout) {
		l := layout.open(t)
		testenv.Must(t, l.Err())
		layout.servers[len(layout.servers)-1].Kill()
		testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
	})
}

func TestFrozenRedisFailsCallsAtOnce(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	var sent atomic.Int64
	log := new(testenv.Inbox)
	l := setup{redis: at(t, server.URL()), timeout: second, log: log, onBatch: func(calls int, _ time.Duration) { sent.Add(int64(calls)) }}.open(t)
	server.Signal(syscall.SIGSTOP)
	var callers sync.WaitGroup
	for i := range 2000 { // with no deadline
		callers.Go(func() {
			if counts(l, fmt.Sprint(i)) {
				t.Error("a frozen Redis counted")
			}
		})
	}
	callers.Wait()

	testenv.Await(t, "the circuit breaker", func() bool { return l.Err() != nil })
	late := charge(l, "late", per(9, hour))
	for range 1000 {
		if _, err := decide(l, late); err == nil || errors.Is(err, limiter.ErrTimeout) {
			t.Fatalf("a call waited for a Redis that was known to be frozen: %v", err)
		}
	}
	server.Signal(syscall.SIGCONT)
	if got := used(t, l, late); got != 0 {
		t.Errorf("%d of the calls that failed at once were charged", got)
	}
	wantOneOutage(t, log)
}

// The store's timeout is a minute here, so only the caller's deadline can end these calls.
func TestCallEndsByItsDeadline(t *testing.T) {
	onLayouts(t, freezable, func(t *testing.T, layout layout) {
		l := layout.open(t)
		allowed := charge(l, "allowed", per(9, hour))
		denied := charge(l, "denied", per(9, hour))
		inFlight := charge(l, "in flight", per(9, hour)).releasedOn("any")
		for _, c := range []struct {
			check
			deniedOnError bool
			wantUsed      uint64
		}{{check: allowed, wantUsed: 1}, {check: denied, deniedOnError: true}, {check: inFlight}} {
			call := newCall(c.check)
			call.DeniedOnError = c.deniedOnError
			layout.freeze()
			err := decideWithin(l, 300*ms, call)
			layout.thaw()
			if !errors.Is(err, limiter.ErrTimeout) {
				t.Errorf("got the error %v", err)
			}
			// Redis runs the script now, and the hit stays only if the request may have gone through.
			awaitUsed(t, l, c.wantUsed, c.check)
		}
		time.Sleep(100 * ms)
		awaitUsed(t, l, 0, denied)
		awaitUsed(t, l, 0, inFlight)
	})
}

func TestHangUpsHoldNoSlotInFlight(t *testing.T) {
	onLayouts(t, append(redisLayouts, "embedded"), func(t *testing.T, layout layout) {
		l := layout.open(t)
		inFlight := charge(l, "a", per(20, hour)).releasedOn("any")
		for i := range 100 {
			ctx, hangUp := context.WithCancel(t.Context())
			time.AfterFunc(time.Duration(i)*10*time.Microsecond, hangUp)
			call := newCall(inFlight, charge(l, "b", per(1000, hour)))
			if err := l.Decide(ctx, call); err == nil && call.Token != "" {
				testenv.Must(t, l.Release(t.Context(), call.Token, always))
			}
			hangUp()
		}
		awaitUsed(t, l, 0, inFlight)
	})
}

func TestLimitOfZeroNeedsNoStore(t *testing.T) {
	onLayouts(t, freezable, func(t *testing.T, layout layout) {
		l := layout.open(t)
		blocked := charge(l, "blocked", per(0, hour))
		other := charge(l, "other", per(9, hour))
		wantDenials := func(when string) {
			t.Helper()
			for _, call := range []*limiter.Call{newCall(other, blocked), newCall(other.costing(10))} {
				if err := decideWithin(l, 100*ms, call); err != nil || !call.Denied || call.RetryAfter != limiter.Never {
					t.Errorf("%s: got %+v and the error %v", when, call.Verdict, err)
				}
			}
			for _, call := range []*limiter.Call{newCall(other, blocked.in(limiter.Shadow)), newCall(other.in(limiter.Quota), blocked.in(limiter.Quota))} {
				if err := decideWithin(l, 100*ms, call); err == nil {
					t.Errorf("%s: got %+v for a call that needs the store", when, call.Verdict)
				}
			}
		}
		layout.freeze()
		wantDenials("frozen")
		layout.signal(syscall.SIGKILL)
		testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
		wantDenials("stopped")
	})
}

func TestCostsRefundsAndReleasesOutlastAnOutage(t *testing.T) {
	onLayouts(t, freezable, func(t *testing.T, layout layout) {
		layout.timeout = 2 * second
		l := layout.open(t)
		budget := charge(l, "budget", per(1_000_000, hour))
		credits := charge(l, "credits", per(1000, hour))
		mails := charge(l, "mails", per(1000, hour)).releasedOn("x")
		_, err := decide(l, credits.costing(1000))
		testenv.Must(t, err)
		var tokens []string
		for range 200 {
			call, err := decide(l, mails)
			testenv.Must(t, err)
			tokens = append(tokens, call.Token)
		}

		// Some are sent and get a late reply, some expire in the queue, and some meet the open circuit breaker.
		send := func(tokens []string) {
			var callers sync.WaitGroup
			for _, token := range tokens {
				callers.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 20*ms)
					defer cancel()
					_ = l.Decide(ctx, newCall(budget.spending(5)))
					_ = l.Decide(ctx, newCall(credits.refund(2)))
					_ = l.Release(ctx, token, always)
				})
			}
			callers.Wait()
		}
		layout.freeze()
		send(tokens[:100])
		testenv.Await(t, "the circuit breaker", func() bool { return l.Err() != nil })
		send(tokens[100:])
		layout.thaw()

		awaitUsed(t, l, 1000, budget)
		awaitUsed(t, l, 600, credits)
		awaitUsed(t, l, 0, mails)
		if stats := l.Stats(); stats.Dropped+stats.Unconfirmed > 0 {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestBacklogKeepsItsOrderOnEveryAlgorithm(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	l := setup{redis: at(t, server.URL())}.open(t)
	fixed := limiter.Limit{Algorithm: limiter.Fixed, Count: 1_000_000, Window: 3650 * day}
	var checks []check
	for i := range 300 {
		limit := []limiter.Limit{per(1_000_000, hour), fixed, bucket(1, hour, 1_000_000)}[i%3]
		checks = append(checks, charge(l, fmt.Sprint(i), limit))
	}
	quickBucket := charge(l, "quick", bucket(10_000, second, 100_000_000))

	server.Kill()
	testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
	for _, c := range checks {
		_, _ = decide(l, c.spending(100))
	}
	for _, c := range checks {
		_, _ = decide(l, c.refund(70))
	}
	for range 10_000 { // time alone would refill each of these before Redis is back
		_, _ = decide(l, quickBucket.spending(1000))
	}
	time.Sleep(200 * ms)
	server.Restart()
	for _, c := range checks {
		awaitUsed(t, l, 30, c)
	}
	if got := used(t, l, quickBucket); got < 5_000_000 {
		t.Errorf("of 10,000,000 spent on a bucket, %d were recorded", got)
	}
}

func TestRequestInFlightFailsIfItsTokenCannotBeStored(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"user app on >secret ~* +@all"}})
	l := setup{redis: at(t, "redis://app:secret@"+server.Addr)}.open(t)
	inFlight := charge(l, "in flight", per(9, hour)).releasedOn("any")
	mails := charge(l, "mails", per(9, hour)).releasedOn("4xx")
	// The counters can be written, and a receipt cannot.
	server.Do("acl", "setuser", "app", "resetkeys", "~"+inFlight.Key.Name(""), "~"+mails.Key.Name(""))
	call := newCall(inFlight, mails)
	call.DeniedOnError = true
	if err := l.Decide(t.Context(), call); err == nil {
		t.Errorf("got %+v, and no error", call.Verdict)
	}
	server.Do("acl", "setuser", "app", "allkeys")
	awaitUsed(t, l, 0, inFlight)
	awaitUsed(t, l, 0, mails)
}

func TestCostThatWaitedLongerThanItsWindowIsNotCounted(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	l := setup{redis: at(t, server.URL())}.open(t)
	expired := charge(l, "a", per(100, second))
	live := charge(l, "a", per(100, hour))
	server.Kill()
	testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
	if _, err := decide(l, expired.spending(50), live.spending(50)); err == nil {
		t.Fatal("there is no error, and no Redis")
	}
	time.Sleep(second)
	server.Restart()
	awaitUsed(t, l, 50, live)
	if got := used(t, l, expired); got != 0 {
		t.Errorf("the counter whose window has passed has %d hits", got)
	}
}

func TestCloseSendsTheBacklog(t *testing.T) {
	t.Parallel()
	s := setup{redis: at(t, startRedis(t).URL())}
	l := s.open(t)
	budget := charge(l, "a", per(10_000, hour))
	for range 1000 {
		_ = decideWithin(l, 0, newCall(budget.spending(2)))
	}
	testenv.Must(t, l.Close())
	if got := used(t, s.open(t), budget); got != 2000 {
		t.Errorf("%d were recorded, want 2000", got)
	}
}

func TestLostReplyIsNotSentAgain(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	relay := testenv.StartRelay(t, server.Addr)
	cluster := startCluster(t)
	for url, relays := range map[string][]*testenv.Relay{"redis://" + relay.Addr: {relay}, cluster.URL(): cluster.BehindRelays()} {
		log := new(testenv.Inbox)
		l := setup{redis: at(t, url), log: log}.open(t)
		for _, c := range []check{charge(l, "a", per(9, hour)), charge(l, "b", per(9, hour)).spending(1)} {
			used(t, l, c) // so that the node has the script
			for _, relay := range relays {
				relay.Lose.Store(1)
			}
			if _, err := decide(l, c); err == nil {
				t.Fatalf("%s: there is no error after a lost reply", url)
			}
			for _, relay := range relays {
				relay.Lose.Store(0)
			}
			if got := used(t, l, c); got != 1 {
				t.Errorf("%s: charged %d times", url, got)
			}
		}
		if got := l.Stats().Unconfirmed; got != 1 {
			t.Errorf("%s: %d spent costs are counted as unconfirmed, want 1", url, got)
		}
		log.Await(t, "a batch failed")
		if log.Count("level=ERROR") != 0 {
			t.Errorf("a lost connection was taken for an outage:\n%s", log)
		}
	}
}

func TestFullRedisIsAStoreError(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	log := new(testenv.Inbox)
	l := setup{redis: at(t, server.URL()), log: log}.open(t)
	calls := charge(l, "a", per(9, hour))
	tokens := charge(l, "b", per(9, hour))
	server.Do("config", "set", "maxmemory", "1")
	if _, err := decide(l, calls, tokens.spending(4)); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Fatalf("got the error %v", err)
	}
	testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
	server.Do("config", "set", "maxmemory", "0")
	awaitUsed(t, l, 4, tokens)
	if got := used(t, l, calls); got != 0 {
		t.Errorf("the failed call was charged %d", got)
	}
	wantOneOutage(t, log)
}

func TestLateCallIsDroppedButItsSpentCostIsNot(t *testing.T) {
	onLayouts(t, append(redisLayouts, "embedded"), func(t *testing.T, layout layout) {
		l := layout.open(t)
		calls := charge(l, "calls", per(9, hour))
		tokens := charge(l, "tokens", per(100, hour))
		for _, call := range []*limiter.Call{newCall(calls), newCall(calls, tokens.spending(40))} {
			if err := decideWithin(l, -second, call); !errors.Is(err, limiter.ErrTimeout) {
				t.Errorf("got the error %v", err)
			}
		}
		awaitUsed(t, l, 40, tokens)
		if got := used(t, l, calls); got != 0 {
			t.Errorf("%d late calls were charged", got)
		}
	})
}

func TestWaitingCallsAreBounded(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	l := setup{redis: at(t, server.URL())}.open(t)
	checks := make([]check, 1000)
	for i := range checks {
		checks[i] = charge(l, fmt.Sprint(i), per(1000, hour))
	}
	server.Signal(syscall.SIGSTOP)
	var shed atomic.Int64
	var callers sync.WaitGroup
	for range 90 {
		callers.Go(func() {
			if _, err := decide(l, checks...); errors.Is(err, limiter.ErrOverloaded) {
				shed.Add(1)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	// The queue holds 65 of these calls, and at most 8 are in flight.
	testenv.Await(t, "calls to be shed", func() bool { return shed.Load() >= 90-65-8 })
	server.Signal(syscall.SIGCONT)
	callers.Wait()
	if charged := used(t, l, checks[0]); int64(charged) != 90-shed.Load() {
		t.Errorf("%d were shed and %d charged", shed.Load(), charged)
	}
}

// underLoad makes calls while a fault runs, and then until the limit is reached. It returns how many were admitted.
func underLoad(t *testing.T, l *limiter.Limiter, checks []check, fault func()) int64 {
	var admitted atomic.Int64
	var healed, denied atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for deadline := time.Now().Add(2 * minute); !denied.Load() && time.Now().Before(deadline); {
				if call, err := decide(l, checks...); err == nil && !call.Denied {
					admitted.Add(1)
				} else if err == nil && healed.Load() {
					denied.Store(true)
				}
				if !healed.Load() {
					time.Sleep(20 * ms)
				}
			}
		})
	}
	testenv.Await(t, "the load", func() bool { return admitted.Load() > 20 })
	fault()
	healed.Store(true)
	callers.Wait()
	if !denied.Load() {
		t.Fatal("counting did not resume")
	}
	return admitted.Load()
}

func TestSentinelFailoverUnderTLSWithTwoPasswords(t *testing.T) {
	t.Parallel()
	certs := testenv.NewCertificates(t)
	s := testenv.StartSentinel(t, testenv.RedisOptions{TLS: certs, Password: "data"}, "watch")
	tlsConfig := certs.ClientConfig(t)
	config := at(t, "rediss+sentinel://:data@"+s.Sentinel.Addr+"/main?sentinel_password=watch")
	config.TLSConfig = func() *tls.Config { return tlsConfig }
	l := setup{redis: config, timeout: 5 * second}.open(t)
	budget := charge(l, "budget", per(1000, hour))

	const limit = 500
	const mayBeLost = 12 // the writes that the replica had not got
	admitted := underLoad(t, l, []check{charge(l, "a", per(limit, hour))}, func() {
		s.Master.Kill()
		testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
		_, _ = decide(l, budget.spending(70))
	})
	if admitted > limit+mayBeLost || admitted < limit-mayBeLost {
		t.Errorf("%d were admitted", admitted)
	}
	awaitUsed(t, l, 70, budget)
}
