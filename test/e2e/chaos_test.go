package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"rls/internal/testenv"
)

const (
	chaosSeed    = 1
	chaosClients = 3
	chaosLimit   = 12 // a second, at most: reloads also lower it
	// A ledger is a counter that only one call names, and so shows how often that call was charged.
	ledgerLimit = 100
)

func chaosLimits(limit int) string {
	return fmt.Sprintf(`{domain: d, descriptors: [{key: client, rate_limit: {unit: second, requests_per_unit: %d}},
  {key: ledger, rate_limit: {unit: hour, requests_per_unit: %d}}]}`, limit, ledgerLimit)
}

// event is one call in a history.
type event struct {
	client           int
	start, end       time.Duration
	answered, passed bool
	// ledger is empty on the calls that are alike, so that the denial cache takes part.
	ledger  string
	charged uint32
}

// chaos is three replicas under load.
type chaos struct {
	*testing.T
	replicas []*service
	conns    []*grpc.ClientConn
	// resend stands for a limiter that sends a script again after a lost reply.
	resend bool

	mu      sync.Mutex
	history []event
}

func newChaos(t *testing.T, redisURL string) *chaos {
	c := &chaos{T: t}
	for range 3 {
		s := serve(t, chaosLimits(chaosLimit), "--redis", redisURL)
		eager := grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: time.Minute})
		c.replicas, c.conns = append(c.replicas, s), append(c.conns, connect(t, s.GRPC, nil, eager))
	}
	return c
}

// run does so many faults, picked by the seed, under load, and then reads the ledgers.
func (c *chaos) run(faults int, kinds ...func(*rand.Rand)) {
	begun := time.Now()
	l := startLoad(c.T, func(n int64) error {
		random := rand.New(rand.NewPCG(chaosSeed, uint64(n)))
		time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
		e := event{client: random.IntN(chaosClients), start: time.Since(begun)}
		r, conn := request("d", fmt.Sprint("client=", e.client)), c.conns[random.IntN(len(c.conns))]
		if random.IntN(3) > 0 {
			e.ledger = fmt.Sprint("ledger=", n)
			r = request("d", fmt.Sprint("client=", e.client), e.ledger)
		}
		if c.resend {
			_, _ = call(conn, r)
		}
		response, err := call(conn, r)
		e.end, e.answered, e.passed = time.Since(begun), err == nil, admitted(response)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.history = append(c.history, e)
		return nil
	})
	random := rand.New(rand.NewPCG(chaosSeed, 0))
	for i := range faults {
		kinds[i%len(kinds)](random)
		time.Sleep(time.Duration(100+random.IntN(200)) * time.Millisecond)
	}
	l.stop()
}

func (c *chaos) readLedgers() {
	for events := range slices.Chunk(c.history, 500) {
		r := request("d")
		for _, e := range events {
			look := request("d", e.ledger).GetDescriptors()[0]
			look.HitsAddend = wrapperspb.UInt64(0)
			r.Descriptors = append(r.Descriptors, look)
		}
		var response *rlsv3.RateLimitResponse
		testenv.Await(c, "the ledgers", func() bool {
			response, _ = call(c.conns[0], r)
			return response != nil
		})
		for i, status := range response.GetStatuses() {
			events[i].charged = ledgerLimit - status.GetLimitRemaining()
		}
	}
}

func (c *chaos) killReplica(random *rand.Rand) {
	victim := c.replicas[random.IntN(len(c.replicas))]
	victim.Kill()
	victim.Restart()
}

func (c *chaos) reload(random *rand.Rand) {
	s := c.replicas[random.IntN(len(c.replicas))]
	loads := strings.Count(s.Log(), "limits loaded")
	s.AwaitLog("serving", strings.Count(s.Log(), "counting in")) // it takes signals by now
	testenv.WriteFile(c, s.file, chaosLimits(chaosLimit-4*random.IntN(2)))
	s.Signal(syscall.SIGHUP)
	s.AwaitLog("limits loaded", loads+1)
}

