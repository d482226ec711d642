package store_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"rls/internal/limiter"
	"rls/internal/testenv"
)

// fixture is what release 614d64c stored, on a clock that started where a rig's does. Every later
// version must read it, so testdata/format1.json never changes.
type fixture struct {
	Token string `json:"token"`
	// Keys maps each key, without the prefix, to its value in hex.
	Keys map[string]string `json:"keys"`
}

func readFixture(t *testing.T, name string) fixture {
	var fixtures map[string]fixture
	testenv.Must(t, json.Unmarshal([]byte(testenv.ReadFile(t, "testdata/format1.json")), &fixtures))
	return fixtures[name]
}

// withFixture loads a fixture before a case. Fixtures have no key secret, and need a client to the store.
func withFixture(name string, test func(*rig, fixture)) func(*rig) {
	return withClient(func(r *rig) {
		r.secret = ""
		r.Limiter = r.replica()
		f := readFixture(r.T, name)
		for key, value := range f.Keys {
			bytes, err := hex.DecodeString(value)
			testenv.Must(r, err)
			r.onStore("set", r.prefix+key, bytes, "ex", 3600)
		}
		test(r, f)
	})
}

// withClient runs a case on the layouts whose keys a test can write. The embedded store has no
// keys but its own, and twemproxy hangs up on a stock client.
func withClient(test func(*rig)) func(*rig) {
	return func(r *rig) {
		if r.client != nil {
			test(r)
		}
	}
}

var (
	fixtureLog    = per(10, minute)
	fixtureMerged = per(1000, 50*second)
	fixtureMonth  = limiter.Limit{Algorithm: limiter.Fixed, Count: 30_000_000_000, Window: 30 * day, Months: 1}
	fixtureBucket = bucket(7, minute, 300)
)

