package main

import (
	"fmt"
	"slices"
	"time"

	"rls/internal/testenv"
)

func (b *bench) store(s *testenv.Session) {
	b.bytesPerClient(s)
	b.fullCounters(s)
}

func (b *bench) bytesPerClient(s *testenv.Session) {
	heading("Redis bytes for each client", names(b.contenders, "Clients", "Hits each")...)
	const daily = "{domain: bench, descriptors: [{key: remote_address, rate_limit: {unit: day, requests_per_unit: 100}}]}"
	for _, size := range []struct{ clients, hits int }{{100_000, 1}, {100_000, 5}, {5_000, 100}, {1_000_000, 1}} {
		calls := workload{size: size.clients, call: spread.call}.overGRPC()
		cells := []string{thousands(float64(size.clients)), fmt.Sprint(size.hits)}
		for _, c := range b.contenders {
			s.Scope(func(s *testenv.Session) {
				r := c.start(s, daily, b.redis)
				before := number(b.redis[0].Info("used_memory"))
				for range size.hits {
					send(s, r, calls)
				}
				resident := peakResidentMiB(s, r.PID())
				r.Kill()
				time.Sleep(time.Second) // for Redis to free the connections, and finish rehashing
				cells = append(cells, fmt.Sprintf("%.0f (service %.0f MiB)", (number(b.redis[0].Info("used_memory"))-before)/float64(size.clients), resident))
			})
		}
		row(cells...)
	}
}

// fullCounters times calls that are admitted on counters that have as many entries as they can
// have, and calls on counters that do not exist yet.
func (b *bench) fullCounters(s *testenv.Session) {
	heading("An empty counter and a full one, in rls", "Limit", "Counter", "Redis CPU µs", "Service CPU µs")
	const clients, timed = 5000, 8
	each := workload{size: clients, call: spread.call}.overGRPC()
	fresh := workload{size: timed * clients, call: func(i int) [][]string { return spread.call(clients + i) }}.overGRPC()
	again := each
	again.requests = slices.Repeat(each.requests, timed)

	for _, limit := range []struct{ count, fills, seconds int }{{128, 128 - timed, 3600}, {1_000_000, 50, 10}} {
		s.Scope(func(s *testenv.Session) {
			r := b.rls().start(s, fmt.Sprintf("{domain: bench, descriptors: [{key: remote_address, rate_limit: "+
				"{unit: second, unit_multiplier: %d, requests_per_unit: %d}}]}", limit.seconds, limit.count), b.redis)
			report := func(state string, l load) {
				script, service := redisMicroseconds(b.redis[0]), cpuMicroseconds(s, r.PID())
				send(s, r, l)
				n := float64(len(l.requests))
				row(thousands(float64(limit.count)), state, tenths((redisMicroseconds(b.redis[0])-script)/n), tenths((cpuMicroseconds(s, r.PID())-service)/n))
			}
			send(s, r, each)
			report("empty", fresh)
			cell := time.NewTicker(200 * time.Millisecond) // a 50th of the short window
			defer cell.Stop()
			for range limit.fills - 1 {
				if send(s, r, each); limit.count > 128 {
					<-cell.C
				}
			}
			report("full", again)
		})
	}
}

// redisMicroseconds is the server's CPU time, more finely than /proc has it, which moves in steps of 10 ms.
func redisMicroseconds(server *testenv.Redis) float64 {
	return 1e6 * (number(server.Info("used_cpu_sys")) + number(server.Info("used_cpu_user")))
}
