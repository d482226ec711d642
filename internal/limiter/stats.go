package limiter

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"rls/internal/store"
)

// Stats is the state of the store, and what has happened since the Limiter was made.
type Stats struct {
	// Store names the main store, and Mode is its mode.
	Store string
	Mode  store.Mode
	// Backlog is the spent costs, refunds, releases and locally admitted hits that are waiting for the store.
	Backlog int
	// Dropped counts those that were lost because the backlog was full, or the store kept refusing them.
	Dropped uint64
	// Unconfirmed counts those that were sent and got no reply. The store may or may not have them.
	Unconfirmed uint64
	// Released counts the counters that got hits back through a release.
	Released uint64
	// Damaged counts the keys that held something unreadable, and were reset.
	Damaged uint64
	// Local is nil unless calls may be decided locally.
	Local *LocalStats
}

// LocalStats are the figures of local decisions.
type LocalStats struct {
	// Replicas is the number that was last seen, by which limits are divided.
	Replicas uint64
	// Decided counts the calls that were decided locally, and Failed those that the local store could not take.
	Decided, Failed uint64
}

type stats struct {
	dropped, unconfirmed, released, damaged atomic.Uint64

	damageLog rate.Sometimes
}

// Stats returns the current figures.
func (l *Limiter) Stats() Stats {
	s := Stats{
		Store:       l.main.store.String(),
		Mode:        l.main.store.Mode(),
		Dropped:     l.stats.dropped.Load(),
		Unconfirmed: l.stats.unconfirmed.Load(),
		Released:    l.stats.released.Load(),
		Damaged:     l.stats.damaged.Load(),
	}
	if f := l.fallback.Load(); f != nil {
		s.Local = &LocalStats{Replicas: f.replicas.lastSeen(), Decided: f.decided.Load(), Failed: f.failed.Load()}
		s.Backlog = int(f.unsent.runs.Load())
	}
	for batcher := range l.batchers {
		s.Backlog += batcher.Backlog()
	}
	return s
}

// Err says why the store, or one of its shards, is not answering. It is nil when all is well.
func (l *Limiter) Err() error {
	for batcher := range l.batchers {
		if err := batcher.Err(); err != nil {
			return err
		}
	}
	return nil
}

// HasWorked reports whether every store has counted at least once. Until then its address, its
// password or its rights may be wrong.
func (l *Limiter) HasWorked() bool {
	for _, b := range l.backends {
		if b.store.Mode() == store.Unknown {
			return false
		}
	}
	return true
}

// damageLogInterval keeps many damaged keys from flooding the log.
const damageLogInterval = 10 * time.Second

func (l *Limiter) noteDamage(key Key) {
	l.stats.damaged.Add(1)
	l.stats.damageLog.Do(func() {
		l.opts.Log.Warn("a key in the store held something that rls did not write, and was reset; does another program use the key prefix?",
			"key_after_prefix", key.Name(""))
	})
}
