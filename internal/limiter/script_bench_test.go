package limiter

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"rls/internal/testenv"
)

// BenchmarkScript reports the time that Redis spends in the script for each call, by its own account.
func BenchmarkScript(b *testing.B) {
	for _, c := range []struct {
		name                    string
		batch, checks, counters int
		limit                   uint64
	}{
		{"alone", 1, 1, 10_000, 100},
		{"alone-three-limits", 1, 3, 10_000, 100},
		{"spread", 64, 1, 100_000, 100},
		{"spread-three-limits", 64, 3, 100_000, 100},
		{"hot", 64, 1, 1, 1e9},
	} {
		b.Run(c.name, func(b *testing.B) {
			server := testenv.StartRedis(b, testenv.RedisOptions{})
			l := New(Options{Redis: &Redis{Addrs: []string{server.Addr}}})
			defer l.Close()
			limit, random, calls := Limit{Count: c.limit, Window: time.Minute}, rand.New(rand.NewPCG(1, 1)), make([]Call, c.batch)
			server.Do("config", "resetstat")
			for b.Loop() {
				var batch batch
				for i := range calls {
					call := &calls[i]
					call.Checks = call.Checks[:0]
					for j := range c.checks {
						limit.Count = c.limit + uint64(j)
						call.Checks = append(call.Checks, Check{Key: l.Key(fmt.Append(nil, j, random.IntN(c.counters)), limit), Limit: limit, Cost: 1})
					}
					call.plan()
					batch.jobs = append(batch.jobs, &call.job)
				}
				l.main.run(&batch)
				testenv.Must(b, batch.scripts[0].err)
			}
			_, perRun, _ := strings.Cut(server.Info("cmdstat_evalsha"), "usec_per_call=")
			perRun, _, _ = strings.Cut(perRun, ",")
			microseconds, err := strconv.ParseFloat(perRun, 64)
			testenv.Must(b, err)
			b.ReportMetric(microseconds/float64(c.batch), "redis-µs/call")
		})
	}
}
