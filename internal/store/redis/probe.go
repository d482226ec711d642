package redis

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

const (
	// clusterSamples keys almost surely reach every master that has 1% of the slots.
	clusterSamples = 1024
	// proxySamples keys all reach the same one of two servers once in two billion tries.
	proxySamples = 32
)

// probeKey is a key that no counter has.
type probeKey struct {
	key  script.Key
	name string
}

func newProbeKeys(prefix string) []probeKey {
	keys := make([]probeKey, clusterSamples)
	for i := range keys {
		sum := sha256.Sum256(fmt.Append(nil, "probe ", i))
		key := script.Key(sum[:])
		keys[i] = probeKey{key: key, name: key.Name(prefix)}
	}
	return keys
}

func probeTransactions(keys []probeKey) []*script.Transaction {
	transactions := make([]*script.Transaction, len(keys))
	for i, key := range keys {
		op := &script.Op{Key: key.key, Params: script.Params{Action: script.Probe}}
		transactions[i] = &script.Transaction{Ops: []*script.Op{op}}
	}
	return transactions
}

// Shards implements [store.Store].
func (s *Store) Shards() []string {
	if s.cluster == nil || s.Mode() == store.Unknown {
		return []string{""}
	}
	return slices.Sorted(maps.Keys(s.probeKeysByMaster(context.Background())))
}

// probeKeysByMaster needs the slot map to be loaded, or each key would ask for it.
func (s *Store) probeKeysByMaster(ctx context.Context) map[string][]probeKey {
	const keysPerMaster = 4
	byMaster := map[string][]probeKey{}
	for _, key := range s.probeKeys {
		master := s.masterOf(ctx, key.name)
		if len(byMaster[master]) < keysPerMaster {
			byMaster[master] = append(byMaster[master], key)
		}
	}
	return byMaster
}

// Probe implements [store.Store]. After an error, it also detects the topology again.
func (s *Store) Probe(ctx context.Context, shard string) error {
	keys, err := s.probeKeysOf(ctx, shard)
	if err != nil || len(keys) == 0 {
		return err
	}
	if err := s.probe(ctx, keys); err != nil {
		return err
	}
	if !s.modeIsStale.Load() {
		return nil
	}
	err = s.detectTopology(ctx, keys)
	if s.Mode() != store.Unknown {
		return nil // the store counts, and keeps its mode until a detection succeeds
	}
	return err
}

func (s *Store) probeKeysOf(ctx context.Context, shard string) ([]probeKey, error) {
	switch {
	case s.cluster != nil && s.Mode() == store.Unknown:
		return s.probeKeysOfAnyMaster(ctx)
	case s.cluster != nil:
		byMaster := s.probeKeysByMaster(ctx)
		if keys, isMaster := byMaster[shard]; isMaster {
			return keys, nil
		}
		// A node that has lost its slots is down for as long as any slots have no master.
		return byMaster[""], nil
	case s.config.Topology == Sentinel || s.Mode() == store.Single:
		return s.probeKeys[:1], nil
	}
	// Many keys find a dead server behind a proxy, and a Cluster node that was taken for a single server.
	return s.probeKeys[:proxySamples], nil
}

// probeKeysOfAnyMaster picks a master at random, so that one that is down does not keep rls from starting.
func (s *Store) probeKeysOfAnyMaster(ctx context.Context) ([]probeKey, error) {
	_, err := s.cluster.MasterForKey(ctx, s.probeKeys[0].name)
	if err != nil && !errors.Is(err, goredis.ErrClusterTopologyUnhealthy) {
		return nil, err
	}
	for master, keys := range s.probeKeysByMaster(ctx) {
		if master != "" {
			return keys, nil
		}
	}
	return nil, err
}

func (s *Store) probe(ctx context.Context, keys []probeKey) error {
	transactions := probeTransactions(keys)
	s.runPerKey(ctx, transactions)
	var err error
	for _, transaction := range transactions {
		if !errors.Is(transaction.Err, store.ErrOneSlot) {
			err = cmp.Or(err, transaction.Err)
		}
	}
	return err
}
