package limiter

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// minScanInterval bounds the cost of the scans while many calls wait for a frozen store.
const minScanInterval = 500 * time.Microsecond

// deadlineWatch ends the waits whose deadline has come.
//
// Nearly all waits end long before that, and a timer for each would cost a twentieth of the
// service's CPU. So there is one timer, set for the earliest deadline, which scans a list of
// waiters. A waiter stays in the list until a scan finds it idle, so most waits take no lock.
type deadlineWatch struct {
	// Times are kept as nanoseconds since epoch, so that they fit in an atomic. 0 means none.
	epoch    time.Time
	nextScan atomic.Int64

	mu      sync.Mutex
	waiters []*waiter
	timer   *time.Timer
}

func (d *deadlineWatch) add(w *waiter, deadline time.Time) {
	at := max(int64(deadline.Sub(d.epoch)), 1)
	w.deadline.Store(at)
	// A scan clears watched before it sets nextScan, so they are read in the other order.
	if d.scansBy(at) && w.watched.Load() {
		return
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if !w.watched.Swap(true) {
		d.waiters = append(d.waiters, w)
	}
	if !d.scansBy(at) {
		d.scheduleScan(at)
	}
}

func (d *deadlineWatch) scansBy(at int64) bool {
	next := d.nextScan.Load()
	return next != 0 && next <= at
}

func (d *deadlineWatch) scheduleScan(at int64) {
	d.nextScan.Store(at)
	wait := time.Duration(at) - time.Since(d.epoch)
	if d.timer == nil {
		d.timer = time.AfterFunc(wait, d.scan)
	} else {
		d.timer.Reset(wait)
	}
}

func (d *deadlineWatch) scan() {
	d.mu.Lock()
	defer d.mu.Unlock()
	// From here on, add takes the lock. Any deadline that was set before is seen below.
	d.nextScan.Store(0)
	now := int64(time.Since(d.epoch))
	var earliest int64
	d.waiters = slices.DeleteFunc(d.waiters, func(w *waiter) bool {
		deadline := w.deadline.Load()
		if deadline > now {
			if earliest == 0 || deadline < earliest {
				earliest = deadline
			}
			return false
		}
		w.watched.Store(false)
		if deadline != 0 && w.deadline.CompareAndSwap(deadline, 0) {
			w.inTime <- false
		}
		return true
	})
	if earliest != 0 {
		d.scheduleScan(max(earliest, now+int64(minScanInterval)))
	}
}
