package limiter

import (
	"fmt"
	"testing"
	"time"
)

func TestFloodIsAnsweredFromMemory(t *testing.T) {
	r := newRig(t, deployment{})
	c := r.charge("a", per(1, minute))
	r.admit(1, c)
	asked := 0
	for i := range 10_000 {
		if !r.deny(minute-time.Duration(i)*ms, c).Remembered {
			asked++
		}
		r.pass(ms)
	}
	if asked > 55 {
		t.Errorf("in 10 s the store was asked %d times", asked)
	}
}

func TestFloodMemoryEnds(t *testing.T) {
	for name, end := range map[string]func(r *rig, c Check) Check{
		"with the wait": func(r *rig, c Check) Check {
			r.pass(100 * ms)
			return c
		},
		"at another limit": func(r *rig, _ Check) Check { return r.charge("a", per(2, second)) },
		"at a reload": func(r *rig, c Check) Check {
			r.decide(c.as(Refund, 1))
			r.ForgetDenials()
			return c
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, deployment{})
			c := r.charge("a", per(1, second))
			r.admit(1, c)
			r.pass(900 * ms)
			flood(r, c, true)
			r.admit(1, end(r, c))
		})
	}
}

func flood(r *rig, c Check, wantRemembered bool) {
	r.Helper()
	for range 10 {
		r.decide(c)
	}
	if call := r.decide(c); !call.Denied || call.Remembered != wantRemembered {
		r.Fatalf("denied %t, remembered %t", call.Denied, call.Remembered)
	}
}

func TestSlotGivenBackIsSeenWithin250ms(t *testing.T) {
	r := newRig(t, deployment{})
	c := r.charge("a", per(1, hour))
	r.admit(1, c)
	flood(r, c, true)
	r.decide(c.as(Refund, 1))
	r.pass(250 * ms)
	r.admit(1, c)
}

func TestSomeDenialsAreNeverRemembered(t *testing.T) {
	r := newRig(t, deployment{})
	c := r.charge("a", per(5, hour))
	flood(r, c.as(Spent, 2), false)
	r.used(22, c)
	c.Volatile = true
	flood(r, c, false)
}

func TestFloodMemoryIsBounded(t *testing.T) {
	r := newRig(t, deployment{})
	for i := range 50_000 {
		r.flood.remember(&Call{Checks: []Check{r.charge(fmt.Sprint(i), per(0, hour))}}, 0)
	}
	for i := range r.flood.shards {
		if n := len(r.flood.shards[i].denials); n != floodShardSize {
			t.Fatalf("a shard has %d denials", n)
		}
	}
}
