package batch

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"rls/internal/limiter/script"
)

// Job is a transaction on its way to the store.
type Job struct {
	script.Transaction
	// Done is called once, when the transaction has its outcomes or its error. It may be called on
	// any goroutine, also before Submit returns, and it must not block.
	Done func()

	// Ordered is for [Batcher.Settle]. Such jobs reach the store in the order in which they came.
	Ordered bool
	// ReportedAt is for [Batcher.Settle] too. If it is set, the job's age counts from then.
	ReportedAt time.Time

	// The next three fields are for [Batcher.Submit] only.

	// Context is the caller's. The job is dropped if it has ended by the job's turn.
	Context context.Context
	// Deadline is when the caller stops waiting.
	Deadline time.Time
	// Siblings is how many other jobs belong to the same call.
	Siblings int

	queuedAt time.Time
	// durable is set on the jobs of the backlog.
	durable  bool
	refusals int
	finished atomic.Bool
}

// Succeeded reports whether the job has its outcomes. It may be called at any time.
func (j *Job) Succeeded() bool { return j.finished.Load() && j.Err == nil }

func (j *Job) finish() {
	j.finished.Store(true)
	j.Done()
}

func (j *Job) fail(err error) {
	j.Err = err
	j.finish()
}

// jobQueue is first in, first out.
type jobQueue struct {
	jobs []*Job
	head int
	// ops is the number of operations in all the jobs.
	ops int
}

func (q *jobQueue) push(job *Job) {
	q.jobs = append(q.jobs, job)
	q.ops += len(job.Ops)
}

func (q *jobQueue) pushFront(jobs []*Job) {
	q.jobs = slices.Insert(q.jobs, q.head, jobs...)
	for _, job := range jobs {
		q.ops += len(job.Ops)
	}
}

// peek returns nil if the queue is empty.
func (q *jobQueue) peek() *Job {
	if q.head == len(q.jobs) {
		return nil
	}
	return q.jobs[q.head]
}

func (q *jobQueue) pop() *Job {
	job := q.jobs[q.head]
	q.jobs[q.head] = nil
	q.head++
	q.ops -= len(job.Ops)
	// Move the rest to the front once half of the slice is unused, so that it does not grow for ever.
	if 2*q.head >= len(q.jobs) {
		left := copy(q.jobs, q.jobs[q.head:])
		clear(q.jobs[q.head:])
		q.jobs = q.jobs[:left]
		q.head = 0
	}
	return job
}

func (q *jobQueue) popAll() []*Job {
	jobs := q.jobs[q.head:]
	*q = jobQueue{}
	return jobs
}
