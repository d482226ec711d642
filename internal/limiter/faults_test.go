package limiter

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"rls/internal/testenv"
)

func wantOneOutage(t *testing.T, b *testenv.Inbox) {
	t.Helper()
	if gone, back := b.Count("level=ERROR"), b.Count("the store is back"); gone != 1 || back != 1 || b.Count("\n") != 2 {
		t.Errorf("want one line when the store goes and one when it is back, got:\n%s", b)
	}
}

func openLogged(t *testing.T, opts Options) (*Limiter, *testenv.Inbox) {
	book := new(testenv.Inbox)
	opts.Log = slog.New(slog.NewTextHandler(book, nil))
	return open(t, opts), book
}

func counts(l *Limiter, client string) bool {
	_, err := decide(l, charge(l, client, per(1_000_000, hour)))
	return err == nil
}

func used(t *testing.T, l *Limiter, check Check) (n uint64) {
	t.Helper()
	testenv.Await(t, "the store", func() bool {
		call, err := decide(l, check.as(Look, 0).in(Shadow))
		if err == nil {
			n = call.Results[0].Used
		}
		return err == nil
	})
	return n
}

func TestOnlyOneNodeTakesScriptsThatSpanKeys(t *testing.T) {
	for _, name := range []string{"redis", "sentinel", "cluster", "envoy-proxy", "twemproxy"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, deployments[name](t))
			if r.Err() != nil || r.main.whole.Load() == r.apart {
				t.Errorf("error %v; taken for one node: %t", r.Err(), r.main.whole.Load())
			}
		})
	}
}

func TestOnRedisTimeADenialWritesNothingAndKeysExpireWithTheirWindow(t *testing.T) {
	t.Parallel()
	server := single(t)
	l := open(t, Options{Redis: at(t, server.URL()), Prefix: "rls:", Timeout: minute})
	full, roomy := charge(l, "a", per(1, hour)), charge(l, "b", per(9, hour))
	if call, err := decide(l, full); err != nil || call.Denied {
		t.Fatal(call, err)
	}
	writes := server.Info("cmdstat_psetex") + server.Info("cmdstat_set") + server.Info("cmdstat_del")
	if call, err := decide(l, roomy, full); err != nil || !call.Denied || call.RetryAfter > hour || call.RetryAfter < 50*minute {
		t.Fatal(call, err)
	}
	if after := server.Info("cmdstat_psetex") + server.Info("cmdstat_set") + server.Info("cmdstat_del"); after != writes {
		t.Errorf("the denial wrote: %s, then %s", writes, after)
	}
	if ttl := server.Client.PTTL(t.Context(), l.keys.name(full.Key)).Val(); ttl > hour || ttl < 50*minute {
		t.Errorf("the TTL is %v", ttl)
	}
}

// A change that fails this test loses, or misreads, the counts that users have in Redis.
func TestStoredFormVersion1(t *testing.T) {
	t.Parallel()
	r := newRig(t, deployments["redis"](t))
	c := r.charge("a", per(10, minute))
	r.admit(1, c)
	r.pass(second)
	r.admit(1, c.as(Charge, 3))
	r.pass(second)
	r.admit(1, c)
	name := r.keys.name(c.Key)
	if got, want := fmt.Sprintf("%s %x", strings.TrimPrefix(name, r.opts.Prefix), r.servers[0].Do("get", name)), "1:FAOyBkC5_0mODLFPYo41ZQ 01a2d5d87330050145abb0d6c045abb0de9103"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if keyed := open(t, Options{Secret: "secret"}); keyed.Key([]byte("a"), c.Limit) == c.Key {
		t.Error("a secret does not change the key")
	}
}

func TestStartsWithoutRedis(t *testing.T) {
	t.Parallel()
	server := single(t)
	server.Kill()
	l, log := openLogged(t, Options{Redis: at(t, server.URL())})
	for range 100 {
		if counts(l, "a") || l.Err() == nil {
			t.Fatal("counted with no Redis")
		}
	}
	server.Restart()
	testenv.Await(t, "counting", func() bool { return counts(l, "a") })
	wantOneOutage(t, log)
	if !l.main.whole.Load() {
		t.Error("the server was not surveyed when it came")
	}
}

