package limiter

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

const (
	embeddedMaxKeys = 2_000_000
	embeddedShards  = 256
	// embeddedSweep is the time between the sweeps of two shards.
	embeddedSweep = 40 * time.Millisecond
	// engineLife is how many keys an engine sees before it is replaced.
	engineLife = 20_000
)

var errEmbeddedFull = errors.New("the embedded store is full; use Redis")

// embedded runs the script on miniredis, inside this process and with no port.
//
// miniredis expires keys only by scanning them all under its one lock, and never forgets a key's
// name. So the keys live here, and the engine holds only those of the script that it is running.
type embedded struct {
	now  func() time.Time
	seed maphash.Seed

	mu     sync.Mutex
	shards [embeddedShards]map[string]embeddedValue
	size   int
	engine *engine
}

type embeddedValue struct {
	data   string
	expiry int64 // Unix milliseconds
}

type engine struct {
	server   *miniredis.Miniredis
	store    redisStore
	keysSeen int
}

func newEngine() *engine {
	server := miniredis.NewMiniRedis()
	opts := clientOptions(-1).Simple()
	opts.DialTimeout, opts.PoolTimeout = 0, 0
	opts.Dialer = func(context.Context, string, string) (net.Conn, error) { return server.Dial() }
	return &engine{server: server, store: redisStore{client: redis.NewClient(opts)}}
}

func (e *engine) close() error {
	defer e.server.Close() // last: a dial after it would start the server again
	return e.store.close()
}

func newEmbedded(ctx context.Context, clock func() time.Time) *embedded {
	e := &embedded{now: clock, seed: maphash.MakeSeed(), engine: newEngine()}
	if clock == nil {
		e.now = time.Now
	}
	for i := range e.shards {
		e.shards[i] = map[string]embeddedValue{}
	}
	go func() {
		ticker := time.NewTicker(embeddedSweep)
		defer ticker.Stop()
		for shard := 0; ctx.Err() == nil; shard = (shard + 1) % embeddedShards {
			<-ticker.C
			e.sweep(shard)
		}
	}()
	return e
}

func (e *embedded) run(ctx context.Context, scripts []script) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range scripts {
		if scripts[i].err = ctx.Err(); errors.Is(scripts[i].err, context.Canceled) {
			continue
		}
		e.runScript(scripts[i : i+1])
	}
}

func (e *embedded) runScript(one []script) {
	s := &one[0]
	if e.size >= embeddedMaxKeys {
		s.err = errEmbeddedFull
		return
	}
	if e.engine.keysSeen > engineLife {
		_ = e.engine.close() // it holds nothing
		e.engine = newEngine()
	}
	e.engine.keysSeen += len(s.keys)

	db := e.engine.server.DB(0)
	for _, key := range s.keys {
		if value, found := e.shardOf(key)[key]; found {
			_ = db.Set(key, value.data) // fails only on a key of another type
		}
	}
	// With no deadline: a script that was given up on would still run, and its keys be lost.
	e.engine.store.run(context.Background(), one)

	now := e.now()
	for _, key := range s.keys {
		shard := e.shardOf(key)
		e.size -= len(shard)
		if data, err := db.Get(key); err != nil {
			delete(shard, key)
		} else if ttl := db.TTL(key); ttl > 0 { // the script wrote it
			shard[strings.Clone(key)] = embeddedValue{data, now.Add(ttl).UnixMilli()}
		}
		e.size += len(shard)
		db.Del(key)
	}
}

func (e *embedded) shardOf(key string) map[string]embeddedValue {
	return e.shards[maphash.String(e.seed, key)%embeddedShards]
}

// sweep drops a shard's expired keys. A map never shrinks, so one that has lost many is copied.
func (e *embedded) sweep(index int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	shard, now := e.shards[index], e.now().UnixMilli()
	before := len(shard)
	for key, value := range shard {
		if value.expiry < now {
			delete(shard, key)
		}
	}
	e.size -= before - len(shard)
	if len(shard) < before*3/4 {
		e.shards[index] = make(map[string]embeddedValue, len(shard))
		maps.Copy(e.shards[index], shard)
	}
}

func (e *embedded) close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.engine.close()
}

func (*embedded) oneNode(context.Context) (bool, error)    { return true, nil }
func (*embedded) nodeOf(context.Context, Key) string       { return "" }
func (*embedded) evictions(context.Context) (int64, error) { return 0, nil }
