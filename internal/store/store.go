// Package store says what the limiter needs of a place to count. The packages below it implement
// that for Redis and for the embedded store, and the tests here run one suite on all of them.
package store

import (
	"context"
	"errors"
	"time"

	"rls/internal/limiter/script"
)

// DefaultTimeout is how long a store gets to answer, unless it is told otherwise.
const DefaultTimeout = time.Second

// Store runs the counting script. It is safe for concurrent use.
type Store interface {
	// Run runs transactions in one round trip if it can, and sets the outcomes or the error of each.
	// It never runs a transaction twice. All keys must have the same Shard.
	Run(ctx context.Context, transactions []*script.Transaction)
	// Shard names the server that holds a key. It returns "" if servers cannot be told apart.
	Shard(key script.Key) string
	// Shards lists the names that Shard returns now.
	Shards() []string
	// Probe checks that a shard can count.
	Probe(ctx context.Context, shard string) error
	// Mode says which keys one transaction may span.
	Mode() Mode
	// String names the store without its credentials.
	String() string
	Close() error
}

// Mode says which keys one transaction may span. Its text appears in logs and metrics.
type Mode string

const (
	// Unknown is the mode until the first probe has succeeded.
	Unknown Mode = "unknown"
	// Single is one server. A transaction may have any keys.
	Single Mode = "single"
	// Cluster is a Redis Cluster. A transaction may have any keys of one shard.
	Cluster Mode = "cluster"
	// PerKey is a proxy, or a Cluster that refuses scripts with undeclared keys. A transaction has one key.
	PerKey Mode = "per_key"
)

// SpansKeys reports whether a transaction may have several keys.
func (m Mode) SpansKeys() bool { return m == Single || m == Cluster }

var (
	// ErrNotRun is wrapped by the error of a transaction that is known to have changed nothing.
	// After any other error it may or may not have run, and must not be sent again.
	ErrNotRun = errors.New("the script did not run")
	// ErrOneSlot is wrapped by an error that concerns one Cluster slot, and says nothing about the
	// health of its shard.
	ErrOneSlot = errors.New("the Cluster's nodes disagree about a slot")
)

// NotRun marks an error as ErrNotRun, and keeps its text.
func NotRun(err error) error { return notRunError{err} }

type notRunError struct{ error }

func (e notRunError) Unwrap() []error { return []error{e.error, ErrNotRun} }

// Fail gives all transactions the same error.
func Fail(transactions []*script.Transaction, err error) {
	for _, transaction := range transactions {
		transaction.Err = err
	}
}