func TestFrozenRedis(t *testing.T) {
	t.Parallel()
	server := single(t)
	var batches atomic.Int64
	l, log := openLogged(t, Options{Redis: at(t, server.URL()), OnBatch: func(n int, _ time.Duration) { batches.Add(int64(n)) }})
	server.Signal(syscall.SIGSTOP)
	var calls sync.WaitGroup
	for i := range 2000 { // with no deadline
		calls.Go(func() {
			if counts(l, fmt.Sprint(i)) {
				t.Error("counted on a frozen Redis")
			}
		})
	}
	calls.Wait()

	testenv.Await(t, "the batches in flight", func() bool {
		l.main.front.mu.Lock()
		defer l.main.front.mu.Unlock()
		return l.main.front.senders == 0
	})
	before := batches.Load()
	for range 1000 {
		counts(l, "a")
	}
	if sent := batches.Load() - before; sent > 100 { // the rest are probes
		t.Errorf("%d calls waited for a Redis that was known to be frozen", sent)
	}
	server.Signal(syscall.SIGCONT)
	testenv.Await(t, "counting", func() bool { return counts(l, "a") })
	wantOneOutage(t, log)
}

func TestFlushedScriptGoesUnseen(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"redis", "cluster"} {
		r := newRig(t, deployments[name](t))
		a, b := r.charge("a", per(9, minute)), r.charge("b", per(9, minute))
		for range 3 {
			for _, server := range r.servers {
				server.Do("script", "flush")
			}
			r.admit(1, a, b)
		}
		r.used(3, a)
	}
}

func TestLostReplyIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for _, topology := range []Topology{Single, Cluster} {
		var config []string
		if topology == Cluster {
			config = []string{"cluster-enabled yes", "cluster-port " + testenv.Port(testenv.FreeAddr(t)), "cluster-announce-ip 127.0.0.1"}
		}
		server := testenv.StartRedis(t, testenv.RedisOptions{Config: config})
		relay := testenv.StartRelay(t, server.Addr)
		if topology == Cluster {
			server.Do("config", "set", "cluster-announce-port", testenv.Port(relay.Addr))
			server.Do("cluster", "addslotsrange", 0, 16383)
			testenv.Await(t, "the cluster", func() bool { return strings.Contains(server.Do("cluster", "info"), "cluster_state:ok") })
		}
		l, log := openLogged(t, Options{Redis: &Redis{Topology: topology, Addrs: []string{relay.Addr}}, Timeout: minute})
		for _, checks := range [][]Check{{charge(l, "a", per(9, hour))}, {charge(l, "b", per(9, hour)), charge(l, "c", per(9, hour))}} {
			relay.Lose.Store(1)
			if _, err := decide(l, checks...); err == nil {
				t.Fatalf("%q: no error after a lost reply", topology)
			}
			if n := used(t, l, checks[0]); n > 1 || n == 0 && len(checks) == 1 {
				t.Errorf("%q: charged %d times", topology, n)
			}
			testenv.Await(t, "the probe that follows an error", func() bool {
				lane := l.main.placeOf(checks[0].Key).lane
				lane.mu.Lock()
				defer lane.mu.Unlock()
				return !lane.probing
			})
		}
		if log.Count("\n") != 0 {
			t.Errorf("a lost connection was taken for an outage:\n%s", log)
		}
	}
}

func TestFullRedisIsAStoreError(t *testing.T) {
	t.Parallel()
	server := single(t)
	l, log := openLogged(t, Options{Redis: at(t, server.URL()), Timeout: minute})
	server.Do("config", "set", "maxmemory", "1")
	if _, err := decide(l, charge(l, "a", per(9, hour))); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Fatalf("got the error %v", err)
	}
	testenv.Await(t, "the outage", func() bool { return l.Err() != nil })
	server.Do("config", "set", "maxmemory", "0")
	if n := used(t, l, charge(l, "a", per(9, hour))); n != 0 {
		t.Errorf("the failed call was charged %d", n)
	}
	wantOneOutage(t, log)
}

func TestEvictionIsWarnedOf(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"maxmemory 4mb", "maxmemory-policy volatile-lru"}})
	_, log := openLogged(t, Options{Redis: at(t, server.URL()), Timeout: minute})
	i := 0
	testenv.Await(t, "the warning", func() bool {
		i++
		server.Do("set", fmt.Sprint("filler", i), strings.Repeat("x", 100_000), "ex", 1000)
		return log.Count("evicting keys") == 1
	})
}

// documentedACL returns the rules of a user from docs/redis.md, so that the page cannot drift.
func documentedACL(t *testing.T, user string) string {
	rule := regexp.MustCompile(`(?m)^ACL SETUSER (` + user + ` .*)$`).FindStringSubmatch(testenv.ReadFile(t, testenv.Root("docs", "redis.md")))
	if rule == nil {
		t.Fatalf("docs/redis.md has no ACL for %s", user)
	}
	return "user " + rule[1]
}

