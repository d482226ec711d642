package limiter

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

// silentStore passes its probes, and never answers a transaction.
type silentStore struct{}

func (silentStore) Run(ctx context.Context, transactions []*script.Transaction) {
	<-ctx.Done()
	store.Fail(transactions, ctx.Err())
}

func (silentStore) Shard(Key) string                    { return "" }
func (silentStore) Shards() []string                    { return []string{""} }
func (silentStore) Probe(context.Context, string) error { return nil }
func (silentStore) Mode() store.Mode                    { return store.Single }
func (silentStore) String() string                      { return "silent" }
func (silentStore) Close() error                        { return nil }

func TestDecideReturnsJustBeforeTheDeadline(t *testing.T) {
	const ms = time.Millisecond
	for deadline, want := range map[time.Duration]time.Duration{
		2 * ms: ms, 20 * ms: 15 * ms, 100 * ms: 90 * ms, 900 * ms: 850 * ms, time.Hour: store.DefaultTimeout,
	} {
		synctest.Test(t, func(t *testing.T) {
			l := New(Options{Store: silentStore{}})
			defer l.Close()
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			start := time.Now()
			err := l.Decide(ctx, &Call{Checks: []Check{{Limit: Limit{Count: 1, Window: time.Hour}, Cost: 1}}})
			if !errors.Is(err, ErrTimeout) {
				t.Errorf("with a deadline of %v, got the error %v", deadline, err)
			}
			if took := time.Since(start); took != want {
				t.Errorf("with a deadline of %v, the call took %v, want %v", deadline, took, want)
			}
		})
	}
}
