package store_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rls/internal/clients"
	"rls/internal/store"
	"rls/internal/store/embedded"
	"rls/internal/testenv"
)

const partsKey, logKey = "1:{clients}:parts", "1:{clients}:log"

// fleet opens registries on one store and one virtual clock. They sync only when a test tells them to.
type fleet struct {
	*testing.T
	setup
	embedded     embedded.Scripts
	now          atomic.Int64 // Unix milliseconds
	maxPenalties int
}

func newFleet(t *testing.T, s setup) *fleet {
	f := &fleet{T: t, setup: s}
	f.now.Store(time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC).UnixMilli())
	t.Cleanup(f.embedded.Close)
	return f
}

func (f *fleet) time() time.Time { return time.UnixMilli(f.now.Load()).UTC() }

func (f *fleet) unloaded() *clients.Registry {
	var runner store.ScriptRunner = &f.embedded
	if f.redis != nil {
		opened := f.openStore(f.redis)
		f.Cleanup(func() { opened.Close() })
		runner = opened.(store.ScriptRunner)
	}
	return clients.New(clients.Options{Store: runner, Clock: f.time, MaxPenalties: f.maxPenalties})
}

func (f *fleet) replica() *clients.Registry {
	f.Helper()
	r := f.unloaded()
	f.sync(r)
	return r
}

func (f *fleet) sync(replicas ...*clients.Registry) {
	f.Helper()
	for _, r := range replicas {
		testenv.Must(f, r.Sync(f.Context()))
	}
}

func (f *fleet) apply(r *clients.Registry, changes ...clients.Change) {
	f.Helper()
	testenv.Must(f, r.Apply(f.Context(), changes))
}

func tenant(name string) clients.Client {
	return clients.Client{Domain: "d", Key: "tenant", Value: name}
}

func attribute(client, name, value string) clients.Change {
	return clients.Change{Client: tenant(client), Part: clients.Part{Kind: clients.Attribute, Name: name, Value: value}}
}

func ban(client string) clients.Change {
	return clients.Change{Client: tenant(client), Part: clients.Part{Kind: clients.Ban}}
}

func unban(client string) clients.Change {
	change := ban(client)
	change.Remove = true
	return change
}

func allRecords(r *clients.Registry) []clients.Record {
	return slices.SortedFunc(r.All(), func(a, b clients.Record) int { return cmp.Compare(a.String(), b.String()) })
}

// outline is a replica's records as "a: plan=pro ban; b: ban".
func outline(r *clients.Registry) string {
	var records []string
	for _, record := range allRecords(r) {
		words := []string{record.Value + ":"}
		for _, part := range record.Parts {
			words = append(words, strings.TrimSuffix(cmp.Or(part.Name, string(part.Kind))+"="+part.Value, "="))
		}
		records = append(records, strings.Join(words, " "))
	}
	return strings.Join(records, "; ")
}

func (f *fleet) want(want string, replicas ...*clients.Registry) {
	f.Helper()
	f.sync(replicas...)
	f.sync(replicas...)
	for i, r := range replicas {
		if got := outline(r); got != want {
			f.Fatalf("replica %d has %q, want %q", i+1, got, want)
		}
	}
}

var recordLayouts = append([]string{"embedded", "cluster that wants declared keys"}, redisLayouts...)

func TestRecordsReachEveryReplica(t *testing.T) {
	onLayouts(t, recordLayouts, func(t *testing.T, l layout) {
		f := newFleet(t, l.setup)
		a, b := f.replica(), f.replica()
		trial := attribute("x", "trial", "yes")
		trial.Part.Expires = f.time().Add(hour)
		f.apply(a, ban("x"), trial)
		if got := outline(a); got != "x: trial=yes ban" {
			t.Fatalf("the replica that made the change has %q", got)
		}

		// Two operators change different parts of one record, each unaware of the other.
		var operators sync.WaitGroup
		for r, change := range map[*clients.Registry]clients.Change{a: attribute("x", "plan", "pro"), b: attribute("x", "region", "eu")} {
			operators.Go(func() {
				if err := r.Apply(t.Context(), []clients.Change{change}); err != nil {
					t.Error(err)
				}
			})
		}
		operators.Wait()
		f.apply(b, unban("x"))
		f.want("x: plan=pro region=eu trial=yes", a, b, f.replica())
		f.now.Add(hour.Milliseconds())
		f.want("x: plan=pro region=eu", a, b)

		var many []clients.Change
		for i := range 2500 {
			many = append(many, ban(fmt.Sprint("many", i)))
		}
		f.apply(a, many...)
		f.want(outline(a), b, f.replica())
		if got := len(allRecords(b)); got != 2501 {
			t.Errorf("there are %d records, want 2501", got)
		}
	})
}