func loseReplies(relays ...*testenv.Relay) func(*rand.Rand) {
	return func(random *rand.Rand) { relays[random.IntN(len(relays))].Lose.Store(3) }
}

// violations checks a history against the promises. On a Cluster, a denied call that could not
// give back what it took may have left one charge.
func violations(history []event, isCluster bool) (found []string) {
	for _, e := range history {
		switch {
		case e.ledger == "":
		case e.charged > 1:
			found = append(found, fmt.Sprintf("charged twice: %+v", e))
		case e.passed && e.charged == 0, e.answered && !e.passed && e.charged > 0 && !isCluster:
			found = append(found, fmt.Sprintf("charged against its answer: %+v", e))
		}
	}
	// A call was decided at some time between its start and its end, so only those count that lie wholly within a window.
	const window = time.Second - 2*time.Millisecond
	passed := slices.DeleteFunc(slices.Clone(history), func(e event) bool { return !e.passed })
	slices.SortFunc(passed, func(a, b event) int { return cmp.Compare(a.start, b.start) })
	for i, first := range passed {
		within := 0
		for _, e := range passed[i:] {
			if e.client == first.client && e.end < first.start+window {
				within++
			}
		}
		if within > chaosLimit {
			found = append(found, fmt.Sprintf("over the limit: %d in the second from %+v", within, first))
		}
	}
	return found
}

func (c *chaos) check(isCluster bool, relays ...*testenv.Relay) {
	var lost int64
	for _, relay := range relays {
		relay.Lose.Store(0)
		lost += relay.Lost.Load()
	}
	c.readLedgers()
	outcomes := map[[2]bool]int{}
	for _, e := range c.history {
		outcomes[[2]bool{e.answered, e.passed}]++
	}
	c.Logf("%d admitted, %d denied, %d failed; %d replies lost", outcomes[[2]bool{true, true}], outcomes[[2]bool{true, false}], outcomes[[2]bool{}], lost)
	if len(outcomes) != 3 || lost == 0 {
		c.Error("the run did not test what it should")
	}
	if found := violations(c.history, isCluster); found != nil {
		c.Errorf("%d violations, first %s", len(found), found[0])
	}
}

func TestChaosOnOneRedis(t *testing.T) {
	redis := startRedis(t)
	relay := testenv.StartRelay(t, redis.Addr)
	c := newChaos(t, "redis://"+relay.Addr)
	c.run(20, c.killReplica, loseReplies(relay), c.reload, func(*rand.Rand) { redis.Do("script", "flush") })
	c.check(false, relay)
}

func TestChaosOnCluster(t *testing.T) {
	cluster := testenv.StartCluster(t, testenv.RedisOptions{}, false)
	relays := cluster.BehindRelays()
	moved := 0
	moveSlot := func(random *rand.Rand) { // that of a client's counter, which has a short TTL
		for _, i := range random.Perm(3) {
			from := cluster.Masters[i]
			for _, key := range from.Keys() {
				if ttl := from.Client.PTTL(t.Context(), key).Val(); ttl > 0 && ttl <= time.Second {
					cluster.MoveKey(key, from, cluster.Masters[(i+1+random.IntN(2))%3])
					moved++
					return
				}
			}
		}
	}
	c := newChaos(t, "redis+cluster://"+relays[0].Addr)
	c.run(20, c.killReplica, loseReplies(relays...), c.reload, moveSlot)
	if c.check(true, relays...); moved == 0 {
		t.Error("no slot moved")
	}
}

func TestChaosCheckerCatchesABrokenLimiter(t *testing.T) {
	unshared, resending := newChaos(t, "embedded"), newChaos(t, startRedis(t).URL())
	resending.resend = true
	for want, c := range map[string]*chaos{"over the limit": unshared, "charged twice": resending} {
		c.run(8, func(*rand.Rand) {})
		c.readLedgers()
		wantIn(t, strings.Join(violations(c.history, false), "\n"), want)
	}
}
