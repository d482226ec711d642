package clients

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"rls/internal/store"
)

const (
	// pollInterval is how long a change may take to reach another replica.
	pollInterval = 200 * time.Millisecond
	// refusedInterval is the time between polls of a Redis that refuses the script.
	refusedInterval = 5 * time.Second
	// applyWait is how long Apply waits for its own change to come back from Redis.
	applyWait = 2 * time.Second
	// maxLoggedChanges is the most changes of one call that get a line each in the log.
	maxLoggedChanges = 100
)

// Options configure a Registry. Only Store is required.
type Options struct {
	Store store.ScriptRunner
	// Clock is time.Now by default.
	Clock func() time.Time
	Log   *slog.Logger
	// MaxPenalties is the most automatic bans that are kept. The default is 100,000.
	MaxPenalties int
}

// Registry holds all records, and keeps them in step with Redis. It is safe for concurrent use.
type Registry struct {
	opts    Options
	storage storage
	table   table
	// newest is the highest revision that this replica has seen.
	newest atomic.Pointer[string]

	loaded, refused atomic.Bool
	lastErr         atomic.Pointer[error]

	// turn is held by the goroutine that talks to Redis about the table. It guards follower.
	turn     chan struct{}
	follower follower
}

// New returns a Registry that has no records until Sync or Run is called.
func New(opts Options) *Registry {
	if opts.Clock == nil {
		opts.Clock = time.Now
	}
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.MaxPenalties = cmp.Or(opts.MaxPenalties, 100_000)
	r := &Registry{opts: opts, storage: storage{opts.Store}, turn: make(chan struct{}, 1)}
	r.newest.Store(new(""))
	r.lastErr.Store(new(errors.New("the records are not loaded yet")))
	r.follower = follower{Registry: r}
	return r
}

// Run keeps the records in step until the context ends.
func (r *Registry) Run(ctx context.Context) {
	for {
		interval := pollInterval
		if err := r.Sync(ctx); errors.Is(err, store.ErrScriptRefused) {
			interval = refusedInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

// Sync brings the records up to date with Redis, and Redis with them if it has lost any.
func (r *Registry) Sync(ctx context.Context) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := r.follower.sync(ctx)
	if ctx.Err() == nil {
		r.noteOutcome(err)
	}
	return describeFailure(err)
}

func (r *Registry) noteOutcome(err error) {
	r.lastErr.Store(new(describeFailure(err)))
	switch {
	case err == nil:
		r.loaded.Store(true)
		r.refused.Store(false)
	case errors.Is(err, store.ErrScriptRefused) && !r.refused.Swap(true):
		r.opts.Log.Warn("records, bans and penalties do not work with this Redis; limits are counted as usual", "error", err)
	}
}

func describeFailure(err error) error {
	if errors.Is(err, store.ErrScriptRefused) {
		return fmt.Errorf("records do not work with this Redis: %w", err)
	}
	return err
}

// Ready reports whether the records have been loaded, or this Redis cannot hold any.
func (r *Registry) Ready() bool { return r.loaded.Load() || r.refused.Load() }

// Loaded reports whether the records have been loaded once.
func (r *Registry) Loaded() bool { return r.loaded.Load() }

// Err says why the records may be out of date. It is nil if the last poll of Redis succeeded.
func (r *Registry) Err() error { return *r.lastErr.Load() }

// Size returns the number of parts in memory, with those that have ended but are not yet forgotten.
func (r *Registry) Size() int { return int(r.table.size.Load()) }

// Now returns the time by which parts expire.
func (r *Registry) Now() time.Time { return r.opts.Clock() }

// Apply writes changes to Redis, and logs them. They must have passed a [Checker], and name each part once. After
// an error some may have been written, and applying them again is safe. Up to 200 changes are written as one.
func (r *Registry) Apply(ctx context.Context, changes []Change) error {
	if err := r.write(ctx, changes); err != nil {
		return err
	}
	r.logChanges(changes)
	return nil
}

// write does not put the changes in the table itself. If Redis lost them before any replica had read them from the
// stream, this replica alone would have them, and would never notice.
func (r *Registry) write(ctx context.Context, changes []Change) error {
	items := make([]item, len(changes))
	for i := range changes {
		items[i] = changes[i].item()
	}
	if err := r.storage.write(ctx, *r.newest.Load(), items); err != nil {
		return describeFailure(err)
	}
	ctx, cancel := context.WithTimeout(ctx, applyWait)
	defer cancel()
	_ = r.Sync(ctx) // The changes are in Redis, and the next poll brings them here.
	return nil
}

func (r *Registry) logChanges(changes []Change) {
	if len(changes) > maxLoggedChanges {
		first := changes[0]
		r.opts.Log.Info("records changed", "changes", len(changes), "domain", first.Client.Domain, "first", first.Client.String(), "note", first.Part.Note)
		return
	}
	for _, c := range changes {
		if c.IsPrecaution {
			continue
		}
		attrs := []slog.Attr{
			slog.String("domain", c.Client.Domain), slog.String("client", c.Client.String()), slog.String("part", string(idOf(c.Part.Kind, c.Part.Name))),
		}
		if c.Part.Value != "" {
			attrs = append(attrs, slog.String("value", c.Part.Value))
		}
		if !c.Part.Expires.IsZero() {
			attrs = append(attrs, slog.Time("expires", c.Part.Expires))
		}
		message := "record changed"
		if c.Remove {
			message = "part of a record removed"
		}
		r.opts.Log.LogAttrs(context.Background(), slog.LevelInfo, message, append(attrs, slog.String("note", c.Part.Note))...)
	}
}

// Get returns a client's own record. It has no parts if none is in force.
func (r *Registry) Get(client Client) Record {
	record := r.table.get(client).record(client.Domain, client.Key, r.opts.Clock)
	record.Client = client
	return record
}

// All yields every record that has a part in force, in no order. Changes may go on meanwhile.
func (r *Registry) All() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for shard := range shardCount {
			for client, packed := range r.table.recordsOfShard(shard) {
				record := packed.record(client.Domain, client.Key, r.opts.Clock)
				if len(record.Parts) > 0 && !yield(record) {
					return
				}
			}
		}
	}
}
