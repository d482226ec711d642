package redis

import (
	"context"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"rls/internal/store"
)

const (
	evictionInterval = 2 * time.Second
	topologyInterval = 30 * time.Second
)

// monitor looks for what no call would show: evicted keys, and a proxy that has gained a second server.
func (s *Store) monitor(ctx context.Context) {
	evictionTicker := time.NewTicker(evictionInterval)
	defer evictionTicker.Stop()
	topologyTicker := time.NewTicker(topologyInterval)
	defer topologyTicker.Stop()

	evictions := evictionWatch{store: s, warning: rate.Sometimes{Interval: time.Minute}}
	evictions.check(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case <-evictionTicker.C:
			// If INFO has failed, as it does on some proxies, it is tried again only every 30 s.
			if evictions.known {
				evictions.check(ctx)
			}
		case <-topologyTicker.C:
			s.refreshTopology(ctx)
			evictions.check(ctx)
		}
	}
}

// refreshTopology leaves the mode as it is after an error. The limiter's own probes report outages.
func (s *Store) refreshTopology(ctx context.Context) {
	if s.Mode() == store.Unknown {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
	defer cancel()
	s.modeIsStale.Store(true)
	_ = s.Probe(ctx, s.Shard(s.probeKeys[0].key))
}

// evictionWatch warns when the count of evicted keys rises.
type evictionWatch struct {
	store   *Store
	warning rate.Sometimes
	count   int64
	known   bool
}

func (w *evictionWatch) check(ctx context.Context) {
	count, err := w.store.evictedKeys(ctx)
	if err == nil && w.known && count > w.count {
		w.warning.Do(func() {
			w.store.opts.Log.Warn("Redis is evicting keys, which resets limits; give it more memory and set maxmemory-policy to noeviction",
				"url", w.store.String(), "evicted", count-w.count)
		})
	}
	w.count = count
	w.known = err == nil
}

var evictedLine = regexp.MustCompile(`(?m)^evicted_keys:(\d+)`)

// evictedKeys is how many keys all masters have dropped for want of memory.
func (s *Store) evictedKeys(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, s.opts.Timeout)
	defer cancel()
	var total atomic.Int64
	addNode := func(ctx context.Context, node *goredis.Client) error {
		info, err := node.Info(ctx, "stats").Result()
		for _, line := range evictedLine.FindAllStringSubmatch(info, -1) {
			count, _ := strconv.ParseInt(line[1], 10, 64)
			total.Add(count)
		}
		return err
	}
	var err error
	if s.cluster != nil {
		err = s.cluster.ForEachMaster(ctx, addNode)
	} else {
		err = addNode(ctx, s.client.(*goredis.Client))
	}
	return total.Load(), err
}
