package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"rls/internal/clients"
	"rls/internal/store"
	"rls/internal/testenv"
)

// faultyRun is three replicas on one Redis, to which random things happen. It keeps a model of what they must end with.
type faultyRun struct {
	*fleet
	random   *rand.Rand
	server   *testenv.Redis
	runner   store.ScriptRunner
	replicas [3]*clients.Registry
	// snapshot is what a Redis replica that lags behind has, by key.
	snapshot map[string]string
	// history has the acknowledged changes of each client, the oldest first.
	history map[string][]clients.Change
	// settled is, for each client, the index in its history of a change that the outcome must not be older than.
	settled map[string]int
	// kept is the same for the changes that Redis has not lost since.
	kept map[string]int
	// midSync, if not nil, runs before one of the coming scripts.
	midSync func()
}

// RunScript lets a fault strike between two scripts of one sync.
func (r *faultyRun) RunScript(ctx context.Context, script *store.Script, args []string) ([]string, error) {
	if fault := r.midSync; fault != nil && r.random.IntN(3) == 0 {
		r.midSync = nil
		fault()
		if r.random.IntN(2) == 0 {
			return nil, errors.New("the connection was lost")
		}
	}
	return r.runner.RunScript(ctx, script, args)
}

func (r *faultyRun) restart(i int) {
	r.replicas[i] = clients.New(clients.Options{Store: r, Clock: r.time})
	r.sync(r.replicas[i])
}

// change sets a ban whose note is its place in the client's history, or removes the ban.
func (r *faultyRun) change(replica *clients.Registry) {
	name := fmt.Sprint("c", r.random.IntN(12))
	change := ban(name)
	change.Part.Note = fmt.Sprint(len(r.history[name]))
	change.Remove = r.random.IntN(3) == 0
	r.midSync = nil
	r.apply(replica, change)
	r.history[name] = append(r.history[name], change)
	r.kept[name] = len(r.history[name]) - 1
}

func (r *faultyRun) takeSnapshot() {
	r.snapshot = map[string]string{}
	for _, key := range r.server.Keys() {
		r.snapshot[key] = r.server.Do("dump", key)
	}
}

func (r *faultyRun) empty() {
	r.server.Do("flushall")
	clear(r.kept)
}

// failOver goes back to the snapshot, as the promotion of a Redis replica that lags behind does.
func (r *faultyRun) failOver() {
	r.empty()
	for key, dump := range r.snapshot {
		r.server.Do("restore", key, 0, dump)
	}
}

// syncAll makes every replica see all that Redis has. No later fault may then undo it.
func (r *faultyRun) syncAll() {
	r.midSync = nil
	for range 3 {
		r.now.Add(minute.Milliseconds())
		r.sync(r.replicas[:]...)
	}
	maps.Copy(r.settled, r.kept)
}

func (r *faultyRun) step() {
	i := r.random.IntN(len(r.replicas))
	switch r.random.IntN(14) {
	case 0:
		// A restart loses that replica's memory, so the others must hold what has been settled.
		r.syncAll()
		if r.random.IntN(2) == 0 {
			r.empty()
		}
		r.restart(i)
	case 1:
		r.takeSnapshot()
	case 2:
		r.failOver()
	case 3:
		r.empty()
	case 4:
		r.server.Do("del", logKey) // Every replica misses the notifications that it has not read.
	case 5:
		r.syncAll()
	case 6:
		r.midSync = []func(){r.failOver, r.empty}[r.random.IntN(2)]
	case 7, 8, 9:
		_ = r.replicas[i].Sync(r.Context()) // A fault may interrupt it.
	default:
		r.change(r.replicas[i])
	}
}

func (r *faultyRun) check() {
	r.syncAll()
	stored := allRecords(r.replica())
	for i, replica := range r.replicas {
		if got := allRecords(replica); !reflect.DeepEqual(got, stored) {
			r.Fatalf("replica %d has\n%#v\nand Redis has\n%#v", i+1, got, stored)
		}
	}
	for name, oldest := range r.settled {
		parts := r.replicas[0].Get(tenant(name)).Parts
		isOutcome := func(change clients.Change) bool {
			return change.Remove && len(parts) == 0 || !change.Remove && slices.Equal(parts, []clients.Part{change.Part})
		}
		if !slices.ContainsFunc(r.history[name][oldest:], isOutcome) {
			r.Fatalf("%s has %v, which is older than change %d of %v", name, parts, oldest, r.history[name])
		}
	}
}

// Afterwards all replicas agree, no change that Redis kept is lost, and no ban that all replicas saw removed is back.
func TestRecordsUnderRandomFaults(t *testing.T) {
	l := singleLayout(t)
	runner := l.openStore(l.redis)
	t.Cleanup(func() { runner.Close() })
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &faultyRun{
				fleet: newFleet(t, l.setup), random: rand.New(rand.NewPCG(seed, 14)), server: l.servers[0], runner: runner.(store.ScriptRunner),
				history: map[string][]clients.Change{}, settled: map[string]int{}, kept: map[string]int{},
			}
			r.empty()
			for i := range r.replicas {
				r.restart(i)
			}
			for range 80 {
				r.step()
			}
			r.check()
		})
	}
}
