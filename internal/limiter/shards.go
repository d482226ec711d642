package limiter

import (
	"context"
	"sync"
	"time"

	"rls/internal/limiter/batch"
	"rls/internal/limiter/script"
	"rls/internal/store"
)

// healthInterval is how often a shard that gets no calls is probed.
const healthInterval = time.Second

// shard is where an operation goes. Operations with the same shard can share a transaction.
type shard struct {
	batcher *batch.Batcher
	// key is set where a transaction may have only one key.
	key Key
}

// shardOf finds a key's shard. With oneKey, no other key has the same one.
func (l *Limiter) shardOf(key Key, limit Limit, oneKey bool) shard {
	b := l.main
	if limit.Window == time.Second {
		b = l.perSecond
	}
	s := shard{batcher: b.batcher(b.store.Shard(key))}
	if oneKey || !b.store.Mode().SpansKeys() {
		s.key = key
	}
	return s
}

// isSharded reports whether a call may need several transactions.
func (l *Limiter) isSharded() bool {
	return l.perSecond != l.main || l.main.store.Mode() != store.Single
}

// backend is a store, with a batcher for each of its shards.
type backend struct {
	limiter *Limiter
	store   store.Store
	// unnamed is the batcher of the shard "", which is the only one unless the store is a Cluster.
	unnamed *batch.Batcher
	named   sync.Map // shard name to *batch.Batcher

	stopHealthChecks context.CancelFunc
}

func (l *Limiter) addBackend(s store.Store) *backend {
	b := &backend{limiter: l, store: s}
	b.unnamed = b.newBatcher("")
	b.unnamed.Probe()
	ctx, cancel := context.WithCancel(context.Background())
	b.stopHealthChecks = cancel
	go b.checkHealth(ctx)
	l.backends = append(l.backends, b)
	return b
}

func (b *backend) batcher(name string) *batch.Batcher {
	if name == "" {
		return b.unnamed
	}
	batcher, found := b.named.Load(name)
	if !found {
		batcher, _ = b.named.LoadOrStore(name, b.newBatcher(name))
	}
	return batcher.(*batch.Batcher)
}

func (b *backend) newBatcher(name string) *batch.Batcher {
	log := b.limiter.opts.Log.With("store", b.store.String())
	if name != "" {
		log = log.With("node", name)
	}
	return batch.New(batch.Config{
		Send:     b.send,
		Probe:    func(ctx context.Context) error { return b.store.Probe(ctx, name) },
		Timeout:  b.limiter.opts.Timeout,
		Clock:    batch.SystemClock{},
		Log:      log,
		OnReturn: b.limiter.onShardReturn,
	})
}

func (b *backend) send(ctx context.Context, transactions []*script.Transaction) {
	start := time.Now()
	b.store.Run(ctx, transactions)
	if onBatch := b.limiter.opts.OnBatch; onBatch != nil {
		onBatch(len(transactions), time.Since(start))
	}
	for _, transaction := range transactions {
		for _, op := range transaction.Ops {
			if op.Damaged && transaction.Err == nil {
				b.limiter.noteDamage(op.Key)
			}
		}
	}
}

// checkHealth probes the shards that get no calls, so that an outage shows without any traffic.
func (b *backend) checkHealth(ctx context.Context) {
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, name := range b.store.Shards() {
			b.batcher(name).ProbeIfIdle(healthInterval)
		}
	}
}

func (b *backend) batchers(yield func(*batch.Batcher) bool) {
	if !yield(b.unnamed) {
		return
	}
	for _, batcher := range b.named.Range {
		if !yield(batcher.(*batch.Batcher)) {
			return
		}
	}
}

func (l *Limiter) batchers(yield func(*batch.Batcher) bool) {
	for _, b := range l.backends {
		for batcher := range b.batchers {
			if !yield(batcher) {
				return
			}
		}
	}
}

func (b *backend) close() error {
	b.stopHealthChecks()
	for batcher := range b.batchers {
		batcher.Close()
	}
	return b.store.Close()
}
