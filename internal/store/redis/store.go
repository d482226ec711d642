// Package redis counts in Redis or Valkey: on one server, under Sentinel, on Cluster, or behind a proxy.
package redis

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"rls/internal/limiter/script"
	"rls/internal/store"
)

// Options say how a Store uses its Redis. The zero value works.
type Options struct {
	// Prefix starts every key's name.
	Prefix string
	// Timeout bounds everything but the wait for a script's reply, which its context bounds.
	Timeout time.Duration
	// Clock, if not nil, is a virtual clock that stands in for the server's.
	Clock func() time.Time
	// Log gets the store's mode, and a warning when it evicts keys.
	Log *slog.Logger
}

// Store implements [store.Store].
type Store struct {
	config *Config
	opts   Options
	client goredis.UniversalClient
	// cluster is the same client on Cluster, and otherwise nil.
	cluster *goredis.ClusterClient

	encoders  sync.Pool // of *script.Encoder
	probeKeys []probeKey
	mode      atomic.Pointer[store.Mode]
	// modeIsStale is set by any error, since another server may answer after it.
	modeIsStale atomic.Bool

	stopMonitor context.CancelFunc
}

// Open returns a Store. It connects when it is first used.
func Open(config *Config, opts Options) *Store {
	opts.Timeout = cmp.Or(opts.Timeout, store.DefaultTimeout)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	s := &Store{config: config, opts: opts, client: config.connect(opts.Timeout), probeKeys: newProbeKeys(opts.Prefix)}
	s.cluster, _ = s.client.(*goredis.ClusterClient)
	s.encoders.New = func() any { return &script.Encoder{Prefix: opts.Prefix, Clock: opts.Clock} }
	s.mode.Store(new(store.Unknown))
	s.modeIsStale.Store(true)

	ctx, cancel := context.WithCancel(context.Background())
	s.stopMonitor = cancel
	go s.monitor(ctx)
	return s
}

// Close closes all connections.
func (s *Store) Close() error {
	s.stopMonitor()
	return s.client.Close()
}

func (s *Store) String() string { return s.config.String() }

// Mode implements [store.Store].
func (s *Store) Mode() store.Mode { return *s.mode.Load() }

// Shard returns the address of the key's master on Cluster, and "" anywhere else.
func (s *Store) Shard(key script.Key) string {
	// Until a probe has succeeded, the client would have to ask for the slot map, and could block.
	if s.cluster == nil || s.Mode() == store.Unknown {
		return ""
	}
	return s.masterOf(context.Background(), key.Name(s.opts.Prefix))
}

// masterOf returns "" if the key's slot has no master that is online.
func (s *Store) masterOf(ctx context.Context, name string) string {
	node, err := s.cluster.MasterForKey(ctx, name)
	if err != nil {
		return ""
	}
	return node.Options().Addr
}

// Run implements [store.Store].
func (s *Store) Run(ctx context.Context, transactions []*script.Transaction) {
	switch s.Mode() {
	case store.Single:
		s.runScripts(ctx, s.patientClient(), []*scriptRun{s.newRun(transactions)})
	case store.Cluster:
		s.runOnNode(ctx, transactions)
		s.retryUnreachable(ctx, transactions)
	case store.PerKey, store.Unknown:
		s.runPerKey(ctx, transactions)
	}
}

// runOnNode runs the transactions in one script on the master of their first key.
//
// Cluster refuses a script that declares keys of several slots, so the keys go as arguments, and
// the script reports those that are not there. It is sent straight to the node: after a redirect
// with ASKING, the script could reach keys that are still on their way to that node.
func (s *Store) runOnNode(ctx context.Context, transactions []*script.Transaction) {
	node, err := s.cluster.MasterForKey(ctx, transactions[0].Ops[0].Key.Name(s.opts.Prefix))
	if err != nil {
		s.cluster.ReloadState(ctx)
		store.Fail(transactions, store.NotRun(err))
		return
	}
	run := s.newRun(transactions)
	run.undeclaredKeys = true
	s.runScripts(ctx, node.WithTimeout(noTimeout), []*scriptRun{run})
}

// retryUnreachable sends the transactions whose slot has moved again, in a way that follows redirects.
func (s *Store) retryUnreachable(ctx context.Context, transactions []*script.Transaction) {
	var unreachable []*script.Transaction
	for _, transaction := range transactions {
		if errors.Is(transaction.Err, script.ErrUnreachable) {
			unreachable = append(unreachable, transaction)
		}
	}
	if len(unreachable) > 0 {
		s.cluster.ReloadState(ctx)
		s.runPerKey(ctx, unreachable)
	}
}

// runPerKey runs one script for each key, in one pipeline. It refuses a transaction that has several keys.
func (s *Store) runPerKey(ctx context.Context, transactions []*script.Transaction) {
	byKey := make(map[script.Key][]*script.Transaction, len(transactions))
	for _, transaction := range transactions {
		if hasOneKey(transaction) {
			key := transaction.Ops[0].Key
			byKey[key] = append(byKey[key], transaction)
		} else {
			transaction.Err = script.ErrUnreachable
		}
	}
	runs := make([]*scriptRun, 0, len(byKey))
	for _, ofOneKey := range byKey {
		runs = append(runs, s.newRun(ofOneKey))
	}
	s.runScripts(ctx, s.patientClient(), runs)
}

func hasOneKey(transaction *script.Transaction) bool {
	for _, op := range transaction.Ops[1:] {
		if op.Key != transaction.Ops[0].Key {
			return false
		}
	}
	return true
}

// noTimeout leaves it to a command's context how long its reply is awaited.
const noTimeout = 0

// patientClient shares the client's connections, and waits for a reply as long as the context lasts.
// A Cluster client cannot do that, and keeps the usual timeout.
func (s *Store) patientClient() goredis.UniversalClient {
	if client, ok := s.client.(*goredis.Client); ok {
		return client.WithTimeout(noTimeout)
	}
	return s.client
}
