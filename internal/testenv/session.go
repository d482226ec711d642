package testenv

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// Session is the Owner for a program that is not a test.
type Session struct {
	parent   *Session
	mu       sync.Mutex
	cleanups []func()
}

// Main runs a program, and ends what it started when it returns, fails or is interrupted.
func Main(run func(*Session)) {
	s := new(Session)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	go func() {
		<-signals
		s.close()
		os.Exit(0)
	}()
	defer s.close()
	run(s)
}

// Scope ends what run has started when it returns.
func (s *Session) Scope(run func(*Session)) {
	inner := &Session{parent: s}
	s.Cleanup(inner.close)
	defer inner.close()
	run(inner)
}

func (s *Session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	s.cleanups = nil
}

// Helper does nothing.
func (*Session) Helper() {}

// Cleanup has a function run when the session ends.
func (s *Session) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// Fatalf ends the program.
func (s *Session) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	for ; s != nil; s = s.parent {
		s.close()
	}
	os.Exit(1)
}

// TempDir returns a new directory that goes with the session.
func (s *Session) TempDir() string {
	dir, err := os.MkdirTemp("", "rls")
	Must(s, err)
	s.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
