package store_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"rls/internal/limiter"
	"rls/internal/testenv"
)

// BenchmarkLocal decides calls of one limit while Redis is down.
func BenchmarkLocal(b *testing.B) {
	l := setup{redis: at(b, "redis://"+testenv.FreeAddr(b))}.open(b)
	l.SetLocal(true)
	checks := make([]check, 100_000)
	for i := range checks {
		checks[i] = charge(l, fmt.Sprint(i), per(100, minute)).local()
	}
	b.SetParallelism(64)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		call := &limiter.Call{Checks: make([]limiter.Check, 1), LocalOnError: true}
		for pb.Next() {
			call.Checks[0] = limiter.Check(checks[rand.IntN(len(checks))])
			if err := l.Decide(b.Context(), call); err != nil {
				b.Error(err)
			}
		}
	})
}
