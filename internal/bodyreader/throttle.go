package bodyreader

import (
	"context"
	"hash/maphash"
	"net/netip"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// smallMessageSize is the size up to which a message is never throttled. Parsing it costs no more than gRPC
	// spends on its stream.
	smallMessageSize = 8 << 10

	// maxBytes bounds the large messages that are being received or parsed. Each is in memory about three times.
	maxBytes = 4 << 20
	// maxBytesPerClient keeps the rest of a client's messages out of the common queue, so that clients take turns.
	maxBytesPerClient = maxBytes / 2
	// maxQueued bounds the large messages that wait. gRPC holds the start of each, up to its stream's window.
	maxQueued          = 192
	maxQueuedPerClient = 128
	// clientBuckets is the number of groups that clients are hashed into. Those of one group share their turns.
	clientBuckets = 256

	// cpuShare is the part of the process's cores that may go to parsing large messages, after a burst of cpuBurst.
	cpuShare = 0.25
	cpuBurst = 250 * time.Millisecond

	// maxQueueTime is below Envoy's default message_timeout of 200 ms, so that the reader's refusal comes first.
	maxQueueTime = 150 * time.Millisecond
)

// throttle bounds the memory and the CPU that large bodies take, so that they cannot delay decisions.
type throttle struct {
	total    budget
	byClient [clientBuckets]budget
	seed     maphash.Seed
	// cpu has a token for each microsecond of parsing. A parse is charged afterwards, so the next waits off the debt.
	cpu *rate.Limiter
	// parsers has a slot for every second core, which leaves the others free during a burst too.
	parsers chan struct{}
}

// budget has places for the messages that wait, and bytes for those that have been admitted.
type budget struct {
	queue, bytes *semaphore.Weighted
}

func newBudget(places, bytes int64) budget {
	return budget{queue: semaphore.NewWeighted(places), bytes: semaphore.NewWeighted(bytes)}
}

func newThrottle() *throttle {
	cores := runtime.GOMAXPROCS(0)
	microsecondsPerSecond := cpuShare * float64(cores) * 1e6
	t := &throttle{
		total:   newBudget(maxQueued, maxBytes),
		seed:    maphash.MakeSeed(),
		cpu:     rate.NewLimiter(rate.Limit(microsecondsPerSecond), int(cpuBurst.Microseconds())),
		parsers: make(chan struct{}, max(1, cores/2)),
	}
	for i := range t.byClient {
		t.byClient[i] = newBudget(maxQueuedPerClient, maxBytesPerClient)
	}
	return t
}

// admit waits until a client's message may be received, or returns errBusy. The caller must call release once it
// has parsed the message.
func (t *throttle) admit(ctx context.Context, client netip.Prefix, size int) (release func(), err error) {
	if size <= smallMessageSize {
		return func() {}, nil
	}
	own := t.byClient[maphash.Comparable(t.seed, client)%clientBuckets]
	if !own.queue.TryAcquire(1) {
		return nil, errBusy
	}
	defer own.queue.Release(1)
	if !t.total.queue.TryAcquire(1) {
		return nil, errBusy
	}
	defer t.total.queue.Release(1)

	ctx, cancel := context.WithTimeout(ctx, maxQueueTime)
	defer cancel()
	weight := int64(size)
	if own.bytes.Acquire(ctx, weight) != nil {
		return nil, errBusy
	}
	if t.cpu.Wait(ctx) != nil || t.total.bytes.Acquire(ctx, weight) != nil {
		own.bytes.Release(weight)
		return nil, errBusy
	}
	return func() {
		t.total.bytes.Release(weight)
		own.bytes.Release(weight)
	}, nil
}

// run calls parse for a message of this size, and charges the time that it takes.
func (t *throttle) run(size int, parse func()) {
	if size <= smallMessageSize {
		parse()
		return
	}
	t.parsers <- struct{}{}
	defer func() { <-t.parsers }()
	start := time.Now()
	parse()
	took := min(time.Since(start), cpuBurst)
	t.cpu.ReserveN(time.Now(), int(took.Microseconds()))
}