func TestRecordsSurviveWhatRedisLoses(t *testing.T) {
	for name, lose := range map[string][]any{"everything": {"flushall"}, "the hash": {"del", partsKey}, "the stream": {"del", logKey}} {
		t.Run(name, func(t *testing.T) {
			l := singleLayout(t)
			f := newFleet(t, l.setup)
			old, cutOff := f.replica(), f.replica()
			f.apply(old, attribute("x", "plan", "free"), attribute("x", "region", "eu"), ban("y"))
			f.sync(cutOff)
			f.apply(old, unban("y"))

			// A new replica takes a change before the others have noticed, and one with a stale copy is the first to.
			l.servers[0].Do(lose...)
			fresh := f.replica()
			f.apply(fresh, attribute("x", "plan", "pro"))
			f.sync(cutOff)
			f.want("x: plan=pro region=eu", old, cutOff, fresh, f.replica())
		})
	}
}

func TestReplicaThatMissesMoreThanTheStreamHolds(t *testing.T) {
	f := newFleet(t, singleLayout(t).setup)
	busy, first, late := f.replica(), f.replica(), f.replica()
	f.apply(busy, ban("x"))
	f.sync(late)
	f.apply(busy, unban("x"))
	for i := range 2001 {
		f.apply(busy, attribute("y", "n", fmt.Sprint(i)))
	}
	f.want("y: n=2000", first, late)
}

func TestEndedPartsAreForgotten(t *testing.T) {
	l := singleLayout(t)
	f := newFleet(t, l.setup)
	f.now.Store(time.Now().UnixMilli()) // A tombstone's age is that of its revision, which is from Redis's clock.
	a, b := f.replica(), f.replica()
	short := ban("y")
	short.Part.Expires = f.time().Add(minute)
	f.apply(a, unban("x"), short, ban("z"))
	sweepAll := func(after time.Duration) {
		f.now.Add(after.Milliseconds())
		for range 256 {
			f.now.Add(second.Milliseconds())
			f.sync(a)
		}
		f.sync(b)
	}
	for _, step := range []struct {
		after time.Duration
		parts int
	}{{6 * day, 3}, {2 * day, 1}} {
		sweepAll(step.after)
		if stored := l.servers[0].Do("hlen", partsKey); a.Size() != step.parts || b.Size() != step.parts || stored != fmt.Sprint(step.parts) {
			t.Errorf("the replicas have %d and %d parts and Redis %s, want %d", a.Size(), b.Size(), stored, step.parts)
		}
	}
}

func TestPenaltiesEscalateAndAreBounded(t *testing.T) {
	onLayouts(t, []string{"embedded", "redis"}, func(t *testing.T, l layout) {
		f := newFleet(t, l.setup)
		f.maxPenalties = 2
		a, b := f.replica(), f.replica()
		penalize := func(r *clients.Registry, name string, bans ...time.Duration) time.Duration {
			f.sync(r)
			changes, err := r.Penalize(t.Context(), []clients.Offense{{Client: tenant(name), Bans: bans}})
			testenv.Must(t, err)
			if changes == nil {
				return 0
			}
			return changes[0].Part.Expires.Sub(f.time())
		}
		for i, step := range []struct{ after, want time.Duration }{
			{0, minute}, {59 * second, 0}, {second, hour}, {hour + day, hour}, {hour + day + ms, minute},
		} {
			f.now.Add(step.after.Milliseconds())
			if got := penalize([]*clients.Registry{a, b}[i%2], "x", minute, hour); got != step.want {
				t.Errorf("step %d gave a ban of %v, want %v", i+1, got, step.want)
			}
		}
		f.apply(a, ban("manual"))
		penalize(a, "long", day)
		penalize(b, "medium", hour)
		f.want("long: penalty=1; manual: ban; medium: penalty=1", a, b, f.replica())
	})
}

