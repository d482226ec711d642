package store_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"rls/internal/limiter/script"
	"rls/internal/testenv"
)

// BenchmarkScript reports the time that Redis spends in the script for each call, by its own account.
func BenchmarkScript(b *testing.B) {
	for _, c := range []struct {
		name                    string
		calls, checks, counters int
		limit                   uint64
	}{
		{name: "alone", calls: 1, checks: 1, counters: 10_000, limit: 100},
		{name: "alone-three-limits", calls: 1, checks: 3, counters: 10_000, limit: 100},
		{name: "spread", calls: 64, checks: 1, counters: 100_000, limit: 100},
		{name: "spread-three-limits", calls: 64, checks: 3, counters: 100_000, limit: 100},
		{name: "hot", calls: 64, checks: 1, counters: 1, limit: 1e9},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := startRedis(b)
			s := setup{redis: at(b, server.URL())}
			redis := s.openStore(s.redis)
			defer redis.Close()
			testenv.Must(b, redis.Probe(b.Context(), ""))
			random := rand.New(rand.NewPCG(1, 1))
			server.Do("config", "resetstat")
			for b.Loop() {
				batch := make([]*script.Transaction, c.calls)
				for i := range batch {
					batch[i] = new(script.Transaction)
					for j := range c.checks {
						op := &script.Op{Params: script.Params{Limit: per(c.limit+uint64(j), minute), Need: 1, Cost: 1}}
						copy(op.Key[:], fmt.Sprint(j, random.IntN(c.counters)))
						batch[i].Ops = append(batch[i].Ops, op)
					}
				}
				redis.Run(b.Context(), batch)
				testenv.Must(b, batch[0].Err)
			}
			_, perRun, _ := strings.Cut(server.Info("cmdstat_evalsha"), "usec_per_call=")
			perRun, _, _ = strings.Cut(perRun, ",")
			microseconds, err := strconv.ParseFloat(perRun, 64)
			testenv.Must(b, err)
			b.ReportMetric(microseconds/float64(c.calls), "redis-µs/call")
		})
	}
}
