package store_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"rls/internal/limiter"
	"rls/internal/testenv"
)

// onNode returns a check whose counter is on that master.
func onNode(t *testing.T, l *limiter.Limiter, node *testenv.Redis, name string, limit limiter.Limit) check {
	t.Helper()
	for i := range 1000 {
		c := charge(l, fmt.Sprint(name, i), limit)
		if node.Client.Exists(t.Context(), c.Key.Name("")).Err() == nil { // any other node answers MOVED
			return c
		}
	}
	t.Fatal("the node has no slots")
	return check{}
}

func TestDeniedCallsLeaveNothingOnASharedCounterUnderOverload(t *testing.T) {
	onLayouts(t, shardedLayouts, func(t *testing.T, layout layout) {
		l := layout.open(t)
		shared := charge(l, "shared", per(1_000_000, hour))
		var callers sync.WaitGroup
		for i := range 16_000 {
			// Each client is new, so that nothing tells rls beforehand that it will be denied.
			callers.Go(func() {
				if call, err := decide(l, shared, charge(l, fmt.Sprint(i), per(0, hour))); err != nil || !call.Denied {
					t.Errorf("got %+v and the error %v", call.Verdict, err)
				}
			})
		}
		callers.Wait()
		awaitUsed(t, l, 0, shared)
	})
}

func TestFloodOfOneClientGetsNoOtherRefused(t *testing.T) {
	onLayouts(t, shardedLayouts, func(t *testing.T, layout layout) {
		flooded := layout.open(t)
		other := layout.open(t)
		shared := charge(flooded, "shared", per(100, hour))
		newCall := func(client string, path int64) []check {
			return []check{charge(flooded, client, per(10, hour)), shared, charge(flooded, fmt.Sprint(client, " ", path), per(10, hour))}
		}

		var calls, admitted atomic.Int64
		var stop atomic.Bool
		var flood sync.WaitGroup
		for range 200 {
			flood.Go(func() {
				for !stop.Load() && calls.Load() < 200_000 {
					if call, err := decide(flooded, newCall("flood", calls.Add(1))...); err == nil && !call.Denied {
						admitted.Add(1)
					}
				}
			})
		}
		testenv.Await(t, "the flood", func() bool { return calls.Load() > 600 })

		// The flood's 10 and these 90 fill the shared counter exactly.
		var refused atomic.Int64
		var others sync.WaitGroup
		for i := range 90 {
			replica := []*limiter.Limiter{flooded, other}[i%2]
			others.Go(func() {
				if call, err := decide(replica, newCall(fmt.Sprint("client ", i), 0)...); err != nil || call.Denied {
					refused.Add(1)
				}
			})
		}
		others.Wait()
		stop.Store(true)
		flood.Wait()
		if refused.Load() != 0 {
			t.Errorf("%d other clients were refused", refused.Load())
		}
		if admitted.Load() != 10 {
			t.Errorf("%d calls of the flood were admitted, want 10", admitted.Load())
		}
		awaitUsed(t, other, 100, shared)
	})
}

func TestClusterRunsOneScriptForEachNode(t *testing.T) {
	t.Parallel()
	layout := layouts["cluster"](t)
	var transactions atomic.Int64
	layout.onBatch = func(calls int, _ time.Duration) { transactions.Add(int64(calls)) }
	r := newRig(t, layout)
	checks := make([]check, 100)
	for i := range checks {
		checks[i] = r.charge(fmt.Sprint(i), per(100, minute))
	}
	r.admit(1, checks...)
	if got := transactions.Load(); got != 3 {
		t.Errorf("100 counters on three nodes took %d transactions", got)
	}
}

func TestReshardingUnderLoadMiscountsNothing(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	l := setup{redis: at(t, cluster.URL())}.open(t)

	// Every counter is in a slot that moves: redis-cli takes a master's lowest slots.
	const movedSlots = 300
	type counter struct {
		check
		admitted atomic.Uint64
	}
	var counters []*counter
	for i := 0; len(counters) < 100; i++ {
		c := charge(l, fmt.Sprint(i), per(uint64(20+len(counters)*len(counters)), hour))
		if cluster.Masters[0].Client.ClusterKeySlot(t.Context(), c.Key.Name("")).Val() < movedSlots {
			counters = append(counters, &counter{check: c})
		}
	}
	unmoved := &counter{check: onNode(t, l, cluster.Masters[2], "unmoved", per(1_000_000_000, hour))}

	var stop atomic.Bool
	var calls atomic.Int64
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(caller)))
			for !stop.Load() && calls.Add(1) < 500_000 {
				named := []*counter{counters[random.IntN(50)], counters[50+random.IntN(50)], unmoved}[:1+random.IntN(3)]
				var checks []check
				for _, c := range named {
					checks = append(checks, c.check)
				}
				call, err := decide(l, checks...)
				if err != nil {
					t.Errorf("a call failed: %v", err)
					return
				}
				for _, c := range named {
					if !call.Denied {
						c.admitted.Add(1)
					}
				}
			}
		})
	}
	cluster.Reshard(cluster.Masters[0], cluster.Masters[1], movedSlots)
	stop.Store(true)
	callers.Wait()

	testenv.Await(t, "the backlog", func() bool { return l.Stats().Backlog == 0 })
	for _, c := range append(counters, unmoved) {
		if got := used(t, l, c.check); got != c.admitted.Load() || got > c.Limit.Count {
			t.Errorf("a counter with the limit %d has %d hits, and admitted %d", c.Limit.Count, got, c.admitted.Load())
		}
	}
	if left := cluster.Masters[0].Do("dbsize"); left != "0" {
		t.Errorf("%s counters have not moved", left)
	}
}

