package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"rls/internal/testenv"
)

func (b *bench) faults(s *testenv.Session) {
	b.overload(s)
	b.recovery(s)
	b.refusals(s)
}

// overload offers three times the calls that rls can answer, each with a deadline.
func (b *bench) overload(s *testenv.Session) {
	heading("Overload of rls, at three times its peak", "What is short", "Deadline", "Most calls open", "Peak/s", "Timely answers/s", "Share of peak", "Cores in use: rls, Redis", "Peak MiB")
	slow := testenv.StartRelay(s, b.redis[0].Addr)
	slow.Delay.Store(int64(100 * time.Millisecond))
	for _, c := range []struct {
		short    string
		workload workload
		deadline time.Duration
		open     int
		env      []string
	}{
		{"CPU", spread, 20 * time.Millisecond, 256, nil},
		{"CPU", spread, 20 * time.Millisecond, 1024, nil},
		{"CPU", spread, 500 * time.Millisecond, 4096, nil},
		{"CPU, 10 limits a call", manyDescriptors(10), 500 * time.Millisecond, 4096, nil},
		{"Redis, 100 ms away", edge, 500 * time.Millisecond, 4096, []string{"REDIS_URL=" + slow.Addr}},
	} {
		calls := c.workload.overGRPC()
		if c.env != nil {
			calls.inFlight = 512 // to fill the batches in flight
		}
		peak := b.compareOn(s, b.contenders[:1], calls, b.redis, c.env...)[0].rate
		calls.rate, calls.inFlight, calls.timeout = int(3*peak), c.open/calls.conns, c.deadline
		f := b.compareOn(s, b.contenders[:1], calls, b.redis, c.env...)[0]
		row(c.short, c.deadline.String(), fmt.Sprint(c.open), thousands(peak), thousands(f.timely), percent(f.timely/peak),
			fmt.Sprintf("%.2f, %.2f", f.cpu*f.rate/1e6, f.redisCPU*f.rate/1e6), thousands(f.residentMiB))
	}
}

func (b *bench) recovery(s *testenv.Session) {
	heading("Outages of Redis, seen by rls", "Fault", "A call during it, ms", "Counting resumes in, s", "Counted from")
	run := func(name, after string, setUp func(*testenv.Session) (url string, fail, repair func())) {
		s.Scope(func(s *testenv.Session) {
			url, fail, repair := setUp(s)
			r := b.rls().start(s, limits, b.redis, "RLS_REDIS="+url)
			counts := func() bool { // on every node
				for range 20 {
					if ask(s, r.Service, "item") != http.StatusOK {
						return false
					}
				}
				return true
			}
			testenv.Await(s, "counting", counts)
			fail()
			testenv.Await(s, "the outage", func() bool { return !counts() })
			during := median(func() { counts() })
			repair()
			start := time.Now()
			testenv.Await(s, "counting", counts)
			row(name, during, fmt.Sprintf("%.2f", time.Since(start).Seconds()), after)
		})
	}
	promoted := func(s *testenv.Session, replica *testenv.Redis) func() {
		return func() { testenv.Await(s, "the failover", func() bool { return replica.Info("role") == "master" }) }
	}
	run("stopped for 5 s", "its return", func(s *testenv.Session) (string, func(), func()) {
		redis := testenv.StartRedis(s, testenv.RedisOptions{})
		return redis.URL(), redis.Kill, func() { time.Sleep(5 * time.Second); redis.Restart() }
	})
	run("frozen for 5 s", "its return", func(s *testenv.Session) (string, func(), func()) {
		redis := testenv.StartRedis(s, testenv.RedisOptions{})
		return redis.URL(), func() { redis.Signal(syscall.SIGSTOP) }, func() { time.Sleep(5 * time.Second); redis.Signal(syscall.SIGCONT) }
	})
	run("Sentinel's master killed", "the replica's promotion", func(s *testenv.Session) (string, func(), func()) {
		sentinel := testenv.StartSentinel(s, testenv.RedisOptions{}, "")
		return sentinel.URL(), sentinel.Master.Kill, promoted(s, sentinel.Replica)
	})
	run("a Cluster master killed", "the replica's promotion", func(s *testenv.Session) (string, func(), func()) {
		cluster := testenv.StartCluster(s, testenv.RedisOptions{}, true)
		return cluster.URL(), cluster.Masters[0].Kill, promoted(s, cluster.Replica)
	})
	run("a Cluster master frozen", "the replica's promotion", func(s *testenv.Session) (string, func(), func()) {
		cluster := testenv.StartCluster(s, testenv.RedisOptions{}, true)
		return cluster.URL(), func() { cluster.Masters[0].Signal(syscall.SIGSTOP) }, promoted(s, cluster.Replica)
	})
}

// refusals gives `rls check` files past its limits, with its memory capped.
func (b *bench) refusals(s *testenv.Session) {
	heading("Files past the limits, under `ulimit -d`", "File", "Cap MiB", "ms", "What `rls check` says")
	aliases := []byte("domain: d\nx-0: &a0 []\n")
	for i := 1; i <= 30; i++ {
		aliases = fmt.Appendf(aliases, "x-%d: &a%[1]d [{key: l, descriptors: *a%d}, {key: r, descriptors: *a%[2]d}]\n", i, i-1)
	}
	for _, c := range []struct {
		name, text string
		capMiB     int
	}{
		{"100 MiB", strings.Repeat("#", 100<<20), 256},
		{"16 million list items", "x-a: [" + strings.Repeat("1,", 16_000_000) + "]", 256},
		{"2^30 nodes by aliases", string(aliases) + "descriptors: *a30", 512},
		{"5,000 levels", "domain: d\ndescriptors: " + strings.Repeat("[{key: k, descriptors: ", 4999) + "[]" + strings.Repeat("}]", 4999), 256},
		{"200,001 rules written out", manyRules(200_000, 1), 1024},
	} {
		path, said := testenv.WriteFile(s, filepath.Join(s.TempDir(), "limits.yaml"), c.text), ""
		took := median(func() {
			p := testenv.Start(s, testenv.Command{Path: "sh", Args: []string{"-c", fmt.Sprintf(`ulimit -d %d && exec "$0" check "$1"`, c.capMiB<<10), b.RLS, path}})
			p.Wait()
			said, _, _ = strings.Cut(p.Log(), "\n")
		})
		_, said, _ = strings.Cut(said, ": ")
		said, _, _ = strings.Cut(said, ";")
		row(c.name, fmt.Sprint(c.capMiB), took, said)
	}
}
