package batch

import (
	"errors"
	"time"

	"rls/internal/store"
)

// These are the errors of a job that was dropped before it was sent.
var (
	ErrOverloaded = store.NotRun(errors.New("more calls are waiting than the store can answer in time"))
	ErrExpired    = store.NotRun(errors.New("the caller's time ran out before the call's turn"))
)

const (
	// maxQueueWeight bounds the memory that waiting calls hold. An operation weighs 1, and its call
	// weighs callWeight more.
	maxQueueWeight = 1 << 16
	callWeight     = 8
	// overloadAfter tells overload from a burst: it is how long the queue must have been longer than one batch.
	overloadAfter = 100 * time.Millisecond
)

// shedder decides which calls are dropped when the store cannot keep up. Its caller holds the Batcher's lock.
type shedder struct {
	queueWeight int
	// lastShortQueue is when the whole queue last fitted in one batch.
	lastShortQueue time.Time
}

func weightOf(job *Job) int { return len(job.Ops) + callWeight/(1+job.Siblings) }

// enter admits a job to a queue that has queuedOps operations, unless that is full.
func (s *shedder) enter(job *Job, queuedOps int, now time.Time) error {
	if s.queueWeight+weightOf(job) > maxQueueWeight {
		return ErrOverloaded
	}
	s.queueWeight += weightOf(job)
	if queuedOps <= maxBatchOps {
		s.lastShortQueue = now
	}
	return nil
}

// leave takes a job off the queue, and returns an error if it is no longer worth sending.
//
// Under overload a job may spend only a quarter of its time in the queue. Otherwise the queue would
// grow until every answer came just too late for its caller.
func (s *shedder) leave(job *Job, now time.Time) error {
	s.queueWeight -= weightOf(job)
	waited := now.Sub(job.queuedAt)
	left := job.Deadline.Sub(now)
	overloaded := now.Sub(s.lastShortQueue) > overloadAfter
	switch {
	case left <= 0 || job.Context.Err() != nil:
		return ErrExpired
	case overloaded && left < 3*waited:
		return ErrOverloaded
	}
	return nil
}
