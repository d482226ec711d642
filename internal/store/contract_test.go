package store_test

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	_ "time/tzdata"

	"rls/internal/limiter"
	"rls/internal/limiter/script"
	"rls/internal/testenv"
)

var contract = map[string]func(*rig){
	"an anchor moves fixed windows and keeps the usage": func(r *rig) {
		calendar := limiter.Limit{Algorithm: limiter.Fixed, Count: 2, Window: 30 * day, Months: 1}
		anchored := calendar
		anchored.Anchor = time.Date(2026, 10, 30, 15, 0, 0, 0, time.UTC).UnixMilli() // the 31st in Tokyo
		anchored.AnchorOffset = 9 * 3600
		r.admit(1, r.charge("a", calendar))
		r.wantUsed(1, r.charge("a", anchored))
		r.set("2027-02-27T14:00:00Z")
		r.admit(2, r.charge("a", anchored))
		r.deny(hour, r.charge("a", anchored))
		r.pass(hour)
		r.admit(2, r.charge("a", anchored))
		r.deny(31*day, r.charge("a", anchored))

		hourly := limiter.Limit{Algorithm: limiter.Fixed, Count: 1, Window: hour}
		hourly.Anchor = time.Date(2030, 1, 1, 0, 20, 0, 0, time.UTC).UnixMilli()
		r.admit(1, r.charge("b", hourly))
		r.deny(20*minute, r.charge("b", hourly))
	},
	"no second allowance at the turn of a minute": func(r *rig) {
		c := r.charge("a", per(10, minute))
		r.set("2027-01-02T10:00:59.2Z")
		r.admit(10, c)
		r.set("2027-01-02T10:01:00.2Z")
		r.deny(59*second, c)
	},
	"a day in a time zone may have 25 hours, also for a release": func(r *rig) {
		berlin, err := time.LoadLocation("Europe/Berlin")
		testenv.Must(r, err)
		c := r.charge("a", limiter.Limit{Algorithm: limiter.Fixed, Count: 2, Window: day, Zone: berlin}).releasedOn("4xx")
		r.set("2027-10-30T23:59:59+02:00")
		r.admit(2, c)
		r.deny(second, c)
		r.pass(second)
		r.release(r.admit(2, c).Token, "4xx", 1)
		r.admit(1, c)
		r.deny(25*hour, c)
		r.set("2027-11-01T00:00:00+01:00")
		r.admit(2, c)
		r.deny(day, c)
	},
	"a slot comes free on its millisecond": func(r *rig) {
		c := r.charge("a", per(128, minute))
		for range 128 {
			r.admit(1, c)
			r.pass(7 * ms)
		}
		r.pass(minute - 128*7*ms - ms)
		r.deny(ms, c)
		r.pass(ms)
		r.admit(1, c)
		r.deny(7*ms, c)
	},
	"a new client gets exactly its limit": func(r *rig) {
		c := r.charge("a", per(1, minute))
		if first := r.admit(1, c).Results[0]; first != (limiter.Result{Used: 1, Reset: minute, Charged: true}) {
			r.Fatalf("got %+v", first)
		}
		r.deny(minute, c)
	},
	"a denied call costs nothing on its other counters": func(r *rig) {
		group, route := r.charge("group", per(10, minute)), r.charge("route", per(3, second))
		r.admit(3, group, route)
		r.deny(second, group, route)
		if got := r.deny(second, group, route).Results[0]; got != (limiter.Result{Used: 3, Reset: minute}) {
			r.Fatalf("the counter that had room says %+v", got)
		}
		r.wantUsed(3, group)
	},
	"the wait is that of the slowest limit, and for the whole cost": func(r *rig) {
		short, long := r.charge("a", per(3, second)), r.charge("a", per(3, hour)).joined()
		for range 3 {
			r.admit(1, short, long)
			r.pass(100 * ms)
		}
		r.deny(hour-300*ms, short, long)
		r.deny(hour-200*ms, long.costing(2))
		r.deny(limiter.Never, long.costing(4))
		r.deny(limiter.Never, r.charge("b", per(0, hour)))
		r.deny(limiter.Never, long.costing(math.MaxUint64))
	},
	"spent costs are recorded past the limit, and add up": func(r *rig) {
		c, other := r.charge("a", per(1000, hour)), r.charge("b", per(0, hour))
		r.admit(1, c.look())
		r.deny(limiter.Never, c.spending(1200))
		r.deny(hour, c.look())
		r.pass(hour)
		r.deny(limiter.Never, c.spending(300), c.spending(200), other)
		r.wantUsed(500, c)
	},
	"a spent cost that had room still lengthens the wait": func(r *rig) {
		tokens, calls := r.charge("a", per(1000, hour)), r.charge("b", per(1, second))
		r.admit(1, calls)
		r.deny(hour, tokens.spending(600), calls)
	},
	"a counter named twice pays the larger cost": func(r *rig) {
		c := r.charge("a", per(10, minute))
		r.admit(1, c, c.costing(4), c.costing(2))
		r.wantUsed(4, c)
	},
	"a refund is never over, and stops at zero": func(r *rig) {
		a, b := r.charge("a", per(5, minute)), r.charge("b", per(2, minute))
		r.admit(5, a)
		r.decide(b.spending(9))
		if got := r.admit(1, a.refund(3), b.refund(3)).Results; got[0].Used != 2 || got[1].Used != 6 || got[1].Over {
			r.Fatalf("got %+v", got)
		}
		r.admit(1, a.refund(100), b.refund(math.MaxUint64))
		r.admit(5, a)
		r.deny(minute, a)
		r.wantUsed(0, b)
	},
	"counts go past 32 bits": func(r *rig) {
		c := r.charge("a", per(30_000_000_000, 30*day))
		r.admit(1, c.costing(29_999_999_999))
		r.pass(day)
		r.admit(1, c)
		r.deny(29*day, c)
		most := r.charge("b", per(script.MaxCount, minute))
		r.admit(1, most.costing(script.MaxCount-1))
		r.admit(1, most)
		r.deny(minute, most)
		r.decide(most.spending(math.MaxUint64))
		r.wantUsed(script.MaxCount, most)
	},
	"a count survives a change of its limit": func(r *rig) {
		r.admit(5, r.charge("a", per(5, minute)))
		r.admit(3, r.charge("a", per(8, minute)))
		r.deny(minute, r.charge("a", per(8, minute)))
	},
	"a clock that steps back frees nothing, and makes no wait longer than the window": func(r *rig) {
		fixed := limiter.Limit{Algorithm: limiter.Fixed, Count: 10, Window: second}
		for _, limit := range []limiter.Limit{per(10, second), fixed, bucket(10, second, 10)} {
			c := r.charge("a", limit)
			r.admit(1, c.costing(4))
			r.pass(30 * minute)
			r.admit(1, c.costing(3))
			r.pass(ms)
			r.admit(1, c.costing(7))
			r.pass(-30*minute - ms)
			call := r.decide(c.costing(10))
			if !call.Denied || call.RetryAfter > second || call.RetryAfter < second-ms {
				r.Fatalf("%+v: after the step back, got %+v", limit, call.Verdict)
			}
			r.pass(second)
			r.admit(1, c.costing(10))
		}
	},
	"a clock that steps back over a boundary gives no second allowance": func(r *rig) {
		c := r.charge("a", limiter.Limit{Algorithm: limiter.Fixed, Count: 2, Window: hour})
		r.admit(2, c)
		r.pass(-50 * ms)
		r.deny(hour, c)
		r.pass(minute)
		r.deny(hour-minute, c)
	},
	"a token finds its hit when replicas have different limits": func(r *rig) {
		small := r.charge("a", per(100, minute)).releasedOn("x")
		large := r.charge("a", per(1000, minute)).releasedOn("x")
		var tokens []string
		for i := range 200 {
			c := large
			if i < 100 && i%2 == 0 {
				c = small
			}
			tokens = append(tokens, r.admit(1, c).Token)
			r.pass(ms)
		}
		for _, token := range tokens {
			r.release(token, "x", 1)
		}
		r.wantUsed(0, small)
	},
	"a request's own limit does not refill a bucket for a slower one": func(r *rig) {
		for _, slow := range []check{r.charge("a", bucket(2, hour, 2)), r.charge("b", bucket(2, hour, 2)).overriding(2)} {
			fast := slow.overriding(4_000_000_000)
			r.admit(2, slow)
			for range 3 {
				r.pass(second)
				r.admit(1, fast.costing(1_000_000))
			}
			r.pass(second)
			r.admit(1, fast)
			r.deny(hour-4*second, slow)
			r.pass(hour - 4*second)
			r.admit(2, slow)
		}
	},
	"all limits on a bucket share its tokens": func(r *rig) {
		c := r.charge("a", bucket(10, hour, 10))
		r.admit(5, c.overriding(5))
		r.admit(1, c.overriding(6))
		r.admit(1, c.overriding(7))
		r.admit(3, c)
		r.wantUsed(10, c)
		r.decide(c.overriding(9).spending(2))
		r.wantUsed(12, c.overriding(9))
		r.admit(1, c.refund(math.MaxUint64))
		r.wantUsed(0, c.overriding(9))
	},
	"a slow limit gets its rate and no more beside a fast one": func(r *rig) {
		slow := r.charge("a", bucket(10, hour, 10))
		admitted := 0
		for range 300 {
			r.admit(1, slow.overriding(1_000_000))
			r.pass(second)
			if !r.decide(slow).Denied {
				admitted++
			}
			r.pass(minute - second)
		}
		if admitted < 30 || admitted > 60 {
			r.Errorf("in five hours, %d were admitted", admitted)
		}
	},
	"a quota that is over leaves the call's other counters charged": func(r *rig) {
		empty := r.charge("a", per(0, minute)).in(limiter.Quota)
		quota := r.charge("b", per(2, minute)).in(limiter.Quota)
		enforced := r.charge("c", per(9, minute))
		r.admit(2, empty, quota, enforced)
		r.deny(minute, empty, quota, enforced)
		r.wantUsed(2, enforced)
		r.deny(minute, quota, r.charge("d", per(9, minute)).in(limiter.Quota).refund(1))
	},
	"quotas deny only together, and those with room are charged": func(r *rig) {
		small, large := r.charge("a", per(1, minute)).in(limiter.Quota), r.charge("b", per(3, hour)).in(limiter.Quota)
		r.admit(3, small, large)
		r.deny(minute, small, large)
		r.wantUsed(1, small)
	},
	"a shadow counts as if it were enforced, and denies nothing": func(r *rig) {
		shadow, wide, enforced := r.charge("a", per(2, minute)).in(limiter.Shadow), r.charge("a", per(9, hour)).in(limiter.Shadow).joined(), r.charge("b", per(4, minute))
		if !r.admit(4, shadow, wide, enforced).Results[0].Over {
			r.Fatal("the shadow is not over")
		}
		r.wantUsed(2, wide)
		r.pass(minute)
		r.deny(limiter.Never, shadow, r.charge("c", per(0, minute)))
		r.wantUsed(0, shadow)
	},
	"a token gives back its own hits, once, on any replica": func(r *rig) {
		a, b := r.charge("a", per(3, minute)).releasedOn("4xx"), r.charge("b", per(3, second)).releasedOn("5xx")
		first := r.admit(1, a, b).Token
		r.pass(10 * ms)
		middle := r.admit(1, a, b).Token
		r.pass(10 * ms)
		r.admit(1, a, b)
		if denied := r.deny(minute-20*ms, a, b); denied.Token != "" || len(first) != 32 || first == middle {
			r.Fatalf("tokens %q, %q, and %q on a denial", first, middle, denied.Token)
		}
		r.Limiter = r.replica()
		r.release(first, "4xx", 1)
		r.release(first, "4xx", 0)
		r.release("unknown", "4xx", 0)
		r.wantUsed(3, b)
		r.admit(1, a)
		r.deny(minute-10*ms, a)
	},
	"a token is void once its hits have aged out, or after an hour": func(r *rig) {
		short, long := r.charge("a", per(1, minute)).releasedOn("x"), r.charge("b", per(1, day)).releasedOn("x")
		early, late := r.admit(1, short).Token, r.admit(1, long).Token
		r.pass(hour)
		r.admit(1, short)
		r.release(early, "x", 0)
		r.release(late, "x", 0)
		r.wantUsed(1, short)
		r.wantUsed(1, long)
	},
	"a token whose hit is gone takes no other call's": func(r *rig) {
		c := r.charge("a", per(5, minute)).releasedOn("x")
		token := r.admit(1, c).Token
		r.admit(1, c.refund(1))
		r.pass(ms)
		r.admit(1, c)
		r.release(token, "x", 1)
		r.wantUsed(1, c)
	},
	"a token finds its hit in a merged cell": func(r *rig) {
		c := r.charge("a", per(1000, 50*second)).releasedOn("x")
		token := r.admit(1, c.costing(7)).Token
		for range 5 {
			r.pass(400 * ms)
			r.admit(1, c)
		}
		r.release(token, "x", 1)
		r.wantUsed(5, c)
	},
	"fixed windows follow the calendar": func(r *rig) {
		for _, c := range []struct {
			limit    limiter.Limit
			now, end string
		}{
			{limiter.Limit{Months: 1, Window: 30 * day}, "2027-01-31T23:00:00Z", "2027-02-01T00:00:00Z"},
			{limiter.Limit{Months: 1, Window: 30 * day}, "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"},
			{limiter.Limit{Months: 3, Window: 90 * day}, "2028-11-15T00:00:00Z", "2029-01-01T00:00:00Z"},
			{limiter.Limit{Months: 12, Window: 365 * day}, "2100-02-28T00:00:00Z", "2101-01-01T00:00:00Z"},
			{limiter.Limit{Window: 7 * day}, "2102-01-01T12:00:00Z", "2102-01-02T00:00:00Z"}, // a Sunday
			{limiter.Limit{Window: 10 * minute}, "2103-01-01T12:34:56Z", "2103-01-01T12:40:00Z"},
		} {
			c.limit.Algorithm, c.limit.Count = limiter.Fixed, 2
			r.set(c.end)
			end := r.now.Load()
			r.set(c.now)
			check := r.charge("a", c.limit)
			r.admit(2, check)
			r.deny(time.Duration(end-r.now.Load())*ms, check)
			r.now.Store(end - 1)
			r.deny(ms, check)
			r.pass(ms)
			r.admit(2, check)
			r.admit(1, check.refund(2))
		}
	},
	"a bucket starts full, and loses no fraction of a token": func(r *rig) {
		c := r.charge("a", limiter.Limit{Algorithm: limiter.TokenBucket, Count: 3, Window: second, Burst: 5})
		r.admit(5, c)
		for _, wait := range []time.Duration{334 * ms, 333 * ms, 333 * ms} {
			r.deny(wait, c)
			r.pass(wait)
			r.admit(1, c)
		}
		r.pass(hour)
		token := r.admit(5, c.releasedOn("x")).Token
		r.release(token, "x", 1)
		r.admit(1, c)
		r.deny(334*ms, c)
	},
	"replicas together admit exactly the limit": func(r *rig) {
		var admitted atomic.Int64
		var calls sync.WaitGroup
		tight, loose := r.charge("a", per(40, minute)), r.charge("b", per(1000, second))
		for _, l := range []*limiter.Limiter{r.Limiter, r.replica()} {
			for range 100 {
				calls.Go(func() {
					if call, err := decide(l, loose, tight); err != nil {
						r.Error(err)
					} else if !call.Denied {
						admitted.Add(1)
					}
				})
			}
		}
		calls.Wait()
		if admitted.Load() != 40 {
			r.Fatalf("%d were admitted", admitted.Load())
		}
		r.wantUsed(40, loose)
	},
	"a call may have thousands of counters": func(r *rig) {
		checks := make([]check, 1500)
		for i := range checks {
			checks[i] = r.charge(fmt.Sprint(i), per(uint64(1+i), minute))
		}
		r.admit(1, checks...)
		r.deny(minute, checks...)
		r.wantUsed(1, checks[1499])
	},
	"keys are hashes that expire, and stay small": func(r *rig) {
		c := r.charge("192.0.2.1", per(5, hour))
		for range 500 {
			r.decide(c.spending(1<<40).in(limiter.Quota), r.charge("b", per(1, hour)).look().in(limiter.Quota))
			r.pass(7 * second)
		}
		r.admit(1, r.charge("someone@example.com", per(5, minute)).releasedOn("x"))
		found := 0
		for _, server := range r.servers {
			for _, key := range server.Keys() {
				if !strings.HasPrefix(key, r.prefix) {
					continue
				}
				found++
				value := server.Do("get", key)
				if len(key) != len(r.prefix)+24 || len(value) > 2500 || strings.Contains(value, "example") || server.Do("pttl", key) == "-1" {
					r.Errorf("%s has %d bytes and the TTL %s", key, len(value), server.Do("pttl", key))
				}
			}
		}
		if r.servers != nil && found != 3 {
			r.Errorf("found %d keys, want two counters and a receipt", found)
		}
	},
}
