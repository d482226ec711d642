package bodyreader

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Envoy keeps a gRPC stream open for each request whose body has not arrived. By default it allows a cluster 1,024
// streams, and decisions may share that cluster. So two replicas together must hold fewer than that, and far fewer
// for long. Below that, the bounds are generous, because in a burst the reader sees every request's headers before
// it sees the first body.
const (
	maxWaits          = 448
	maxWaitsPerClient = 384

	// The filters of `rls envoy` have a cluster of their own, so only memory bounds their streams.
	maxRoutedWaits          = 2048
	maxRoutedWaitsPerClient = 1536

	// A wait that has lasted for slowAfter is slow, and counts against the lower bounds too.
	slowAfter             = time.Second
	maxSlowWaits          = 128
	maxSlowWaitsPerClient = 64

	bodyTimeout = 15 * time.Second
)

// waits bounds the requests whose bodies are awaited. A new request is always accepted, and at a bound the oldest
// one is ended instead. So stalled requests cannot lock out one that sends its body promptly, even from the same
// address. The price is that they can displace an honest but slow upload.
type waits struct {
	mu        sync.Mutex
	all, slow waitQueue
}

func newWaits(most, mostPerClient int) *waits {
	return &waits{
		all:  waitQueue{max: most, maxPerClient: mostPerClient, perClient: map[netip.Prefix]int{}},
		slow: waitQueue{max: maxSlowWaits, maxPerClient: maxSlowWaitsPerClient, perClient: map[netip.Prefix]int{}},
	}
}

type wait struct {
	client netip.Prefix
	cancel context.CancelCauseFunc
	// ended is guarded by the mutex of waits.
	ended bool
}

// begin starts a wait for a client's body. If the wait must end early, the context is canceled with a refusal as
// its cause. The caller must call end.
func (ws *waits) begin(parent context.Context, client netip.Prefix) (ctx context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(parent)
	w := &wait{client: client, cancel: cancel}
	ws.join(&ws.all, w)
	slow := time.AfterFunc(slowAfter, func() { ws.join(&ws.slow, w) })
	timeout := time.AfterFunc(bodyTimeout, func() { cancel(errTimeout) })
	return ctx, func() {
		slow.Stop()
		timeout.Stop()
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.endLocked(w, context.Canceled)
	}
}

// join adds a wait to a queue, and ends an older one if the queue has no room for both.
func (ws *waits) join(queue *waitQueue, w *wait) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.ended {
		return
	}
	queue.add(w)
	switch {
	case queue.perClient[w.client] > queue.maxPerClient:
		ws.endLocked(queue.oldestOf(w.client), errClientFull)
	case len(queue.waits) > queue.max:
		ws.endLocked(queue.waits[0], errFull)
	}
}

func (ws *waits) endLocked(w *wait, cause error) {
	w.ended = true
	ws.all.remove(w)
	ws.slow.remove(w)
	w.cancel(cause)
}

// waitQueue holds waits, the oldest first. It is short enough to be searched from end to end.
type waitQueue struct {
	max, maxPerClient int
	waits             []*wait
	perClient         map[netip.Prefix]int
}

func (q *waitQueue) add(w *wait) {
	q.waits = append(q.waits, w)
	q.perClient[w.client]++
}

func (q *waitQueue) remove(w *wait) {
	i := slices.Index(q.waits, w)
	if i < 0 {
		return
	}
	q.waits = slices.Delete(q.waits, i, i+1)
	q.perClient[w.client]--
	if q.perClient[w.client] == 0 {
		delete(q.perClient, w.client)
	}
}

// oldestOf requires that the client has a wait in the queue.
func (q *waitQueue) oldestOf(client netip.Prefix) *wait {
	return q.waits[slices.IndexFunc(q.waits, func(w *wait) bool { return w.client == client })]
}
