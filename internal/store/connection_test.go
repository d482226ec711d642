package store_test

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"rls/internal/limiter"
	"rls/internal/store"
	"rls/internal/testenv"
)

func TestDenialWritesNothingAndKeysExpireWithTheirWindow(t *testing.T) {
	t.Parallel()
	server := startRedis(t)
	l := setup{redis: at(t, server.URL()), prefix: "rls:"}.open(t)
	full := charge(l, "a", per(1, hour))
	roomy := charge(l, "b", per(9, hour))
	_, err := decide(l, full)
	testenv.Must(t, err)

	// A transaction that watches the keys fails if they are written.
	watcher := server.Client.Conn()
	defer watcher.Close()
	testenv.Must(t, watcher.Do(t.Context(), "watch", full.Key.Name("rls:"), roomy.Key.Name("rls:")).Err())
	call, err := decide(l, roomy, full)
	testenv.Must(t, err)
	if !call.Denied || call.RetryAfter > hour || call.RetryAfter < 50*minute {
		t.Errorf("got %+v, want a denial for about an hour", call.Verdict)
	}
	testenv.Must(t, watcher.Do(t.Context(), "multi").Err())
	if err := watcher.Do(t.Context(), "exec").Err(); err != nil {
		t.Errorf("the denial wrote: %v", err)
	}
	if ttl := server.Client.PTTL(t.Context(), full.Key.Name("rls:")).Val(); ttl > hour || ttl < 50*minute {
		t.Errorf("the TTL is %v", ttl)
	}
}

func TestFlushedScriptGoesUnseen(t *testing.T) {
	onLayouts(t, redisLayouts, func(t *testing.T, l layout) {
		r := newRig(t, l)
		a := r.charge("a", per(9, minute))
		for range 3 {
			for _, server := range r.servers {
				server.Do("script", "flush")
			}
			r.admit(1, a, r.charge("b", per(9, minute)))
		}
		r.wantUsed(3, a)
	})
}

func TestEvictionIsWarnedOf(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"maxmemory 4mb", "maxmemory-policy volatile-lru"}})
	log := new(testenv.Inbox)
	setup{redis: at(t, server.URL()), log: log}.open(t)
	fillers := 0
	testenv.Await(t, "the warning", func() bool {
		fillers++
		server.Do("set", fmt.Sprint("filler", fillers), strings.Repeat("x", 100_000), "ex", 1000)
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

func wantCountingAndRelease(t *testing.T, l *limiter.Limiter, mode store.Mode) {
	t.Helper()
	released := charge(l, "a", per(1, hour)).releasedOn("x")
	kept := charge(l, "b", per(1, hour))
	call, err := decide(l, released, kept)
	testenv.Must(t, err)
	testenv.Must(t, l.Release(t.Context(), call.Token, always))
	if got := used(t, l, released); got != 0 {
		t.Errorf("the released counter has %d hits", got)
	}
	if got := used(t, l, kept); got != 1 {
		t.Errorf("the other counter has %d hits", got)
	}
	if got := l.Stats().Mode; got != mode {
		t.Errorf("the mode is %s, want %s", got, mode)
	}
}

func TestLeastRights(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Password: "root", Config: []string{documentedACL(t, "rls")}})
	wantCountingAndRelease(t, setup{redis: at(t, "redis://rls:PASSWORD@"+server.Addr+"/3"), prefix: "rls:"}.open(t), store.Single)
	if refused := server.Do("acl", "log"); refused != "[]" {
		t.Errorf("Redis refused %s", refused)
	}

	cluster := testenv.StartCluster(t, testenv.RedisOptions{Password: "root", Config: []string{documentedACL(t, "rls-cluster")}}, false)
	url := strings.Replace(cluster.URL(), "//", "//rls-cluster:PASSWORD@", 1)
	wantCountingAndRelease(t, setup{redis: at(t, url), prefix: "rls:"}.open(t), store.Cluster)

	sentinel := testenv.StartSentinel(t, testenv.RedisOptions{}, "root")
	args := []any{"acl", "setuser"}
	for _, word := range strings.Fields(documentedACL(t, "rls-sentinel"))[1:] {
		args = append(args, word)
	}
	sentinel.Sentinel.Do(args...)
	url = sentinel.URL() + "?sentinel_username=rls-sentinel&sentinel_password=PASSWORD"
	wantCountingAndRelease(t, setup{redis: at(t, url)}.open(t), store.Single)
}

