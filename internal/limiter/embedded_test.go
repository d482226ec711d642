package limiter

import (
	"fmt"
	"testing"
)

func TestEmbeddedStoreFollowsTheLiveCounters(t *testing.T) {
	r := newRig(t, deployment{})
	store, kept := r.main.store.(*embedded), r.charge("kept", per(5, 30*day))
	r.admit(2, kept)
	firstEngine := store.engine
	for round := range 3 {
		checks := make([]Check, MaxChecks)
		for i := range checks {
			checks[i] = r.charge(fmt.Sprint(round, i), per(1, minute))
		}
		r.admit(1, checks...)
	}
	r.pass(2 * day) // a virtual clock's keys have a day to spare
	for shard := range embeddedShards {
		store.sweep(shard)
	}
	r.used(2, kept)
	store.mu.Lock()
	defer store.mu.Unlock()
	if store.size != 1 || store.engine == firstEngine || len(store.engine.server.Keys()) != 0 {
		t.Errorf("%d keys are left; the engine was replaced: %t", store.size, store.engine != firstEngine)
	}
}
