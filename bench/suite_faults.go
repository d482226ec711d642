package main

import (
	"fmt"
	"net/http"
	"syscall"
	"time"

	"rls/internal/stack"
)

func (b *bench) faults(s *stack.Session) {
	b.overload(s)
	b.recovery(s)
}

// overload offers three times the calls that rls can answer, each with a deadline.
func (b *bench) overload(s *stack.Session) {
	heading("Overload of rls, at three times its peak", "What is short", "Deadline", "Most calls open", "Peak/s", "Timely answers/s", "Share of peak", "Peak MiB")
	slow := stack.StartRelay(s, b.redis[0].Addr)
	slow.Delay.Store(int64(100 * time.Millisecond))
	for _, c := range []struct {
		short    string
		workload workload
		deadline time.Duration
		open     int
		env      []string
	}{
		{"CPU", spread, 20 * time.Millisecond, 1024, nil},
		{"CPU", spread, 500 * time.Millisecond, 4096, nil},
		{"Redis: 10 limits a call", manyDescriptors(10), 20 * time.Millisecond, 1024, nil},
		{"Redis: 10 limits a call", manyDescriptors(10), 500 * time.Millisecond, 4096, nil},
		{"Redis: 100 ms away", edge, 500 * time.Millisecond, 4096, []string{"REDIS_URL=" + slow.Addr}},
	} {
		calls := c.workload.overGRPC()
		if c.env != nil {
			calls.inFlight = 512 // to fill the batches in flight
		}
		peak := b.compareOn(s, b.contenders[:1], calls, b.redis, c.env...)[0].rate
		calls.rate, calls.inFlight, calls.timeout = int(3*peak), c.open/calls.conns, c.deadline
		f := b.compareOn(s, b.contenders[:1], calls, b.redis, c.env...)[0]
		row(c.short, c.deadline.String(), thousands(float64(c.open)), thousands(peak), thousands(f.timely), percent(f.timely/peak), thousands(f.residentMiB))
	}
}

func (b *bench) recovery(s *stack.Session) {
	heading("Outages of Redis, seen by rls", "Fault", "A call during it, ms", "Counting resumes, s after", "")
	run := func(name, after string, setUp func(*stack.Session) (url string, fail, mend func())) {
		s.Scope(func(s *stack.Session) {
			url, fail, mend := setUp(s)
			r := b.rls().start(s, limits, b.redis, "RLS_REDIS="+url)
			counts := func() bool { // on every node
				for range 20 {
					if ask(s, r.Service, "item") != http.StatusOK {
						return false
					}
				}
				return true
			}
			stack.Await(s, "counting", counts)
			fail()
			stack.Await(s, "the outage", func() bool { return !counts() })
			during := median(func() { counts() })
			mend()
			start := time.Now()
			stack.Await(s, "counting", counts)
			row(name, during, fmt.Sprintf("%.2f", time.Since(start).Seconds()), after)
		})
	}
	promoted := func(s *stack.Session, replica *stack.Redis) func() {
		return func() { stack.Await(s, "the failover", func() bool { return replica.Info("role") == "master" }) }
	}
	run("stopped for 5 s", "its return", func(s *stack.Session) (string, func(), func()) {
		redis := stack.StartRedis(s, stack.RedisOptions{})
		return redis.URL(), redis.Kill, func() { time.Sleep(5 * time.Second); redis.Restart() }
	})
	run("frozen for 5 s", "its return", func(s *stack.Session) (string, func(), func()) {
		redis := stack.StartRedis(s, stack.RedisOptions{})
		return redis.URL(), func() { redis.Signal(syscall.SIGSTOP) }, func() { time.Sleep(5 * time.Second); redis.Signal(syscall.SIGCONT) }
	})
	run("Sentinel's master killed", "the replica's promotion", func(s *stack.Session) (string, func(), func()) {
		sentinel := stack.StartSentinel(s, stack.RedisOptions{}, "")
		return sentinel.URL(), sentinel.Master.Kill, promoted(s, sentinel.Replica)
	})
	run("a Cluster master killed", "the replica's promotion", func(s *stack.Session) (string, func(), func()) {
		cluster := stack.StartCluster(s, stack.RedisOptions{}, true)
		return cluster.URL(), cluster.Masters[0].Kill, promoted(s, cluster.Replica)
	})
	run("a Cluster master frozen", "the replica's promotion", func(s *stack.Session) (string, func(), func()) {
		cluster := stack.StartCluster(s, stack.RedisOptions{}, true)
		return cluster.URL(), func() { cluster.Masters[0].Signal(syscall.SIGSTOP) }, promoted(s, cluster.Replica)
	})
}
