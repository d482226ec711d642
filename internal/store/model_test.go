package store_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"rls/internal/limiter"
)

func TestMain(m *testing.M) {
	// The calls are the same on every run. -rapid.seed and -rapid.checks try others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// exactLimit is the largest limit whose hits are never merged.
const exactLimit = 128

// hit is a cost that a window counts. Its expiry is known to lie between two bounds, which differ
// only where hits may have been merged, or the clock has stepped back.
type hit struct {
	earliest, latest int64
	cost             uint64
	token            string
	// underLargeLimit says that a release looks for the hit in its whole cell.
	underLargeLimit bool
}

// modelCounter is a counter as the promises describe it.
type modelCounter struct {
	name  string
	limit limiter.Limit
	// counts are the numbers that its limit may change to.
	counts []uint64
	// releases says that its hits come back by token. Otherwise they come back by refund.
	releases bool
	// calendar says that its spent costs expire with the calendar window.
	calendar bool

	// A window has hits. ghosts are hits that were given back, but that the store may still count.
	hits, ghosts []hit
	// slack is how late a merged hit may expire. It is 0 until the counter has had a large limit.
	slack int64

	// A bucket has a debt, in tokens times milliseconds, as of debtAt.
	debt, debtAt    int64
	overdraft       uint64
	overdraftExpiry int64
}

func (c *modelCounter) isBucket() bool { return c.limit.Algorithm == limiter.TokenBucket }

func (c *modelCounter) window() int64 { return c.limit.Window.Milliseconds() }

func endOfWindow(now, window int64) int64 { return now - now%window + window }

// bounds returns the hits that must be counted (promise 1) and those that may be (promise 2).
func (c *modelCounter) bounds(now int64) (least, most uint64) {
	if c.isBucket() {
		c.refill(now)
		used := uint64((c.debt+c.window()-1)/c.window()) + c.overdraft
		return used, used
	}
	for i, h := range c.hits {
		if h.earliest <= now {
			c.hits[i].earliest = 0 // the store may have dropped it, and a step back does not bring it back
		} else {
			least += h.cost
		}
	}
	for _, h := range slices.Concat(c.hits, c.ghosts) {
		if h.latest+c.slack > now {
			most += h.cost
		}
	}
	return least, most
}

func (c *modelCounter) refill(now int64) {
	c.debt = max(c.debt-(now-c.debtAt)*int64(c.limit.Count), 0)
	c.debtAt = now
	if c.overdraftExpiry <= now {
		c.overdraft = 0
	}
}

func (c *modelCounter) add(now int64, h hit, spent, denied bool) {
	if c.isBucket() {
		c.addToBucket(now, h.cost, denied)
		return
	}
	h.underLargeLimit = c.limit.Count > exactLimit
	switch {
	case spent && c.calendar, c.limit.Algorithm == limiter.Fixed && !denied:
		h.earliest = endOfWindow(now, c.window())
		h.latest = h.earliest
	case denied:
		h.earliest, h.latest = c.deniedExpiry(now)
	default:
		h.earliest = now + c.window()
		h.latest = h.earliest
	}
	c.hits = append(c.hits, h)
}

// deniedExpiry is that of the newest hit, or the end of the calendar window if the counter is empty.
func (c *modelCounter) deniedExpiry(now int64) (earliest, latest int64) {
	for _, h := range c.hits {
		earliest = max(earliest, h.earliest)
	}
	for _, h := range slices.Concat(c.hits, c.ghosts) {
		latest = max(latest, h.latest)
	}
	calendarEnd := endOfWindow(now, c.window())
	switch {
	case latest+c.slack <= now:
		return calendarEnd, calendarEnd
	case earliest <= now: // it is not known whether the counter is empty
		return 0, max(latest, calendarEnd)
	}
	return earliest, latest
}

func (c *modelCounter) addToBucket(now int64, cost uint64, denied bool) {
	if !denied {
		c.debt += int64(cost) * c.window()
		return
	}
	count := int64(c.limit.Count)
	if c.overdraft == 0 {
		windowsToFill := (int64(c.limit.Burst) + count - 1) / count
		c.overdraftExpiry = endOfWindow(now, windowsToFill*c.window())
	}
	c.overdraft += cost
	if used, _ := c.bounds(now); used > c.limit.Burst {
		c.overdraftExpiry = max(c.overdraftExpiry, now+(c.debt+count-1)/count)
		c.overdraft = used
		c.debt = 0
	}
}

// refund takes off the hits that expire last.
func (c *modelCounter) refund(now int64, cost uint64) {
	least, most := c.bounds(now)
	if c.isBucket() {
		fromOverdraft := min(cost, c.overdraft)
		c.overdraft -= fromOverdraft
		c.debt = max(c.debt-int64(cost-fromOverdraft)*c.window(), 0)
		return
	}
	uncertain := least != most || slices.ContainsFunc(c.hits, func(h hit) bool { return h.earliest > now && h.earliest != h.latest })
	slices.SortStableFunc(c.hits, func(a, b hit) int { return cmp.Compare(a.earliest, b.earliest) })
	for i, h := range slices.Backward(c.hits) {
		if h.earliest > now {
			h.cost = min(cost, h.cost)
			cost -= h.cost
			c.hits[i].cost -= h.cost
			if uncertain { // the store may have taken other hits in their place
				c.ghosts = append(c.ghosts, h)
			}
		}
	}
	c.hits = slices.DeleteFunc(c.hits, func(h hit) bool { return h.cost == 0 })
	if c.slack > 0 { // what is left of a merged entry keeps that entry's expiry
		for i, h := range c.hits {
			c.hits[i].latest = max(h.latest, endOfWindow(h.latest, c.slack)-c.slack)
		}
	}
}

// stepBack notes that any hit now expires within one window, if the store looks at it.
func (c *modelCounter) stepBack(now int64) {
	for i, h := range c.hits {
		c.hits[i].earliest = min(h.earliest, now+c.window())
	}
}

func (c *modelCounter) release(now int64, token string) {
	c.bounds(now)
	c.hits = slices.DeleteFunc(c.hits, func(h hit) bool {
		if h.token != token || h.earliest <= now {
			return false
		}
		// The store may miss a hit that has moved: by a step back, or in a log that was too long to stay exact.
		if h.earliest != h.latest || c.slack > 0 && !h.underLargeLimit {
			c.ghosts = append(c.ghosts, h)
		}
		return true
	})
}

// model makes random calls, and holds each answer against its own counters.
type model struct {
	*rig
	counters []*modelCounter
	tokens   []string
}

func checkModel(t *testing.T, r *rig) {
	run := 0
	rapid.Check(t, func(t *rapid.T) {
		run++
		fixed := limiter.Limit{Algorithm: limiter.Fixed, Count: 6, Window: 10 * second}
		m := &model{rig: r, counters: []*modelCounter{
			{limit: per(3, second), counts: []uint64{0, 1, 3, 8}},
			{limit: per(5, minute), counts: []uint64{2, 5, 128}, releases: true},
			{limit: per(200, minute), counts: []uint64{129, 200, 400}},
			{limit: per(128, 10*second), counts: []uint64{100, 128, 150}, releases: true},
			{limit: per(20, 5*second), counts: []uint64{10, 20}, calendar: true},
			{limit: fixed, counts: []uint64{4, 6}, releases: true},
			{limit: bucket(7, 3*second, 10), counts: []uint64{7}},
		}}
		for i, c := range m.counters {
			c.name = fmt.Sprint(run, "/", i)
		}
		// An action that is listed several times is picked more often.
		t.Repeat(map[string]func(*rapid.T){
			"call": m.call, "call again": m.call, "call once more": m.call, "refund": m.refund, "release": m.releaseOne,
			"change a limit": m.changeLimit, "wait": m.wait, "wait again": m.wait, "step back": m.stepBack,
		})
	})
}

func (m *model) pick(t *rapid.T) *modelCounter {
	return m.counters[rapid.IntRange(0, len(m.counters)-1).Draw(t, "counter")]
}

func (m *model) wait(t *rapid.T) {
	most := rapid.SampledFrom([]int64{3, 300, 3000, 61_000}).Draw(t, "scale")
	m.now.Add(rapid.Int64Range(1, most).Draw(t, "ms"))
}

func (m *model) stepBack(t *rapid.T) {
	if rapid.IntRange(0, 9).Draw(t, "seldom") != 5 {
		t.Skip()
	}
	for _, c := range m.counters {
		c.bounds(m.now.Load())
	}
	now := m.now.Add(-rapid.Int64Range(1, 5000).Draw(t, "ms"))
	// The model's bucket knows only a clock that goes forward. Old tokens are dropped, since a
	// receipt that Redis would have expired comes back to life on a virtual clock.
	m.counters = slices.DeleteFunc(m.counters, (*modelCounter).isBucket)
	m.tokens = nil
	for _, c := range m.counters {
		c.stepBack(now)
	}
}

func (m *model) changeLimit(t *rapid.T) {
	c := m.pick(t)
	c.limit.Count = rapid.SampledFrom(c.counts).Draw(t, "count")
}

func (m *model) refund(t *rapid.T) {
	c := m.pick(t)
	cost := rapid.Uint64Range(1, 20).Draw(t, "hits")
	if c.releases {
		t.Skip()
	}
	c.refund(m.now.Load(), cost)
	m.admit(1, m.charge(c.name, c.limit).refund(cost))
	m.ForgetDenials()
}

func (m *model) releaseOne(t *rapid.T) {
	if len(m.tokens) == 0 {
		t.Skip()
	}
	token := m.tokens[len(m.tokens)-1-rapid.IntRange(0, len(m.tokens)-1).Draw(t, "tokens ago")]
	if err := m.Release(context.Background(), token, always); err != nil {
		t.Fatal(err)
	}
	m.ForgetDenials()
	for _, c := range m.counters {
		if c.releases {
			c.release(m.now.Load(), token)
		}
	}
}

// modelCheck is a check with the model's counter for it.
type modelCheck struct {
	check
	counter *modelCounter
}

func (m *model) call(t *rapid.T) {
	roles := []limiter.Role{limiter.Enforced, limiter.Enforced, limiter.Enforced, limiter.Quota, limiter.Shadow}
	var checks []modelCheck
	for range rapid.IntRange(1, 3).Draw(t, "checks") {
		counter := m.pick(t)
		if slices.ContainsFunc(checks, func(c modelCheck) bool { return c.counter == counter }) {
			continue
		}
		c := m.charge(counter.name, counter.limit).in(rapid.SampledFrom(roles).Draw(t, "role"))
		cost := rapid.Uint64Range(1, counter.limit.Capacity()/2+2).Draw(t, "cost")
		c = []check{c, c.costing(cost), c.spending(cost), c.look()}[rapid.IntRange(0, 3).Draw(t, "kind")]
		c.Calendar = counter.calendar
		if counter.releases {
			c.ReleaseOn = "x"
		}
		checks = append(checks, modelCheck{check: c, counter: counter})
	}

	call := m.verify(t, checks)
	if call.Denied && call.RetryAfter != limiter.Never && rapid.Bool().Draw(t, "retry") {
		m.pass(call.RetryAfter)
		if m.verify(t, checks).Denied {
			t.Fatalf("denied again after the %v that it was told to wait", call.RetryAfter)
		}
	}
}

// verify makes a call, holds the answer against the model's counters, and then charges them as it says.
func (m *model) verify(t *rapid.T, checks []modelCheck) *limiter.Call {
	call := new(limiter.Call)
	for _, c := range checks {
		call.Checks = append(call.Checks, limiter.Check(c.check))
	}
	if err := m.Decide(context.Background(), call); err != nil {
		t.Fatal(err)
	}
	if call.Token != "" {
		m.tokens = append(m.tokens, call.Token)
	}

	var enforcedOver, hasQuota, quotaHasRoom bool
	for i, c := range checks {
		result := call.Results[i]
		m.verifyResult(t, c, result, call)
		enforcedOver = enforcedOver || c.Role == limiter.Enforced && result.Over
		hasQuota = hasQuota || c.Role == limiter.Quota
		quotaHasRoom = quotaHasRoom || c.Role == limiter.Quota && !result.Over
	}
	if want := enforcedOver || hasQuota && !quotaHasRoom; call.Denied != want {
		t.Fatalf("denied is %t for %+v", call.Denied, call.Results)
	}
	return call
}

func (m *model) verifyResult(t *rapid.T, c modelCheck, got limiter.Result, call *limiter.Call) {
	now := m.now.Load()
	counter := c.counter
	if c.Limit.Algorithm == limiter.Sliding && c.Limit.Count > exactLimit {
		counter.slack = counter.window() / 50
	}
	least, most := counter.bounds(now)
	need := max(c.Cost, 1)
	if got.Over && most+need <= c.Limit.Capacity() {
		t.Fatalf("%s refused early: at most %d are used, and the answer is %+v", counter.name, most, got)
	}
	if call.Cached {
		return // what had room may have lost it since, and nothing is charged
	}
	if !got.Over && least+need > c.Limit.Capacity() {
		t.Fatalf("%s has room over its limit: at least %d are used, and the answer is %+v", counter.name, least, got)
	}

	spent := c.Kind == limiter.Spent
	wantCharged := spent || c.Kind == limiter.Charge && !got.Over && !call.Denied
	if got.Charged != wantCharged {
		t.Fatalf("%s: %+v in a call that is denied: %t", counter.name, got, call.Denied)
	}
	if wantCharged {
		denied := call.Denied || c.Role == limiter.Shadow && got.Over
		counter.add(now, hit{cost: c.Cost, token: call.Token}, spent, denied)
	}
	if least, most := counter.bounds(now); got.Used > most || got.Used < least {
		t.Fatalf("%s has %d used, want %d to %d", counter.name, got.Used, least, most)
	}
	if wait := max(got.Retry, got.Reset); !counter.isBucket() && wait != limiter.Never && wait > c.Limit.Window+time.Duration(counter.slack)*ms {
		t.Fatalf("%s has a wait of %v, which is longer than its window", counter.name, wait)
	}
}
