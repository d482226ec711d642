package limiter

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"rls/internal/store/embedded"
)

// rig is a Limiter on the embedded store and a virtual clock. The tests of counting itself are in
// internal/store, where they run on every store.
type rig struct {
	*testing.T
	*Limiter
	elapsed atomic.Int64
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t}
	clock := func() time.Time { return time.Unix(1_800_000_000, r.elapsed.Load()) }
	r.Limiter = New(Options{Store: embedded.New(clock), Clock: clock, Timeout: time.Minute})
	t.Cleanup(func() { r.Close() })
	return r
}

func (r *rig) pass(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) charge(client string, count uint64, window time.Duration) Check {
	limit := Limit{Count: count, Window: window}
	return Check{Key: r.Key([]byte(client), limit), Limit: limit, Cost: 1}
}

func (r *rig) decide(check Check) *Call {
	r.Helper()
	call := &Call{Checks: []Check{check}}
	if err := r.Decide(r.Context(), call); err != nil {
		r.Fatal(err)
	}
	return call
}

func (r *rig) admit(check Check) {
	r.Helper()
	if call := r.decide(check); call.Denied {
		r.Fatalf("denied: %+v", call.Verdict)
	}
}

func (r *rig) refund(check Check) {
	check.Kind = Refund
	r.decide(check)
}

// flood makes calls that are denied, and reports whether the last came from the cache.
func (r *rig) flood(check Check) (cached bool) {
	r.Helper()
	for range 10 {
		r.decide(check)
	}
	call := r.decide(check)
	if !call.Denied {
		r.Fatal("the flood was admitted")
	}
	return call.Cached
}

func TestFloodIsAnsweredFromTheCacheWithTrueWaits(t *testing.T) {
	r := newRig(t)
	check := r.charge("a", 1, time.Minute)
	r.admit(check)
	asked := 0
	for i := range 10_000 {
		call := r.decide(check)
		if want := time.Minute - time.Duration(i)*time.Millisecond; call.RetryAfter != want {
			t.Fatalf("the wait is %v, want %v", call.RetryAfter, want)
		}
		if !call.Cached {
			asked++
		}
		r.pass(time.Millisecond)
	}
	if asked > 55 {
		t.Errorf("in 10 s the store was asked %d times", asked)
	}
}

func TestCachedDenialEnds(t *testing.T) {
	for name, end := range map[string]func(r *rig, check *Check){
		"with the wait":    func(r *rig, _ *Check) { r.pass(500 * time.Millisecond) },
		"at another limit": func(_ *rig, check *Check) { check.Limit.Count = 2 },
		"at a reload": func(r *rig, check *Check) {
			r.refund(*check)
			r.ForgetDenials()
		},
		"250 ms after a refund": func(r *rig, check *Check) {
			r.refund(*check)
			r.pass(250 * time.Millisecond)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			check := r.charge("a", 1, time.Second)
			r.admit(check)
			r.pass(500 * time.Millisecond)
			if !r.flood(check) {
				t.Fatal("the denial was not cached")
			}
			end(r, &check)
			r.admit(check)
		})
	}
}

func TestCachedDenialNeverOutlastsAShortWait(t *testing.T) {
	r := newRig(t)
	check := r.charge("a", 1, time.Second)
	r.admit(check)
	r.pass(900 * time.Millisecond)
	if !r.flood(check) {
		t.Fatal("the denial was not cached")
	}
	r.pass(100 * time.Millisecond)
	r.admit(check)
}

func TestSomeDenialsAreNeverCached(t *testing.T) {
	r := newRig(t)
	spent := r.charge("a", 5, time.Hour)
	spent.Kind = Spent
	spent.Cost = 2
	if r.flood(spent) {
		t.Error("the denial of a spent cost was cached")
	}
	inFlight := r.charge("a", 5, time.Hour)
	inFlight.InFlight = true
	if r.flood(inFlight) {
		t.Error("the denial of a request in flight was cached")
	}
	if used := r.decide(inFlight).Results[0].Used; used != 22 {
		t.Errorf("%d were recorded, want all 22", used)
	}
}

func TestDenialCacheIsBounded(t *testing.T) {
	r := newRig(t)
	for i := range 50_000 {
		r.denials.put(&Call{Checks: []Check{r.charge(fmt.Sprint(i), 0, time.Hour)}}, time.Time{})
	}
	for i := range r.denials.stripes {
		if size := len(r.denials.stripes[i].denials); size != denialsPerStripe {
			t.Fatalf("a stripe has %d denials", size)
		}
	}
}
