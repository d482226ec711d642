package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"rls/internal/testenv"
)

// contender is a service that reads the variables of envoyproxy/ratelimit.
type contender struct {
	name, path string
	args, env  []string
}

func (c contender) with(name string, env ...string) contender {
	c.name, c.env = name, slices.Concat(c.env, env)
	return c
}

// running is a contender with its limit file and its store.
type running struct {
	*testenv.Service
	file  string
	redis []*testenv.Redis
}

// start empties the store first.
func (c contender) start(s *testenv.Session, limits string, redis []*testenv.Redis, env ...string) running {
	for _, server := range redis {
		server.Do("flushall", "sync")
	}
	file, variables := testenv.FileVariables(s, limits, redis[0].Addr)
	return running{testenv.StartByVariables(s, testenv.Command{Path: c.path, Args: c.args, Env: slices.Concat(variables, env, c.env)}), file, redis}
}

// figures are the outcome of one measurement. Times are in microseconds.
type figures struct {
	rate, p50, p99, worst float64
	cpu, redisCPU         float64 // for each decision
	redisReads            float64 // keys that Redis was asked for, for each decision
	residentMiB           float64 // at its peak
	denied, failed        float64 // shares of the calls
	timely                float64 // answers a second that came within the load's timeout
}

func (f *figures) all() []*float64 {
	return []*float64{&f.rate, &f.p50, &f.p99, &f.worst, &f.cpu, &f.redisCPU, &f.redisReads, &f.residentMiB, &f.denied, &f.failed, &f.timely}
}

func (b *bench) measure(s *testenv.Session, r running, l load) figures {
	if l.addr == "" && l.http {
		l.addr = r.HTTP
	} else if l.addr == "" {
		l.addr = r.GRPC
	}
	var f figures
	sign := -1.0
	t, err := l.run(b.WarmUp, b.Length, func() {
		f.cpu += sign * cpuMicroseconds(s, r.PID())
		for _, server := range r.redis {
			f.redisCPU += sign * cpuMicroseconds(s, server.PID())
			f.redisReads += sign * (number(server.Info("keyspace_hits")) + number(server.Info("keyspace_misses")) + calls(server, "incrby"))
		}
		sign = 1
	})
	testenv.Must(s, err)
	n := len(t.latencies)
	if n == 0 {
		s.Fatalf("%s answered none of %d calls:\n%s", r.Path, t.failed, r.Log())
	}

	microseconds := func(i int) float64 { return float64(t.latencies[i]) / 1e3 }
	inTime, _ := slices.BinarySearch(t.latencies, l.timeout)
	decisions := float64(n)
	f.rate, f.timely = decisions/b.Length.Seconds(), float64(inTime)/b.Length.Seconds()
	f.p50, f.p99, f.worst = microseconds(n/2), microseconds(n*99/100), microseconds(n-1)
	f.cpu, f.redisCPU, f.redisReads = f.cpu/decisions, f.redisCPU/decisions, f.redisReads/decisions
	f.denied, f.failed = float64(t.denied)/decisions, float64(t.failed)/float64(n+t.failed)
	f.residentMiB = peakResidentMiB(s, r.PID())
	return f
}

// compare measures each contender on a fresh process, in turns, and returns the medians of the rounds.
func (b *bench) compare(s *testenv.Session, contenders []contender, once func(*testenv.Session, contender) figures) []figures {
	return b.inTurns(s, len(contenders), func(s *testenv.Session, i int) figures { return once(s, contenders[i]) })
}

// inTurns is compare for any cases, which it numbers from 0.
func (b *bench) inTurns(s *testenv.Session, cases int, once func(s *testenv.Session, i int) figures) []figures {
	rounds := make([][]figures, cases)
	for range b.Rounds {
		for i := range cases {
			s.Scope(func(s *testenv.Session) { rounds[i] = append(rounds[i], once(s, i)) })
		}
	}
	medians := make([]figures, cases)
	for i := range cases {
		for field, median := range medians[i].all() {
			var values []float64
			for _, round := range rounds[i] {
				values = append(values, *round.all()[field])
			}
			slices.Sort(values)
			*median = values[len(values)/2]
		}
	}
	return medians
}

// compareOn is compare for one load on the usual limits.
func (b *bench) compareOn(s *testenv.Session, contenders []contender, l load, redis []*testenv.Redis, env ...string) []figures {
	return b.compare(s, contenders, func(s *testenv.Session, c contender) figures {
		return b.measure(s, c.start(s, limits, redis, env...), l)
	})
}

// send makes each of a load's calls once.
func send(s *testenv.Session, r running, l load) {
	l.addr, l.inOrder = r.GRPC, true
	t, err := l.run(0, 5*time.Minute, nil)
	testenv.Must(s, err)
	if len(t.latencies) != len(l.requests) {
		s.Fatalf("%s answered %d of %d calls", r.Path, len(t.latencies), len(l.requests))
	}
}

func number(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64) // a field that Redis has not set yet is 0
	return n
}

func calls(server *testenv.Redis, command string) float64 {
	text, _, _ := strings.Cut(strings.TrimPrefix(server.Info("cmdstat_"+command), "calls="), ",")
	return number(text)
}

func cpuMicroseconds(s *testenv.Session, pid int) float64 {
	const microsecondsPerTick = 10_000
	stat := testenv.ReadFile(s, fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	return (number(fields[11]) + number(fields[12])) * microsecondsPerTick
}

func peakResidentMiB(s *testenv.Session, pid int) float64 {
	_, rest, _ := strings.Cut(testenv.ReadFile(s, fmt.Sprintf("/proc/%d/status", pid)), "VmHWM:")
	return number(strings.Fields(rest)[0]) / 1024
}
