package limiter

import (
	"sync"
	"time"
)

// minScanInterval bounds the cost of the scans while many calls wait for a frozen store.
const minScanInterval = 500 * time.Microsecond

// deadlineWatch ends the waits whose deadline has come.
//
// Nearly all waits end long before that, and a timer for each would cost a twentieth of the
// service's CPU. So there is one timer, set for the earliest deadline, and it scans all waiters.
type deadlineWatch struct {
	mu      sync.Mutex
	waiters []*waiter
	timer   *time.Timer
	// nextScan is when the timer fires, or zero if it is not set.
	nextScan time.Time
}

func (d *deadlineWatch) add(w *waiter, deadline time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w.deadline = deadline
	w.index = len(d.waiters)
	d.waiters = append(d.waiters, w)
	if d.nextScan.IsZero() || deadline.Before(d.nextScan) {
		d.scheduleScan(deadline)
	}
}

// remove moves the last waiter into the gap.
func (d *deadlineWatch) remove(w *waiter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := len(d.waiters) - 1
	d.waiters[w.index] = d.waiters[last]
	d.waiters[w.index].index = w.index
	d.waiters[last] = nil
	d.waiters = d.waiters[:last]
}

func (d *deadlineWatch) scheduleScan(at time.Time) {
	d.nextScan = at
	if d.timer == nil {
		d.timer = time.AfterFunc(time.Until(at), d.scan)
	} else {
		d.timer.Reset(time.Until(at))
	}
}

func (d *deadlineWatch) scan() {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	var earliest time.Time
	for _, w := range d.waiters {
		switch {
		case !w.deadline.After(now):
			w.expire()
		case earliest.IsZero() || w.deadline.Before(earliest):
			earliest = w.deadline
		}
	}
	d.nextScan = time.Time{}
	if !earliest.IsZero() {
		d.scheduleScan(now.Add(max(earliest.Sub(now), minScanInterval)))
	}
}