func countsAndReleases(t *testing.T, l *Limiter) {
	t.Helper()
	a, b := charge(l, "a", per(1, hour)).releasedOn("x"), charge(l, "b", per(1, hour))
	call, err := decide(l, a, b)
	testenv.Must(t, err)
	if n, err := l.Release(t.Context(), call.Token, func(string) bool { return true }); n != 1 || err != nil || used(t, l, a) != 0 || used(t, l, b) != 1 {
		t.Errorf("released %d with the error %v", n, err)
	}
}

func TestLeastRights(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Password: "root", Config: []string{documentedACL(t, "rls")}})
	l := open(t, Options{Redis: at(t, "redis://rls:PASSWORD@"+server.Addr+"/3"), Prefix: "rls:", Timeout: minute})
	countsAndReleases(t, l)
	if refused := server.Do("acl", "log"); refused != "[]" || !l.main.whole.Load() {
		t.Errorf("refused: %s; known to be one node: %t", refused, l.main.whole.Load())
	}

	cluster := testenv.StartCluster(t, testenv.RedisOptions{Password: "root", Config: []string{documentedACL(t, "rls-cluster")}}, false)
	countsAndReleases(t, open(t, Options{Redis: at(t, strings.Replace(cluster.URL(), "//", "//rls-cluster:PASSWORD@", 1)), Prefix: "rls:", Timeout: minute}))

	sentinel := testenv.StartSentinel(t, testenv.RedisOptions{}, "root")
	args := []any{"acl", "setuser"}
	for _, word := range strings.Fields(documentedACL(t, "rls-sentinel"))[1:] {
		args = append(args, word)
	}
	sentinel.Sentinel.Do(args...)
	countsAndReleases(t, open(t, Options{Redis: at(t, sentinel.URL()+"?sentinel_username=rls-sentinel&sentinel_password=PASSWORD"), Timeout: minute}))
}

func TestPasswordFileIsReadAgain(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"user app on >first ~* +@all"}})
	redis := at(t, "redis://app@"+server.Addr)
	redis.PasswordFile = testenv.WriteFile(t, filepath.Join(t.TempDir(), "password"), "first\r\n")
	l, log := openLogged(t, Options{Redis: redis, Timeout: minute})
	server.Do("acl", "setuser", "app", "resetpass", ">second")
	server.Do("client", "kill", "user", "app")
	testenv.Await(t, "the outage", func() bool { return !counts(l, "a") && l.Err() != nil })
	testenv.WriteFile(t, redis.PasswordFile, "second\n")
	testenv.Await(t, "counting", func() bool { return counts(l, "a") })
	if log.Count("first")+log.Count("second") > 0 {
		t.Errorf("the log has a password:\n%s", log)
	}
}

func TestIdleTLSConnectionThatWasClosedFailsNoCall(t *testing.T) {
	t.Parallel()
	certs := testenv.NewCertificates(t)
	server := testenv.StartRedis(t, testenv.RedisOptions{TLS: certs})
	redis, config := at(t, "rediss://"+server.Addr), certs.ClientConfig(t)
	redis.TLSConfig = func() *tls.Config { return config }
	l := open(t, Options{Redis: redis, Timeout: minute})
	for range 3 {
		if !counts(l, "a") {
			t.Fatal("a call failed")
		}
		server.Do("client", "kill", "type", "normal")
	}
}

// underLoad calls until the test has run its fault, and then until the limit is reached. It returns how many were admitted.
func underLoad(t *testing.T, l *Limiter, checks []Check, fault func()) int64 {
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
	if callers.Wait(); !denied.Load() {
		t.Fatal("counting did not resume")
	}
	return admitted.Load()
}

func TestSentinelFailoverUnderTLSWithTwoPasswords(t *testing.T) {
	t.Parallel()
	certs := testenv.NewCertificates(t)
	s := testenv.StartSentinel(t, testenv.RedisOptions{TLS: certs, Password: "data"}, "watch")
	redis, config := at(t, "rediss+sentinel://:data@"+s.Sentinel.Addr+"/main?sentinel_password=watch"), certs.ClientConfig(t)
	redis.TLSConfig = func() *tls.Config { return config }
	l := open(t, Options{Redis: redis, Timeout: 5 * second})
	const limit, mayBeLost = 500, 12 // the writes that the replica had not got
	if n := underLoad(t, l, []Check{charge(l, "a", per(limit, hour))}, s.Master.Kill); n > limit+mayBeLost || n < limit-mayBeLost {
		t.Errorf("%d were admitted", n)
	}
}

