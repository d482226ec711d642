package store_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rls/internal/limiter"
	"rls/internal/limiter/batch"
	"rls/internal/testenv"
)

// openReplicas returns limiters that decide locally, once they have all seen each other.
func openReplicas(t *testing.T, s setup, count int) []*limiter.Limiter {
	t.Helper()
	replicas := make([]*limiter.Limiter, count)
	for i := range replicas {
		replicas[i] = s.open(t)
		replicas[i].SetLocal(true)
	}
	for _, l := range replicas {
		awaitReplicas(t, l, count)
	}
	return replicas
}

func awaitReplicas(t *testing.T, l *limiter.Limiter, count int) {
	t.Helper()
	testenv.Await(t, fmt.Sprint(count, " replicas"), func() bool { return l.Stats().Local.Replicas == uint64(count) })
}

func awaitOutage(t *testing.T, replicas ...*limiter.Limiter) {
	t.Helper()
	for _, l := range replicas {
		testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
	}
}

func mustDecide(t *testing.T, l *limiter.Limiter, checks ...check) *limiter.Call {
	t.Helper()
	call, err := decide(l, checks...)
	testenv.Must(t, err)
	return call
}

// wantLocally makes calls that must all be decided locally, and wants so many of them admitted.
func wantLocally(t *testing.T, l *limiter.Limiter, want, calls int, checks ...check) (last *limiter.Call) {
	t.Helper()
	admitted := 0
	for range calls {
		last = mustDecide(t, l, checks...)
		if !last.Degraded() {
			t.Fatalf("the call was not decided locally: %+v", last.Verdict)
		}
		if !last.Denied {
			admitted++
		}
	}
	if admitted != want {
		t.Fatalf("%d of %d calls were admitted, want %d", admitted, calls, want)
	}
	return last
}

// localRig is replicas on one Redis that keeps its data when it is stopped.
type localRig struct {
	*testing.T
	server   *testenv.Redis
	replicas []*limiter.Limiter
}

func newLocalRig(t *testing.T, s setup, replicas int) *localRig {
	t.Parallel()
	server := startRedis(t)
	s.redis = at(t, server.URL())
	return &localRig{T: t, server: server, replicas: openReplicas(t, s, replicas)}
}

func (r *localRig) stop() {
	r.server.Do("save")
	r.server.Kill()
	awaitOutage(r.T, r.replicas...)
}

// resume starts Redis again, and waits until it has all the hits.
func (r *localRig) resume() {
	r.server.Restart()
	awaitSettled(r.T, r.replicas...)
}

func awaitSettled(t *testing.T, replicas ...*limiter.Limiter) {
	t.Helper()
	for _, l := range replicas {
		testenv.Await(t, "the store's return", func() bool { return l.Err() == nil && l.Stats().Backlog == 0 })
	}
}

func TestReplicasAreCounted(t *testing.T) {
	onLayouts(t, redisLayouts, func(t *testing.T, layout layout) {
		replicas := openReplicas(t, layout.setup, 3)
		testenv.Must(t, replicas[2].Close())
		awaitReplicas(t, replicas[0], 2)
	})
}

func TestLocalSharesAndTheReturn(t *testing.T) {
	start := time.Now() // The clock stands still, so that no quiet time ends the outage.
	r := newLocalRig(t, setup{clock: func() time.Time { return start }}, 3)
	first := r.replicas[0]
	fixed := limiter.Limit{Algorithm: limiter.Fixed, Count: 10, Window: day, Anchor: time.Now().Add(-hour).UnixMilli()}
	checks := []check{charge(first, "a", per(10, hour)).local(), charge(first, "a", fixed).local(), charge(first, "a", bucket(1, hour, 10)).local()}
	if call := mustDecide(t, first, checks...); call.Degraded() {
		t.Fatal("a call was decided locally while Redis was up")
	}

	// The second failure is part of the same outage, so it grants nothing more.
	for _, admitted := range []int{4, 0} {
		r.stop()
		for _, l := range r.replicas {
			for _, c := range checks {
				wantLocally(t, l, admitted, 6, c)
			}
		}
		r.resume()
		for _, c := range checks {
			awaitUsed(t, first, 13, plain(c))
		}
	}
}

func TestLocalCountersStartAfreshAfterAQuietTime(t *testing.T) {
	var ahead atomic.Int64
	r := newLocalRig(t, setup{clock: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }}, 1)
	l := r.replicas[0]
	for range 2 {
		r.stop()
		wantLocally(t, l, 2, 3, charge(l, "a", per(2, hour)).local())
		r.resume()
		ahead.Add(int64(11 * second))
		mustDecide(t, l, charge(l, "other", per(2, hour)).local())
	}
}