var storedFormCases = map[string]func(*rig){
	// 1 hit, then 3 a second later, then 1 after another second.
	"format 1: exact log": withFixture("exact log", func(r *rig, _ fixture) {
		c := r.charge("a", fixtureLog)
		r.pass(2 * second)
		r.wantUsed(5, c)
		r.deny(58*second, c.costing(6))
		r.deny(59*second, c.costing(9))
		r.deny(60*second, c.costing(10))
		r.admit(5, c)
		r.pass(59 * second)
		r.wantUsed(6, c)
	}),
	// 70 hits every 400 ms, ten times, in cells of one second.
	"format 1: merged log": withFixture("merged log", func(r *rig, _ fixture) {
		c := r.charge("a", fixtureMerged)
		r.pass(4 * second)
		r.wantUsed(700, c)
		r.deny(46800*ms, c.costing(301))
		r.deny(47600*ms, c.costing(511))
		r.deny(49600*ms, c.costing(1000))
		r.admit(1, c.costing(300))
	}),
	"format 1: fixed window": withFixture("fixed window", func(r *rig, _ fixture) {
		c := r.charge("a", fixtureMonth)
		r.admit(1, c.costing(1_000_000_000))
		r.deny(29*day+14*hour, c)
	}),
	// 200 tokens, and one more after ten seconds, in which a token and a sixth came back.
	"format 1: bucket": withFixture("bucket", func(r *rig, _ fixture) {
		c := r.charge("a", fixtureBucket)
		r.pass(10 * second)
		r.wantUsed(200, c)
		r.admit(1, c.costing(100))
		r.deny(7143*ms, c)
	}),
	// A call took 2 from each of four counters and got a token. 400 ms later, another took 1.
	"format 1: receipt": withFixture("receipt", func(r *rig, f fixture) {
		r.pass(400 * ms)
		testenv.Must(r, r.Release(r.Context(), f.Token, func(releaseOn string) bool { return releaseOn == "any" || releaseOn == "4xx,503" }))
		for _, limit := range []limiter.Limit{fixtureLog, fixtureMerged, fixtureMonth, fixtureBucket} {
			r.wantUsed(1, r.charge("a", limit))
		}
		r.release(f.Token, "any", 0)
	}),
	"format 1: key secret": withFixture("key secret", func(r *rig, _ fixture) {
		r.wantUsed(0, r.charge("a", fixtureLog))
		r.secret = "secret"
		r.Limiter = r.replica()
		r.wantUsed(2, r.charge("a", fixtureLog))
	}),

	// During a rolling update, the last release reads what this one writes.
	"format 1 is still what is written": withClient(func(r *rig) {
		r.secret = ""
		r.Limiter = r.replica()
		log := r.charge("a", fixtureLog)
		tokens := r.charge("a", fixtureBucket)
		r.admit(1, log, tokens.costing(200), r.charge("a", fixtureMonth).costing(29_000_000_000))
		r.pass(second)
		r.admit(1, log.costing(3))
		r.pass(second)
		r.admit(1, log)
		r.pass(8 * second)
		r.admit(1, tokens)
		for _, name := range []string{"exact log", "fixed window", "bucket"} {
			for key, want := range readFixture(r.T, name).Keys {
				if got := hex.EncodeToString([]byte(r.onStore("get", r.prefix+key))); !strings.HasPrefix(got, want) { // the first release ignores what follows a bucket
					r.Errorf("the %s is %s, want %s", name, got, want)
				}
			}
		}
	}),

	"the first release sees the held tokens of a bucket as missing": withClient(func(r *rig) {
		c := r.charge("a", bucket(10, hour, 10))
		r.admit(10, c)
		r.decide(c.spending(2))
		const afterTime = 6
		if missing := r.onStore("get", c.Key.Name(r.prefix))[afterTime]; missing != 12 {
			r.Errorf("the header has %d tokens missing, want 12", missing)
		}
	}),

	"a damaged counter is reset, and affects no other": withClient(func(r *rig) {
		bystander := r.charge("bystander", per(100, minute))
		var damaged uint64
		for _, limit := range []limiter.Limit{per(5, minute), bucket(5, minute, 5)} {
			for _, value := range []string{"1", "some other program's text", "\x01\xa2\xd6\xd8\x73\x30\x85", "\x01\xa2\xd6\xd8\x73\x30\x05\x01\x85"} {
				c := r.charge(fmt.Sprint("damaged", damaged), limit)
				r.onStore("set", c.Key.Name(r.prefix), value)
				r.admit(1, c, bystander)
				r.wantUsed(1, c)
				damaged++
			}
		}
		r.wantUsed(damaged, bystander)
		if got := r.Stats().Damaged; got != damaged {
			r.Errorf("%d damaged keys were counted, want %d", got, damaged)
		}
		if r.log.Count("was reset") == 0 {
			r.Errorf("the log does not tell of them:\n%s", r.log)
		}
	}),
	"a counter's key of another type is overwritten": withClient(func(r *rig) {
		c := r.charge("a", per(1, minute))
		r.onStore("lpush", c.Key.Name(r.prefix), "x")
		r.admit(1, c)
		r.deny(minute, c)
	}),
	"no damage fails a call": withClient(func(r *rig) {
		random := rand.New(rand.NewPCG(1, 1))
		for i := range 150 {
			limit := []limiter.Limit{per(20, minute), per(2000, minute), bucket(20, minute, 20)}[i%3]
			c := r.charge(fmt.Sprint(i), limit).releasedOn("x")
			var token string
			for range 4 {
				token = r.admit(1, c.costing(1+random.Uint64N(3))).Token
				r.pass(time.Duration(random.IntN(3000)) * ms)
			}
			r.decide(c.spending(5000))

			name := c.Key.Name(r.prefix)
			value := []byte(r.onStore("get", name))
			for range 1 + random.IntN(3) {
				value[random.IntN(len(value))] = byte(random.IntN(256))
			}
			r.onStore("set", name, value[:len(value)-random.IntN(3)])
			r.release(token, "x", 1)
			r.decide(c.refund(1+random.Uint64N(6000)), c.spending(2).byCalendar(), c)
			r.decide(c.costing(20))
		}
	}),
}