func TestCountersInASlotThatIsHalfMoved(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	from := cluster.Masters[0]
	to := cluster.Masters[1]
	l := setup{redis: at(t, cluster.URL())}.open(t)
	moved := onNode(t, l, from, "moved", per(9, hour))
	neighbour := onNode(t, l, from, "neighbour", per(9, hour))
	_, err := decide(l, moved, neighbour)
	testenv.Must(t, err)

	slot := from.Do("cluster", "keyslot", moved.Key.Name(""))
	to.Do("cluster", "setslot", slot, "importing", from.Do("cluster", "myid"))
	from.Do("cluster", "setslot", slot, "migrating", to.Do("cluster", "myid"))
	for step, move := range []func(){func() {}, func() { from.Do("migrate", "127.0.0.1", testenv.Port(to.Addr), moved.Key.Name(""), 0, 5000) }} {
		move()
		call, err := decide(l, moved, neighbour)
		testenv.Must(t, err)
		for _, result := range call.Results {
			if result.Used != uint64(2+step) {
				t.Errorf("step %d: got %+v", step, call.Results)
			}
		}
	}
}

func TestNodeThatDeniesIsHeardWhileAnotherIsFrozen(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	l := setup{redis: at(t, cluster.URL())}.open(t)
	full := onNode(t, l, cluster.Masters[0], "full", per(1, hour))
	frozen := onNode(t, l, cluster.Masters[1], "frozen", per(9, hour))
	_, err := decide(l, full)
	testenv.Must(t, err)

	cluster.Masters[1].Signal(syscall.SIGSTOP)
	call := newCall(full, frozen)
	err = decideWithin(l, second, call)
	cluster.Masters[1].Signal(syscall.SIGCONT)
	testenv.Must(t, err)
	if !call.Denied || !call.Results[1].Unknown {
		t.Errorf("got %+v", call.Verdict)
	}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, testenv.RedisOptions{}, true)
	l := setup{redis: at(t, cluster.URL()), timeout: 5 * second}.open(t)
	doomed := onNode(t, l, cluster.Masters[0], "doomed", per(1000, hour))
	budget := onNode(t, l, cluster.Masters[0], "budget", per(1000, hour))
	tight := onNode(t, l, cluster.Masters[1], "tight", per(400, hour))
	bystander := onNode(t, l, cluster.Masters[2], "bystander", per(1, hour))

	admitted := underLoad(t, l, []check{tight, doomed}, func() {
		cluster.Masters[0].Kill()
		testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
		_, _ = decide(l, budget.spending(70))
		if _, err := decide(l, bystander); err != nil {
			t.Errorf("a call to a node that is up failed: %v", err)
		}
	})
	if admitted > 400 || admitted < 390 {
		t.Errorf("through a failover, %d were admitted", admitted)
	}
	awaitUsed(t, l, 70, budget)
	testenv.Await(t, "all to be well", func() bool { return l.Err() == nil })
}

func TestDisputedSlotFailsOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t)
	l := setup{redis: at(t, cluster.URL())}.open(t)
	disputed := charge(l, "disputed", per(9, hour))
	slot := cluster.Masters[0].Do("cluster", "keyslot", disputed.Key.Name(""))
	for i, node := range cluster.Masters { // each says that the next has it
		node.Do("cluster", "setslot", slot, "node", cluster.Masters[(i+1)%3].Do("cluster", "myid"))
	}
	for i := range 20 {
		_, _ = decide(l, disputed) // fails, unless gossip has settled it
		if !counts(l, fmt.Sprint(i)) || l.Err() != nil {
			t.Fatalf("another slot's call failed: %v", l.Err())
		}
	}
}