func TestHeartbeatThatLosesItsReplyAddsNoReplica(t *testing.T) {
	t.Parallel()
	var batches atomic.Int64
	relay := testenv.StartRelay(t, startRedis(t).Addr)
	l := openReplicas(t, setup{redis: at(t, "redis://"+relay.Addr), onBatch: func(int, time.Duration) { batches.Add(1) }}, 1)[0]
	awaitHeartbeats := func() {
		before := batches.Load()
		testenv.Await(t, "more heartbeats", func() bool { return batches.Load() > before+2 })
	}
	awaitHeartbeats()
	relay.Lose.Store(2)
	testenv.Await(t, "the lost replies", func() bool { return relay.Lost.Load() == 2 })
	awaitHeartbeats()
	if replicas := l.Stats().Local.Replicas; replicas != 1 {
		t.Errorf("%d replicas are seen, want 1", replicas)
	}
}

// plain returns a check that only the store answers.
func plain(c check) check {
	c.Local = false
	return c
}

func TestLocalKeepsDenyingWhoWasDenied(t *testing.T) {
	r := newLocalRig(t, setup{}, 1)
	l := r.replicas[0]
	denied := charge(l, "denied", per(1, hour)).local()
	refunded := charge(l, "refunded", per(1, hour)).local()
	other := charge(l, "other", per(1, hour)).local()
	for range 2 {
		mustDecide(t, l, denied)
		mustDecide(t, l, refunded)
	}
	mustDecide(t, l, refunded.refund(1))
	r.stop()

	if wait := wantLocally(t, l, 0, 2, denied, other).RetryAfter; wait < 30*minute || wait > hour {
		t.Errorf("the wait is %v, want the rest of an hour", wait)
	}
	wantLocally(t, l, 1, 2, other)
	wantLocally(t, l, 1, 2, refunded)
	denied.Limit.Count = 2
	wantLocally(t, l, 2, 3, denied)
}

func TestLocalRolesAndCosts(t *testing.T) {
	r := newLocalRig(t, setup{}, 2)
	l := r.replicas[0]
	named := func(client string, count uint64) check { return charge(l, client, per(count, hour)).local() }
	r.stop()

	wantLocally(t, l, 3, 3, named("shadow", 2).in(limiter.Shadow))
	wantLocally(t, l, 2, 3, named("small quota", 2).in(limiter.Quota), named("large quota", 4).in(limiter.Quota))
	wantLocally(t, l, 2, 3, named("beside allow", 4), plain(named("allow", 1)))
	wantLocally(t, l, 1, 2, named("above the share", 10).costing(8))
	wantLocally(t, l, 1, 2, named("spent", 10).spending(4))
	wantLocally(t, l, 1, 1, named("twice", 10).costing(2), named("twice", 10).costing(3))
	wantLocally(t, l, 5, 5, named("refunded", 10))
	wantLocally(t, l, 1, 1, named("refunded", 10).refund(2))
	wantLocally(t, l, 2, 3, named("refunded", 10))

	r.resume()
	for client, want := range map[string]uint64{
		"shadow": 1, "small quota": 1, "large quota": 2, "beside allow": 2, "allow": 0, "above the share": 8, "spent": 8, "twice": 3, "refunded": 5,
	} {
		if got := used(t, l, plain(named(client, 10))); got != want {
			t.Errorf("%s: Redis has %d hits, want %d", client, got, want)
		}
	}
}

func TestLocalReleases(t *testing.T) {
	r := newLocalRig(t, setup{}, 2)
	first, other := r.replicas[0], r.replicas[1]
	slots := charge(first, "slots", per(2, hour)).local().releasedOn("any")
	failures := charge(first, "failures", per(4, hour)).local().releasedOn("5xx")
	release := func(l *limiter.Limiter, token string) { testenv.Must(t, l.Release(t.Context(), token, always)) }
	before := mustDecide(t, first, slots).Token
	r.stop()

	if err := first.Release(t.Context(), before, always); err == nil {
		t.Error("a token of Redis was released without Redis")
	}
	held := wantLocally(t, first, 1, 1, slots)
	if !held.HoldsSlot {
		t.Error("the call holds no slot")
	}
	wantLocally(t, first, 0, 1, slots)
	release(first, held.Token)
	last := wantLocally(t, first, 1, 1, slots)
	release(first, held.Token)
	release(first, "local-00")
	wantLocally(t, first, 0, 1, slots)

	// A release that reaches another replica frees a slot there. These tokens are later than its first call.
	wantLocally(t, other, 1, 2, slots)
	release(first, last.Token)
	release(other, wantLocally(t, first, 1, 1, slots).Token)
	open := wantLocally(t, other, 1, 1, slots)

	release(first, wantLocally(t, first, 2, 2, failures).Token)
	r.resume()
	release(other, open.Token)
	awaitUsed(t, first, 0, plain(slots))
	awaitUsed(t, first, 1, plain(failures))
}

