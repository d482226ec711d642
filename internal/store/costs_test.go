package store_test

import (
	"time"

	"rls/internal/limiter"
)

// admittedOf makes a call at each interval, and returns how many were admitted in each half of the time.
func (r *rig) admittedOf(calls int, interval time.Duration, checks ...check) (early, late int) {
	r.Helper()
	for i := range calls {
		switch {
		case r.decide(checks...).Denied:
		case i < calls/2:
			early++
		default:
			late++
		}
		r.pass(interval)
	}
	return early, late
}

var costCases = map[string]func(*rig){
	"a client that retries with a cost is not locked out": func(r *rig) {
		// The limits allow two such calls a second, which is ten in each half.
		for name, c := range map[string]check{
			"sliding":  r.charge("a", per(10, second)).spending(5),
			"fixed":    r.charge("a", limiter.Limit{Algorithm: limiter.Fixed, Count: 10, Window: second}).spending(5),
			"bucket":   r.charge("a", bucket(10, second, 10)).spending(5),
			"calendar": r.charge("b", per(10, second)).spending(5).byCalendar(),
		} {
			early, late := r.admittedOf(40, 250*ms, c)
			if late < 6 || early+late > 22 {
				r.Errorf("%s: %d were admitted in the first five seconds, and %d in the next", name, early, late)
			}
		}
	},
	"two limits that are overdrawn in turn do not lock a client out": func(r *rig) {
		for name, limit := range map[string]limiter.Limit{"sliding": per(10, second), "bucket": bucket(10, second, 10)} {
			first := r.charge("a", limit).spending(5)
			other := r.charge("b", limit).spending(5)
			r.admit(2, first)
			r.pass(600 * ms)
			r.admit(2, other)
			if _, late := r.admittedOf(200, 50*ms, first, other); late < 4 {
				r.Errorf("%s: %d were admitted in the last five seconds", name, late)
			}
		}
	},
	"the cost of a denied call is recorded in full, and expires with the newest hit": func(r *rig) {
		c := r.charge("a", per(1000, hour))
		r.pass(10 * minute)
		r.admit(1, c.spending(900))
		r.pass(20 * minute)
		r.deny(40*minute, c.spending(500))
		r.wantUsed(1400, c)
		r.pass(40*minute - ms)
		r.deny(ms, c.look())
		r.pass(ms)
		r.wantUsed(0, c)
	},
	"on an empty counter, the cost of a denied call expires with the calendar window": func(r *rig) {
		c := r.charge("a", per(1000, hour))
		r.pass(45 * minute)
		r.deny(limiter.Never, c.spending(1200))
		r.deny(15*minute, c.look())
	},
	"a cost that had room counts as denied if another counter denies": func(r *rig) {
		blocked := r.charge("blocked", per(0, hour))
		for client := range "abcdefgh" { // on Cluster, some of these are on another node
			c := r.charge(string(rune('a'+client)), per(1000, hour))
			r.admit(1, c.spending(100))
			r.pass(minute)
			r.deny(limiter.Never, c.spending(100), blocked)
			r.deny(59*minute, c.costing(1000))
			r.wantUsed(200, c)
		}
	},
	"the cost of an admitted call keeps its window, even on a quota that is over": func(r *rig) {
		over := r.charge("a", per(10, hour)).in(limiter.Quota)
		r.pass(45 * minute)
		r.admit(1, over.spending(20), r.charge("b", per(10, hour)).in(limiter.Quota))
		r.deny(hour, over.look())
	},
	"a calendar cost expires with the calendar window, among sliding hits": func(r *rig) {
		c := r.charge("a", per(10, hour))
		r.pass(30 * minute)
		r.admit(1, c)
		r.pass(minute)
		r.admit(1, c.spending(6).byCalendar())
		r.admit(1, c)
		r.deny(29*minute, c.spending(6).byCalendar())
		r.wantUsed(14, c)
		r.pass(29 * minute)
		r.wantUsed(2, c)
		r.pass(30 * minute)
		r.wantUsed(1, c)
	},
	"a monthly calendar cost lasts until the month ends": func(r *rig) {
		c := r.charge("a", limiter.Limit{Count: 10, Window: 30 * day, Months: 1})
		r.set("2027-03-01T00:00:00Z")
		r.admit(1, c.spending(10).byCalendar())
		r.deny(31*day, c.look())
	},
	"an overdrawn bucket gives no more than a fixed window would": func(r *rig) {
		c := r.charge("a", bucket(1, second, 100))
		spent := 0
		for range 1000 {
			if !r.decide(c.look()).Denied {
				r.decide(c.spending(500))
				spent++
			}
			r.pass(second)
		}
		if spent != 10 {
			r.Errorf("in ten times the bucket's refill time, %d looks were admitted", spent)
		}
	},
	"an overdrawn bucket opens no sooner than its tokens are back": func(r *rig) {
		c := r.charge("a", bucket(60, hour, 60))
		r.pass(59 * minute)
		r.admit(1, c.spending(50))
		r.deny(50*minute, c.spending(20))
		r.pass(50*minute - ms)
		r.wantUsed(70, c)
		r.pass(ms)
		r.wantUsed(0, c)
	},
	"a refund cancels a cost of the same call, and the wait stays true": func(r *rig) {
		tokens := r.charge("a", per(1000, hour))
		calls := r.charge("b", per(1, minute))
		r.admit(1, calls)
		result := r.deny(minute, tokens.spending(1200), tokens.refund(1200), calls).Results[0]
		if result.Over || result.Retry != 0 || result.Used != 0 {
			r.Errorf("the cancelled cost has the result %+v", result)
		}
		r.admit(1, tokens.refund(100), tokens.spending(300), tokens.refund(50))
		r.wantUsed(250, tokens)
	},
	"a token gives back a spent cost": func(r *rig) {
		c := r.charge("a", per(1000, hour)).releasedOn("x")
		r.pass(minute)
		r.admit(1, c)
		for _, spent := range []check{c.spending(70), c.spending(70).byCalendar()} {
			r.pass(ms)
			r.release(r.admit(1, spent).Token, "x", 1)
			r.wantUsed(1, c)
		}
	},
}