func TestClusterUnderReshardingAndFailover(t *testing.T) {
	t.Parallel()
	c := testenv.StartCluster(t, testenv.RedisOptions{}, true)
	l := open(t, Options{Redis: at(t, c.URL()), Timeout: 5 * second})
	onNode := func(name string, node int, limit uint64) Check {
		for i := 0; ; i++ {
			if check := charge(l, fmt.Sprint(name, i), per(limit, hour)); l.main.store.nodeOf(t.Context(), check.Key) == c.Masters[node].Addr {
				return check
			}
		}
	}

	tight, loose := onNode("tight", 1, 400), onNode("loose", 2, 1000)
	admitted := underLoad(t, l, []Check{tight, loose}, func() {
		for i := range 6 {
			c.MoveKey(l.keys.name(tight.Key), c.Masters[1+i%2], c.Masters[2-i%2])
			time.Sleep(50 * ms)
		}
	})
	if admitted != 400 || used(t, l, loose) != 400 {
		t.Errorf("while slots moved, %d were admitted and %d charged", admitted, used(t, l, loose))
	}

	tight, doomed, bystander := onNode("second", 1, 400), onNode("doomed", 0, 1000), onNode("bystander", 2, 1)
	admitted = underLoad(t, l, []Check{tight, doomed}, func() {
		c.Masters[0].Kill()
		if _, err := decide(l, bystander); err != nil {
			t.Errorf("a call to a node that is up failed: %v", err)
		}
	})
	if admitted > 400 || admitted < 390 {
		t.Errorf("through a failover, %d were admitted", admitted)
	}
	testenv.Await(t, "all to be well", func() bool { return l.Err() == nil })
}

func TestDisputedSlotFailsOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	c := testenv.StartCluster(t, testenv.RedisOptions{}, false)
	l := open(t, Options{Redis: at(t, c.URL()), Timeout: minute})
	disputed := charge(l, "disputed", per(9, hour))
	slot := c.Masters[0].Do("cluster", "keyslot", l.keys.name(disputed.Key))
	for i, node := range c.Masters { // each says that the next has it
		node.Do("cluster", "setslot", slot, "node", c.Masters[(i+1)%3].Do("cluster", "myid"))
	}
	for i := range 20 {
		_, _ = decide(l, disputed) // fails, unless gossip has settled it
		if !counts(l, fmt.Sprint(i)) || l.Err() != nil {
			t.Fatalf("another slot's call failed: %v", l.Err())
		}
	}
}

func TestLateCallIsDroppedButItsSpentCostIsNot(t *testing.T) {
	t.Parallel()
	r := newRig(t, deployment{})
	calls, tokens := r.charge("calls", per(9, minute)), r.charge("tokens", per(100, minute))
	ctx, cancel := context.WithDeadline(t.Context(), time.Now().Add(-second))
	defer cancel()
	for _, checks := range [][]Check{{calls}, {calls, tokens.as(Spent, 40)}} {
		if err := r.Decide(ctx, &Call{Checks: checks}); !errors.Is(err, ErrLate) {
			t.Errorf("got the error %v", err)
		}
	}
	r.used(0, calls)
	r.used(40, tokens)
}

func TestWaitingCallsAreBounded(t *testing.T) {
	t.Parallel()
	server := single(t)
	l := open(t, Options{Redis: at(t, server.URL()), Timeout: minute})
	checks := make([]Check, 1000)
	for i := range checks {
		checks[i] = charge(l, fmt.Sprint(i), per(1000, hour))
	}
	server.Signal(syscall.SIGSTOP)
	var refused atomic.Int64
	var calls sync.WaitGroup
	for range 90 {
		calls.Go(func() {
			if _, err := decide(l, checks...); errors.Is(err, ErrOverloaded) {
				refused.Add(1)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	testenv.Await(t, "refusals", func() bool { return refused.Load() >= 90-maxBatches-maxQueuedWeight/1000 })
	server.Signal(syscall.SIGCONT)
	calls.Wait()
	if n := used(t, l, checks[0]); int64(n) != 90-refused.Load() {
		t.Errorf("%d were refused and %d charged", refused.Load(), n)
	}
}

type panickingStore struct{ store }

func (panickingStore) run(context.Context, []script) { panic("broken") }

func TestPanicEndsOnlyItsBatch(t *testing.T) {
	t.Parallel()
	b := &backend{store: panickingStore{}, keys: newKeyspace("", ""), ctx: t.Context(), timeout: minute}
	batch := batch{jobs: []*job{{steps: []step{{}}}}}
	if b.run(&batch); batch.scripts[0].err == nil {
		t.Error("no error")
	}
}