func TestServerThatHidesItsInfoIsTakenForAProxy(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"user app on >secret ~* +@all -info"}})
	log := new(testenv.Inbox)
	wantCountingAndRelease(t, setup{redis: at(t, "redis://app:secret@"+server.Addr), log: log}.open(t), store.PerKey)
	if log.Count("mode=per_key") != 1 {
		t.Errorf("the log does not name the mode once:\n%s", log)
	}
}

func TestStoreThatNeverWorkedSaysWhy(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Password: "right", Config: []string{
		"user no-scripts on >secret ~* +@all -@scripting", "user no-writes on >secret ~* +@all -psetex",
	}})
	for url, want := range map[string]string{
		"redis://:wrong@" + server.Addr:              "WRONGPASS",
		"redis://" + server.Addr:                     "NOAUTH",
		"redis://no-scripts:secret@" + server.Addr:   "NOPERM",
		"redis://no-writes:secret@" + server.Addr:    "run",
		"redis+cluster://:right@" + server.Addr:      "cluster support disabled",
		"redis://" + startCluster(t).Masters[0].Addr: "write redis+cluster://",
	} {
		log := new(testenv.Inbox)
		l := setup{redis: at(t, url), log: log}.open(t)
		if l.HasWorked() {
			t.Errorf("%s is said to have worked", url)
		}
		if err := l.Err(); err == nil || !strings.Contains(err.Error(), want) || log.Count(want) == 0 {
			t.Errorf("%s: want %q in the error and the log, got %v and:\n%s", url, want, err, log)
		}
	}
}

func TestPassingErrorKeepsTheMode(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"user app on >secret ~* +@all"}})
	relay := testenv.StartRelay(t, server.Addr)
	s := setup{redis: at(t, "redis://app:secret@"+relay.Addr)}
	redis := s.openStore(s.redis)
	defer redis.Close()

	// A failed script has the next probe detect the topology again, as the periodic check does.
	detectAgain := func(want store.Mode) {
		t.Helper()
		server.Do("config", "set", "maxmemory", "1")
		if redis.Probe(t.Context(), "") == nil {
			t.Fatal("a full Redis passed its probe")
		}
		server.Do("config", "set", "maxmemory", "0")
		testenv.Must(t, redis.Probe(t.Context(), ""))
		if mode := redis.Mode(); mode != want {
			t.Fatalf("the mode is %s, want %s", mode, want)
		}
	}
	detectAgain(store.Single)

	relay.FailInfo.Store(2)
	detectAgain(store.Single)
	if left := relay.FailInfo.Load(); left != 0 {
		t.Fatal("the topology was not detected again")
	}
	server.Do("acl", "setuser", "app", "-info")
	detectAgain(store.Single)
	server.Do("acl", "setuser", "app", "+info")

	// An error that lasts is how a proxy answers.
	relay.FailInfo.Store(1000)
	detectAgain(store.PerKey)
	relay.FailInfo.Store(0)
	detectAgain(store.Single)
}

func TestPasswordFileIsReadAgain(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, testenv.RedisOptions{Config: []string{"user app on >first ~* +@all"}})
	config := at(t, "redis://app@"+server.Addr)
	config.PasswordFile = testenv.WriteFile(t, filepath.Join(t.TempDir(), "password"), "\uFEFFfirst\r\n")
	log := new(testenv.Inbox)
	l := setup{redis: config, log: log}.open(t)
	server.Do("acl", "setuser", "app", "resetpass", ">second")
	server.Do("client", "kill", "user", "app")
	testenv.Await(t, "the outage", func() bool { return !counts(l, "a") && l.Err() != nil })
	testenv.WriteFile(t, config.PasswordFile, "second\n")
	testenv.Await(t, "counting", func() bool { return counts(l, "a") })
	if log.Count("first")+log.Count("second") > 0 {
		t.Errorf("the log has a password:\n%s", log)
	}
}

func TestIdleTLSConnectionThatWasClosedFailsNoCall(t *testing.T) {
	t.Parallel()
	certs := testenv.NewCertificates(t)
	server := testenv.StartRedis(t, testenv.RedisOptions{TLS: certs})
	tlsConfig := certs.ClientConfig(t)
	config := at(t, "rediss://"+server.Addr)
	config.TLSConfig = func() *tls.Config { return tlsConfig }
	l := setup{redis: config}.open(t)
	for range 3 {
		if !counts(l, "a") {
			t.Fatal("a call failed")
		}
		server.Do("client", "kill", "type", "normal")
	}
}