func TestRecordsOfFormat1(t *testing.T) {
	var fixture struct {
		Stored  map[string]string
		Records []clients.Record
	}
	testenv.Must(t, json.Unmarshal([]byte(testenv.ReadFile(t, "testdata/records1.json")), &fixture))
	l := singleLayout(t)
	server := l.servers[0]
	testenv.Must(t, server.Client.HSet(t.Context(), partsKey, fixture.Stored).Err())
	server.Do("hset", partsKey, "junk", "1", "d\tk\tv\tban", "junk")
	f := newFleet(t, l.setup)
	r := f.replica()
	if got := allRecords(r); !reflect.DeepEqual(got, fixture.Records) {
		t.Fatalf("got  %v\nwant %v", got, fixture.Records)
	}

	// Writing the same records gives the same fields, and the same values after their revisions.
	server.Do("flushall")
	r = f.replica()
	for _, record := range fixture.Records {
		for _, part := range record.Parts {
			f.apply(r, clients.Change{Client: record.Client, Part: part})
		}
	}
	for field, value := range server.Client.HGetAll(t.Context(), partsKey).Val() {
		if stored := fixture.Stored[field]; stored == "" || !strings.HasPrefix(stored[16:], value[16:]) {
			t.Errorf("%q is written as %q, want %q", field, value, stored)
		}
	}
}

func TestRecordsUnderTheDocumentedAndTheFirstACL(t *testing.T) {
	const firstACL = "user first on >PASSWORD ~rls:* +evalsha +eval +time +mget +set +psetex +del +info +select"
	server := testenv.StartRedis(t, testenv.RedisOptions{Password: "root", Config: []string{documentedACL(t, "rls"), firstACL}})
	f := newFleet(t, setup{redis: at(t, "redis://rls:PASSWORD@"+server.Addr), prefix: "rls:"})
	f.apply(f.replica(), ban("x"))
	f.want("x: ban", f.replica())

	r := newFleet(t, setup{redis: at(t, "redis://first:PASSWORD@"+server.Addr), prefix: "rls:"}).unloaded()
	if r.Ready() {
		t.Error("it is ready before it has asked Redis")
	}
	for _, err := range []error{r.Sync(t.Context()), r.Apply(t.Context(), []clients.Change{ban("y")})} {
		if !errors.Is(err, store.ErrScriptRefused) || !strings.Contains(err.Error(), "lacks +hget +hset") || !r.Ready() {
			t.Errorf("ready: %t; the error is %v", r.Ready(), err)
		}
	}
}

func TestRecordsThroughARealFailover(t *testing.T) {
	sentinel := testenv.StartSentinel(t, testenv.RedisOptions{}, "")
	cluster := testenv.StartCluster(t, testenv.RedisOptions{}, true)
	for name, c := range map[string]struct {
		url, prefix string
		master      *testenv.Redis
	}{
		"sentinel": {url: sentinel.URL(), master: sentinel.Master},
		"cluster":  {url: cluster.URL(), prefix: "{b}", master: cluster.Masters[0]}, // {b} is a slot of the first master
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, setup{redis: at(t, c.url), prefix: c.prefix, timeout: second})
			a, b := f.replica(), f.replica()
			f.apply(a, ban("x"), ban("y"))
			f.sync(b)
			if len(c.master.Keys()) != 2 {
				t.Fatal("the records are not on the master that is about to fail")
			}
			c.master.Kill()
			if err := a.Apply(t.Context(), []clients.Change{ban("z")}); err == nil || outline(a) != "x: ban; y: ban" {
				t.Fatalf("with Redis down, the error is %v and the records are %q", err, outline(a))
			}
			testenv.Await(t, "the failover", func() bool {
				return b.Apply(t.Context(), []clients.Change{unban("y")}) == nil && a.Sync(t.Context()) == nil
			})
			f.want("x: ban", a, b, f.replica())
		})
	}
}
