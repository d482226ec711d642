package embedded

import (
	"encoding/binary"
	"sync/atomic"
	"testing"
	"time"

	"rls/internal/limiter/script"
)

func charge(t *testing.T, s *Store, from, to int, window time.Duration) (lastUsed uint64) {
	t.Helper()
	transaction := new(script.Transaction)
	for i := from; i < to; i++ {
		op := &script.Op{Params: script.Params{Limit: script.Limit{Count: 5, Window: window}, Need: 1, Cost: 1}}
		binary.BigEndian.PutUint64(op.Key[:], uint64(i))
		transaction.Ops = append(transaction.Ops, op)
	}
	s.Run(t.Context(), []*script.Transaction{transaction})
	if transaction.Err != nil {
		t.Fatal(transaction.Err)
	}
	return transaction.Ops[to-from-1].Used
}

func TestMemoryFollowsTheLiveCounters(t *testing.T) {
	const day = 24 * time.Hour
	var elapsed atomic.Int64
	s := New(func() time.Time { return time.Unix(1_800_000_000, elapsed.Load()) })
	defer s.Close()
	firstEngine := s.engine

	charge(t, s, 0, 1, 30*day)
	for from := 1; from < 24_000; from += 8000 {
		charge(t, s, from, from+8000, time.Minute)
	}
	elapsed.Store(int64(2 * day)) // on a virtual clock, keys live a day longer
	for part := range tableParts {
		s.sweep(part)
	}
	if used := charge(t, s, 0, 1, 30*day); used != 2 {
		t.Errorf("the counter that is still live has %d hits, want 2", used)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.table.size != 1 {
		t.Errorf("%d keys are left, want 1", s.table.size)
	}
	if s.engine == firstEngine {
		t.Error("the engine was not replaced")
	}
	if keys := s.engine.(*engine).server.Keys(); len(keys) != 0 {
		t.Errorf("the engine kept %d keys", len(keys))
	}
}
