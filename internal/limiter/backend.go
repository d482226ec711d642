package limiter

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// store runs the script. There are two: Redis and the embedded one.
type store interface {
	// run sets each script's reply or error. It never runs one twice.
	run(ctx context.Context, scripts []script)
	// oneNode reports whether the store is known to keep all keys on one server.
	oneNode(ctx context.Context) (bool, error)
	// nodeOf names the server that has a key, or returns "" if they cannot be told apart.
	nodeOf(ctx context.Context, key Key) string
	// evictions is how many keys the store has thrown out for want of memory.
	evictions(ctx context.Context) (int64, error)
	close() error
}

// backend is a store with its lanes, and what is known about its shape.
type backend struct {
	store   store
	keys    *keyspace
	timeout time.Duration
	clock   func() time.Time
	log     *slog.Logger
	onBatch func(calls int, took time.Duration)

	ctx  context.Context // ends at close
	stop context.CancelFunc

	front    *lane    // takes every key whose node has no name
	nodes    sync.Map // node name to *lane
	surveyed atomic.Bool
	whole    atomic.Bool // a script may span keys
}

func newBackend(redis *Redis, keys *keyspace, opts Options) *backend {
	b := &backend{keys: keys, timeout: opts.Timeout, clock: opts.Clock, log: opts.Log, onBatch: opts.OnBatch}
	b.ctx, b.stop = context.WithCancel(context.Background())
	if redis == nil {
		b.store, b.front = newEmbedded(b.ctx, opts.Clock), &lane{backend: b, node: "embedded"}
	} else {
		b.store, b.front = newRedisStore(redis, keys, opts.Timeout), &lane{backend: b, node: redis.String()}
	}
	key := keys.hash([]byte{probeKey})
	if err := b.probe(key); err != nil {
		b.front.goDown(err)
		b.front.suspect(key, err)
	}
	go b.watch()
	return b
}

func (b *backend) close() error {
	b.stop()
	return b.store.close()
}

func (b *backend) placeOf(key Key) place {
	if b.whole.Load() {
		return place{lane: b.front}
	}
	var node string
	if b.surveyed.Load() {
		node = b.store.nodeOf(b.ctx, key)
	}
	if node == "" {
		return place{b.front, key}
	}
	l, found := b.nodes.Load(node)
	if !found {
		l, _ = b.nodes.LoadOrStore(node, &lane{backend: b, node: node})
	}
	return place{l.(*lane), key}
}

func (b *backend) err() error {
	err := b.front.err()
	for _, l := range b.nodes.Range {
		if err == nil {
			err = l.(*lane).err()
		}
	}
	return err
}

// batch is the jobs of one round trip.
type batch struct {
	jobs    []*job
	scripts []script
	encoder encoder
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) recycle() {
	clear(b.jobs)
	clear(b.scripts)
	b.jobs, b.scripts = b.jobs[:0], b.scripts[:0]
	batches.Put(b)
}

// run sends a batch as one script where that is allowed, and otherwise as one for each key.
func (b *backend) run(batch *batch) (took time.Duration) {
	if b.whole.Load() {
		batch.scripts = append(batch.scripts, script{jobs: batch.jobs})
	} else {
		byKey := make(map[Key]int, len(batch.jobs))
		for _, j := range batch.jobs {
			i, seen := byKey[j.steps[0].key]
			if !seen {
				i = len(batch.scripts)
				byKey[j.steps[0].key] = i
				batch.scripts = append(batch.scripts, script{})
			}
			batch.scripts[i].jobs = append(batch.scripts[i].jobs, j)
		}
	}
	defer func() {
		if cause := recover(); cause != nil {
			for i := range batch.scripts {
				batch.scripts[i].err = fmt.Errorf("panic in a batch: %v", cause)
			}
		}
	}()

	for i := range batch.scripts {
		batch.encoder.encode(&batch.scripts[i], b.keys, b.clock)
	}
	// The batch has its own deadline: one impatient caller must not cost the others their answers.
	start := time.Now()
	ctx, cancel := context.WithTimeout(b.ctx, b.timeout)
	defer cancel()
	b.store.run(ctx, batch.scripts)
	for i := range batch.scripts {
		if s := &batch.scripts[i]; s.err == nil {
			s.err = s.decode()
		}
	}
	if took = time.Since(start); b.onBatch != nil {
		b.onBatch(len(batch.jobs), took)
	}
	return took
}

// probe checks that the node that has key takes writes. What answers after an outage may not be
// what answered before it, so its shape is surveyed again.
func (b *backend) probe(key Key) error {
	batch := batch{jobs: []*job{{steps: []step{{key: key, terms: terms{action: probe}}}}}}
	b.run(&batch)
	if err := batch.scripts[0].err; err != nil {
		return err
	}
	return b.survey()
}

func (b *backend) survey() error {
	ctx, cancel := context.WithTimeout(b.ctx, b.timeout)
	defer cancel()
	whole, err := b.store.oneNode(ctx)
	if err == nil {
		b.whole.Store(whole)
		b.surveyed.Store(true)
	}
	return err
}

// watch notices what no call would show: evicted keys, and a proxy that has gained a second server.
func (b *backend) watch() {
	const interval, surveyEvery, warnEvery = 2 * time.Second, 15, time.Minute
	warning := rate.Sometimes{Interval: warnEvery}
	seen, err := b.evictions()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
		}
		if tick%surveyEvery == 0 {
			_ = b.survey() // on an error the last answer stands
		} else if err != nil { // what would not tell is asked less often
			continue
		}
		before, known := seen, err == nil
		if seen, err = b.evictions(); known && err == nil && seen > before {
			warning.Do(func() {
				b.log.Warn("Redis is evicting keys, which resets limits; give it more memory and set maxmemory-policy to noeviction",
					"node", b.front.node, "evicted", seen-before)
			})
		}
	}
}

func (b *backend) evictions() (int64, error) {
	ctx, cancel := context.WithTimeout(b.ctx, b.timeout)
	defer cancel()
	return b.store.evictions(ctx)
}
