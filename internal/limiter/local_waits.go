package limiter

import (
	"sync"
	"time"
)

const (
	waitStripes    = 64
	waitsPerStripe = 2048
)

// waitTable remembers the Local counters that the store last found over, and until when. An outage
// then gives no new allowance to a client that has been told to wait.
//
// The denial cache cannot do this: it holds whole calls, and only for a moment.
type waitTable struct {
	stripes [waitStripes]waitStripe
}

type waitStripe struct {
	mu    sync.Mutex
	waits map[Key]wait
}

type wait struct {
	// used is the counter's hits when it was over.
	used uint64
	// until is in Unix nanoseconds.
	until int64
}

func (t *waitTable) stripeOf(key Key) *waitStripe { return &t.stripes[key[0]%waitStripes] }

// update takes in the store's results. Requests in flight are left out, since any release ends their wait.
func (t *waitTable) update(call *Call, now time.Time) {
	for i := range call.Checks {
		check := &call.Checks[i]
		result := &call.Results[i]
		if !check.Local && check.Kind != Refund || check.InFlight || result.Unknown || result.Retry == Never {
			continue
		}
		stripe := t.stripeOf(check.Key)
		stripe.mu.Lock()
		if result.Over {
			stripe.put(check.Key, wait{used: result.Used, until: now.Add(result.Retry).UnixNano()})
		} else {
			delete(stripe.waits, check.Key)
		}
		stripe.mu.Unlock()
	}
}

func (s *waitStripe) put(key Key, w wait) {
	if s.waits == nil {
		s.waits = map[Key]wait{}
	}
	s.waits[key] = w
	if len(s.waits) > waitsPerStripe {
		s.evict()
	}
}

// evict drops the wait that ends first, of a few random ones.
func (s *waitStripe) evict() {
	const candidates = 8
	var first Key
	seen := 0
	for key, w := range s.waits { // a map's order is random
		if seen == 0 || w.until < s.waits[first].until {
			first = key
		}
		seen++
		if seen == candidates {
			break
		}
	}
	delete(s.waits, first)
}

// apply sets the result of a check whose counter must still wait. A smaller cost or a raised limit
// may fit all the same, and then the result stays as it is.
func (t *waitTable) apply(check *Check, result *Result, now time.Time) {
	stripe := t.stripeOf(check.Key)
	stripe.mu.Lock()
	w, found := stripe.waits[check.Key]
	stripe.mu.Unlock()

	left := time.Duration(w.until - now.UnixNano())
	fits := w.used+max(check.Cost, 1) <= check.Limit.Capacity()
	if found && left > 0 && !fits && check.Kind != Refund {
		*result = Result{Used: w.used, Over: true, Retry: left}
	}
}