func TestLocalCallsThatAFrozenRedisGotAreChargedOnce(t *testing.T) {
	onLayouts(t, freezable, func(t *testing.T, layout layout) {
		l := openReplicas(t, layout.setup, 1)[0]
		narrow := charge(l, "narrow", per(5, hour)).local()
		wide := charge(l, "wide", per(100, hour)).local()
		layout.freeze()
		admitted := 0
		for range 8 {
			call := newCall(narrow, wide)
			testenv.Must(t, decideWithin(l, second, call))
			if !call.Denied {
				admitted++
			}
		}
		if admitted != 5 {
			t.Errorf("%d calls were admitted, want 5", admitted)
		}
		layout.thaw()
		awaitUsed(t, l, 5, plain(narrow))
		awaitUsed(t, l, 5, plain(wide))
	})
}

func TestLocalCallWhoseReplyWasLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	relay := testenv.StartRelay(t, startRedis(t).Addr)
	l := openReplicas(t, setup{redis: at(t, "redis://"+relay.Addr)}, 1)[0]
	c := charge(l, "a", per(1000, hour)).local()
	var calls uint64
	testenv.Await(t, "a call that loses its reply", func() bool { // A heartbeat may lose it instead.
		relay.Lose.Store(1)
		calls++
		return mustDecide(t, l, c).Degraded()
	})
	awaitUsed(t, l, calls, plain(c))
}

func TestLocalThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := testenv.StartSentinel(t, testenv.RedisOptions{}, "")
	replicas := openReplicas(t, setup{redis: at(t, sentinel.URL())}, 2)
	c := charge(replicas[0], "a", per(6, hour)).local()
	sentinel.Sentinel.Do("sentinel", "set", "main", "down-after-milliseconds", 600_000) // to hold the failover back
	sentinel.Master.Kill()
	awaitOutage(t, replicas...)
	for _, l := range replicas {
		wantLocally(t, l, 3, 5, c)
	}
	sentinel.Sentinel.Do("sentinel", "set", "main", "down-after-milliseconds", 500)
	awaitSettled(t, replicas...)
	awaitUsed(t, replicas[0], 6, plain(c))
}

func TestLocalWithOneClusterNodeDown(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, testenv.RedisOptions{Config: []string{"cluster-require-full-coverage no"}}, false)
	replicas := openReplicas(t, setup{redis: at(t, cluster.URL())}, 2)
	l := replicas[0]
	lost := cluster.Masters[0]
	var onLost, onOther check
	for i := 0; onLost.Cost == 0 || onOther.Cost == 0; i++ {
		c := charge(l, fmt.Sprint(i), per(6, hour)).local()
		mustDecide(t, l, c)
		if lost.Client.Exists(t.Context(), c.Key.Name("")).Val() == 1 {
			onLost = c
		} else {
			onOther = c
		}
	}
	lost.Do("save")
	lost.Kill()
	awaitOutage(t, l)

	wantLocally(t, l, 3, 5, onLost, onOther)
	awaitOther := func() bool { return used(t, l, plain(onOther)) == 4 }
	testenv.Await(t, "the hits on the node that is up", awaitOther)
	if mustDecide(t, l, onOther).Degraded() {
		t.Error("a counter on a node that is up was counted locally")
	}
	lost.Restart()
	awaitSettled(t, l)
	awaitUsed(t, l, 4, plain(onLost))
	awaitUsed(t, l, 5, plain(onOther))
}

func TestFullLocalStoreRefusesOnlyNewCounters(t *testing.T) {
	log := new(testenv.Inbox)
	r := newLocalRig(t, setup{maxLocalCounters: 2, log: log}, 1)
	l := r.replicas[0]
	named := func(client string) check { return charge(l, client, per(2, hour)).local() }
	r.stop()
	wantLocally(t, l, 1, 1, named("a"), named("b"))
	if _, err := decide(l, named("c")); !errors.Is(err, limiter.ErrLocalFailed) {
		t.Errorf("a new counter got the error %v", err)
	}
	wantLocally(t, l, 1, 2, named("a"))
	if failed := l.Stats().Local.Failed; failed != 1 || !strings.Contains(log.String(), "no room for another counter") {
		t.Errorf("%d calls are counted as failed, and the log is:\n%s", failed, log)
	}
}

func TestMoreLocalCountersThanTheBacklogHolds(t *testing.T) {
	r := newLocalRig(t, setup{}, 1)
	l := r.replicas[0]
	r.stop()
	const perCall, counters = 1000, batch.MaxBacklog + 1000
	for from := 0; from < counters; from += perCall {
		checks := make([]check, perCall)
		for i := range checks {
			checks[i] = charge(l, fmt.Sprint(from+i), per(1, hour)).local()
		}
		wantLocally(t, l, 1, 1, checks...)
	}
	r.resume()
	if keys := r.server.Client.DBSize(t.Context()).Val(); keys < counters || l.Stats().Dropped > 0 {
		t.Errorf("Redis has %d keys, want %d; %d updates were dropped", keys, counters, l.Stats().Dropped)
	}
}
