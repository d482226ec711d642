package batch

import "time"

// Clock is the time as a Batcher sees it.
type Clock interface {
	Now() time.Time
	// AfterFunc is like [time.AfterFunc].
	AfterFunc(d time.Duration, f func()) Timer
}

// Timer is a call that a Clock has scheduled.
type Timer interface {
	// Stop cancels the call, and reports whether it was in time to do so.
	Stop() bool
}

// SystemClock is the clock of package time.
type SystemClock struct{}

// Now implements [Clock].
func (SystemClock) Now() time.Time { return time.Now() }

// AfterFunc implements [Clock].
func (SystemClock) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }
