// Package embedded counts inside this process. It runs the same script as Redis does, on miniredis. The
// store that on_store_error: local counts in uses only the Lua of miniredis.
package embedded

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

const (
	maxKeys = 2_000_000
	// sweepInterval is the time between the sweeps of two parts of the table.
	sweepInterval = 40 * time.Millisecond
)

var (
	errFull   = store.NotRun(errors.New("the embedded store is full; use Redis"))
	errNoRoom = store.NotRun(errors.New("the local store has no room for another counter"))
	errClosed = store.NotRun(errors.New("the embedded store is closed"))
)

// Store implements [store.Store].
//
// miniredis expires keys only by scanning them all under its one lock. So the keys live in a table
// of our own, and miniredis holds only those of the script that it is running.
type Store struct {
	now    func() time.Time
	closed chan struct{}
	// maxCounters, if not 0, is the size at which the store takes no new counters.
	maxCounters int

	mu      sync.Mutex
	table   *table
	encoder script.Encoder
	engine  runner // nil after Close
}

// runner runs the script on the keys of a table.
type runner interface {
	run(request script.Request, keys *table, now func() time.Time) ([]any, error)
	// isWornOut reports whether the runner must be replaced, to free its memory.
	isWornOut() bool
	close()
}

// New returns an empty store. If clock is not nil, the store runs on that virtual clock.
func New(clock func() time.Time) *Store { return newStore(clock, newEngine(), 0) }

// NewLocal returns an empty store for the calls that Redis cannot decide. Once it has about maxCounters
// it takes no new ones, and still counts on those that it has.
func NewLocal(clock func() time.Time, maxCounters int) *Store {
	return newStore(clock, newInterpreter(), maxCounters)
}

func newStore(clock func() time.Time, engine runner, maxCounters int) *Store {
	s := &Store{
		now: clock, closed: make(chan struct{}), maxCounters: maxCounters,
		table: newTable(), encoder: script.Encoder{Clock: clock}, engine: engine,
	}
	if clock == nil {
		s.now = time.Now
	}
	go s.sweepUntilClosed()
	return s
}

// Run implements [store.Store]. It ignores the context: a script that was given up on would still
// run, and its keys would be lost.
func (s *Store) Run(_ context.Context, transactions []*script.Transaction) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.maxCounters > 0 && s.table.size >= s.maxCounters {
		transactions = s.refuseNewCounters(transactions)
	}
	if len(transactions) == 0 {
		return
	}
	if err := s.run(transactions); err != nil {
		store.Fail(transactions, err)
	}
}

// refuseNewCounters fails the transactions that could add a counter, and returns the others.
func (s *Store) refuseNewCounters(transactions []*script.Transaction) (others []*script.Transaction) {
	for _, transaction := range transactions {
		if slices.ContainsFunc(transaction.Ops, s.addsCounter) {
			transaction.Err = errNoRoom
		} else {
			others = append(others, transaction)
		}
	}
	return others
}

func (s *Store) addsCounter(op *script.Op) bool {
	_, found := s.table.get(op.Key.Name(s.encoder.Prefix))
	return !found && op.Cost > 0 && (op.Action == script.Charge || op.Action == script.Record)
}

func (s *Store) run(transactions []*script.Transaction) error {
	if err := s.refusal(); err != nil {
		return err
	}
	if s.engine.isWornOut() {
		s.engine.close()
		s.engine = newEngine()
	}
	reply, err := s.engine.run(s.encoder.Encode(transactions), s.table, s.now)
	if err != nil {
		return err
	}
	return script.Decode(reply, transactions)
}

func (s *Store) refusal() error {
	switch {
	case s.engine == nil:
		return errClosed
	case s.table.size >= maxKeys:
		return errFull
	}
	return nil
}

func (s *Store) sweepUntilClosed() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for part := 0; ; part = (part + 1) % tableParts {
		select {
		case <-s.closed:
			return
		case <-ticker.C:
			s.sweep(part)
		}
	}
}

func (s *Store) sweep(part int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.sweep(part, s.now())
}

// Probe implements [store.Store].
func (s *Store) Probe(context.Context, string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal()
}

// Close ends the store. Its counts are gone.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.engine != nil {
		close(s.closed)
		s.engine.close()
		s.engine = nil
	}
	return nil
}

// Mode implements [store.Store].
func (*Store) Mode() store.Mode { return store.Single }

// Shard implements [store.Store].
func (*Store) Shard(script.Key) string { return "" }

// Shards implements [store.Store].
func (*Store) Shards() []string { return []string{""} }

func (*Store) String() string { return "embedded" }
