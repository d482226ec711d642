package main

import (
	"syscall"
	"time"
)

// pause sleeps more finely than time.Sleep, which may round up to a millisecond.
func pause(d time.Duration) {
	if d > 0 {
		span := syscall.NsecToTimespec(int64(d))
		_ = syscall.Nanosleep(&span, nil) // to wake early is harmless
	}
}
