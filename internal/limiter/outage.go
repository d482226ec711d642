package limiter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

const probeInterval = 100 * time.Millisecond

// suspect looks into an error that the store gave for key. One lost connection is no outage, so
// the lane stays open unless a probe fails too. A timeout has already cost the wait, and closes it at once.
func (l *lane) suspect(key Key, err error) {
	if timedOut(err) {
		l.goDown(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.probing {
		l.probing = true
		go l.probeUntilUp(key)
	}
}

func timedOut(err error) bool {
	var netErr net.Error
	return errors.Is(err, context.DeadlineExceeded) || errors.As(err, &netErr) && netErr.Timeout()
}

func (l *lane) probeUntilUp(key Key) {
	for {
		err := l.backend.probe(key)
		if err == nil || aboutOneSlot(err) {
			l.comeUp()
			return
		}
		l.goDown(err)
		select {
		case <-l.backend.ctx.Done():
			return
		case <-time.After(probeInterval):
		}
	}
}

// goDown fails the waiting jobs, and all that come until the lane is up again.
func (l *lane) goDown(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down == nil && l.backend.ctx.Err() == nil {
		l.backend.log.Error("the store is not answering; on_store_error decides until it is back", "node", l.node, "error", cause)
	}
	l.down = fmt.Errorf("the store is not answering: %w", cause)
	for _, j := range l.queue {
		j.finish(l.down)
	}
	l.queue, l.steps, l.weight, l.nearest = nil, 0, 0, 0
}

func (l *lane) comeUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down != nil {
		l.backend.log.Info("the store is back", "node", l.node)
	}
	l.down, l.probing = nil, false
}

func (l *lane) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.down
}
