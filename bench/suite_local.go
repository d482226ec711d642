package main

import (
	"fmt"
	"strings"
	"time"

	"rls/internal/testenv"
)

const localPolicy = "RLS_ON_STORE_ERROR=local"

func (b *bench) local(s *testenv.Session) {
	b.localThroughput(s)
	b.localFlood(s)
}

// startInOutage starts rls with on_store_error: local on a Redis of its own, and then kills that Redis.
func (b *bench) startInOutage(s *testenv.Session, limits string) running {
	redis := testenv.StartRedis(s, testenv.RedisOptions{})
	r := b.rls().start(s, limits, []*testenv.Redis{redis}, localPolicy)
	redis.Kill()
	r.redis = nil
	return r
}

func (b *bench) localThroughput(s *testenv.Session) {
	heading("`on_store_error: local`, in decisions a second", "Workload", "Usual", "`local`, Redis up", "`local`, Redis down", "Share of usual", "µs of CPU each", "Peak MiB")
	for _, w := range b.selected(spread, edge, hot, flood) {
		calls := w.overGRPC()
		starts := []func(*testenv.Session) running{
			func(s *testenv.Session) running { return b.rls().start(s, limits, b.redis) },
			func(s *testenv.Session) running { return b.rls().start(s, limits, b.redis, localPolicy) },
			func(s *testenv.Session) running { return b.startInOutage(s, limits) },
		}
		results := b.inTurns(s, len(starts), func(s *testenv.Session, i int) figures { return b.measure(s, starts[i](s), calls) })
		usual, up, down := results[0], results[1], results[2]
		requireNoFailures(s, b.rls(), w, down)
		row(w.name, thousands(usual.rate), thousands(up.rate), thousands(down.rate), percent(down.rate/usual.rate), tenths(down.cpu), thousands(down.residentMiB))
	}
}

// localFlood sends more new clients than the local store holds.
func (b *bench) localFlood(s *testenv.Session) {
	heading("New clients during an outage, with `on_store_error: local`", "Clients", "Decided", "Answered with an error", "Peak MiB")
	hourly := strings.ReplaceAll(limits, "unit: minute", "unit: hour")
	for _, clients := range []int{200_000, 1_000_000} {
		s.Scope(func(s *testenv.Session) {
			r := b.startInOutage(s, hourly)
			calls := workload{"new clients", clients, spread.call}.overGRPC()
			calls.addr = r.GRPC
			calls.inOrder = true
			t, err := calls.run(0, 5*time.Minute, nil)
			testenv.Must(s, err)
			row(thousands(float64(clients)), thousands(float64(len(t.latencies))), thousands(float64(t.failed)), fmt.Sprintf("%.0f", peakResidentMiB(s, r.PID())))
		})
	}
}
