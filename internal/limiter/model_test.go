package limiter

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
)

func TestMain(m *testing.M) {
	// The same calls on every run. -rapid.seed and -rapid.checks try others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

type hit struct {
	expiry  int64
	n       uint64
	token   string
	merging bool
}

type hits []hit

func (hs hits) live(now int64) (sum uint64) {
	for _, h := range hs {
		if h.expiry > now {
			sum += h.n
		}
	}
	return sum
}

func (hs hits) withoutLatest(n uint64) hits {
	slices.SortStableFunc(hs, func(a, b hit) int { return cmp.Compare(a.expiry, b.expiry) })
	for i := range slices.Backward(hs) {
		taken := min(n, hs[i].n)
		hs[i].n, n = hs[i].n-taken, n-taken
	}
	return slices.DeleteFunc(hs, func(h hit) bool { return h.n == 0 })
}

// naive is a counter as the promises describe it. The hits in must have to be counted (promise 1),
// and only those in may can be (promise 2). The two differ only above a limit of 128, and after
// the clock has stepped back.
type naive struct {
	name      string
	limit     Limit
	counts    []uint64 // that its limit may change to
	releases  bool     // its hits come back by token, not by refund
	must, may hits
	slack     int64

	debt, debtAt int64 // of a bucket, in tokens times milliseconds
}

func (c *naive) bounds(now int64) (least, most uint64) {
	if c.limit.Algorithm == TokenBucket {
		window := c.limit.Window.Milliseconds()
		missing := uint64((c.debtNow(now) + window - 1) / window)
		return missing, missing
	}
	c.must = slices.DeleteFunc(c.must, func(h hit) bool { return h.expiry <= now })
	return c.must.live(now), c.may.live(now - c.slack)
}

func (c *naive) debtNow(now int64) int64 {
	return max(c.debt-max(now-c.debtAt, 0)*int64(c.limit.Count), 0)
}

func (c *naive) owe(now, tokens int64) {
	if c.debtNow(now) == 0 && tokens < 0 {
		return
	}
	c.debt, c.debtAt = max(c.debtNow(now)+tokens*c.limit.Window.Milliseconds(), 0), max(c.debtAt, now)
	if c.debt == 0 {
		c.debtAt = 0
	}
}

func (c *naive) add(now int64, n uint64, token string, steppedBack bool) {
	c.owe(now, int64(n))
	expiry := now + c.limit.Window.Milliseconds()
	if c.limit.Algorithm == Fixed {
		expiry = time.UnixMilli(now).Truncate(c.limit.Window).Add(c.limit.Window).UnixMilli()
	}
	c.must = append(c.must, hit{expiry: expiry, n: n, token: token})
	latest := expiry
	for _, h := range c.may {
		if steppedBack {
			latest = max(latest, h.expiry+c.slack)
		}
	}
	c.may = append(c.may, hit{latest, n, token, c.limit.Count > 128})
}

func (c *naive) refund(now int64, n uint64) {
	c.owe(now, -int64(n))
	c.must, c.may = c.must.withoutLatest(n), c.may.withoutLatest(min(n, c.must.live(now)))
}

type model struct {
	*rig
	counters    []*naive
	tokens      []string
	steppedBack bool
}

func checkModel(t *testing.T, r *rig) {
	run := 0
	rapid.Check(t, func(t *rapid.T) {
		run++
		m := &model{rig: r, counters: []*naive{
			{limit: per(3, second), counts: []uint64{0, 1, 3, 8}},
			{limit: per(5, minute), counts: []uint64{2, 5, 128}, releases: true},
			{limit: per(200, minute), counts: []uint64{129, 200, 400}},
			{limit: per(128, 10*second), counts: []uint64{100, 128, 150}, releases: true},
			{limit: Limit{Algorithm: Fixed, Count: 6, Window: 10 * second}, counts: []uint64{4, 6}, releases: true},
			{limit: Limit{Algorithm: TokenBucket, Count: 7, Window: 3 * second, Burst: 10}, counts: []uint64{7}},
		}}
		for i, c := range m.counters {
			c.name = fmt.Sprint(run, "/", i)
		}
		t.Repeat(map[string]func(*rapid.T){
			"call": m.call, "call again": m.call, "call once more": m.call, "refund": m.refund, "release": m.releaseOne,
			"change a limit": m.changeLimit, "wait": m.wait, "wait again": m.wait, "step back": m.stepBack,
		})
	})
}

func (m *model) pick(t *rapid.T) *naive {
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
	// Redis drops a receipt when its hits age out. On a virtual clock it would come back to life.
	for _, c := range m.counters {
		c.bounds(m.now.Load())
		m.tokens = slices.DeleteFunc(m.tokens, func(token string) bool {
			its := func(h hit) bool { return h.token == token }
			return c.releases && slices.ContainsFunc(c.may, its) && !slices.ContainsFunc(c.must, its)
		})
	}
	m.now.Add(-rapid.Int64Range(1, 5000).Draw(t, "ms"))
	m.steppedBack = true
	m.counters = slices.DeleteFunc(m.counters, func(c *naive) bool { return c.limit.Algorithm == TokenBucket }) // its model has one clock
}

func (m *model) changeLimit(t *rapid.T) {
	c := m.pick(t)
	c.limit.Count = rapid.SampledFrom(c.counts).Draw(t, "count")
}

func (m *model) refund(t *rapid.T) {
	c, n := m.pick(t), rapid.Uint64Range(1, 20).Draw(t, "hits")
	if c.releases {
		t.Skip()
	}
	c.bounds(m.now.Load())
	c.refund(m.now.Load(), n)
	m.admit(1, m.charge(c.name, c.limit).as(Refund, n))
	m.ForgetDenials()
}

func (m *model) releaseOne(t *rapid.T) {
	if len(m.tokens) == 0 {
		t.Skip()
	}
	token := m.tokens[len(m.tokens)-1-rapid.IntRange(0, len(m.tokens)-1).Draw(t, "tokens ago")]
	if _, err := m.Release(context.Background(), token, func(string) bool { return true }); err != nil {
		t.Fatal(err)
	}
	m.ForgetDenials()
	its := func(h hit) bool { return h.token == token }
	for _, c := range m.counters {
		if c.bounds(m.now.Load()); c.releases && slices.ContainsFunc(c.must, its) {
			// A hit that was made under a small limit, and merged under a large one, may keep its slot.
			c.must, c.may = slices.DeleteFunc(c.must, its), slices.DeleteFunc(c.may, func(h hit) bool { return its(h) && (h.merging || c.slack == 0) })
		}
	}
}

func (m *model) call(t *rapid.T) {
	var counters []*naive
	var checks []Check
	for range rapid.IntRange(1, 3).Draw(t, "checks") {
		c := m.pick(t)
		if slices.Contains(counters, c) {
			continue
		}
		check := m.charge(c.name, c.limit).in(rapid.SampledFrom([]Role{Enforced, Enforced, Enforced, Quota, Shadow}).Draw(t, "role"))
		cost := rapid.Uint64Range(1, c.limit.Capacity()/2+2).Draw(t, "cost")
		check = []Check{check, check.as(Charge, cost), check.as(Spent, cost), check.as(Look, 0)}[rapid.IntRange(0, 3).Draw(t, "kind")]
		if c.releases {
			check.ReleaseOn = "x"
		}
		counters, checks = append(counters, c), append(checks, check)
	}

	call := m.verify(t, counters, checks)
	if call.Denied && call.RetryAfter != Never && rapid.Bool().Draw(t, "retry") {
		if m.pass(call.RetryAfter); m.verify(t, counters, checks).Denied {
			t.Fatalf("denied again after the %v that it was told to wait", call.RetryAfter)
		}
	}
}

// verify makes a call, holds the answer against the naive counters, and then charges them as it says.
func (m *model) verify(t *rapid.T, counters []*naive, checks []Check) *Call {
	call, err := decide(m.Limiter, checks...)
	if err != nil {
		t.Fatal(err)
	}
	if call.Token != "" {
		m.tokens = append(m.tokens, call.Token)
	}
	now := m.now.Load()
	var enforcedOver, anyQuota, quotaLeft bool
	for i, c := range counters {
		check, got := checks[i], call.Results[i]
		if c.limit.Algorithm == Sliding && c.limit.Count > 128 {
			c.slack = c.limit.Window.Milliseconds() / 50
		}
		least, most := c.bounds(now)
		need := max(check.Cost, 1)
		if got.Over && most+need <= c.limit.Capacity() {
			t.Fatalf("%s refused early: at most %d are used, and the answer is %+v", c.name, most, got)
		}
		if call.Remembered {
			continue // what had room may have lost it since, and nothing is charged
		}
		if !got.Over && least+need > c.limit.Capacity() {
			t.Fatalf("%s has room over its limit: at least %d are used, and the answer is %+v", c.name, least, got)
		}
		if wantCharged := check.Kind == Spent || check.Kind == Charge && !got.Over && !call.Denied; got.Charged != wantCharged {
			t.Fatalf("%s: %+v in a call that is denied: %t", c.name, got, call.Denied)
		} else if wantCharged {
			c.add(now, check.Cost, call.Token, m.steppedBack)
		}
		if least, most := c.bounds(now); got.Used < least || got.Used > most {
			t.Fatalf("%s has %d used, want %d to %d", c.name, got.Used, least, most)
		}
		enforcedOver = enforcedOver || check.Role == Enforced && got.Over
		anyQuota, quotaLeft = anyQuota || check.Role == Quota, quotaLeft || check.Role == Quota && !got.Over
	}
	if want := enforcedOver || anyQuota && !quotaLeft; !call.Remembered && call.Denied != want {
		t.Fatalf("denied is %t for %+v", call.Denied, call.Results)
	}
	return call
}
