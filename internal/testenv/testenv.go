// Package testenv starts real Redis, Envoy and rls processes on loopback, for the tests, the
// benchmark and the demo. The service itself never imports it.
package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

// Owner is who a process is started for, and ends with: a test, or a [Session].
type Owner interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	TempDir() string
}

// Root returns a path within the checkout.
func Root(elems ...string) string {
	dir, _ := os.Getwd()
	for filepath.Dir(dir) != dir {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return filepath.Join(append([]string{dir}, elems...)...)
}

var announced sync.Map

// Tool finds a program on PATH or in .tools. Without it a test is skipped, unless
// RLS_TEST_ALL is set, as it is by `make test`.
func Tool(o Owner, name string) string {
	o.Helper()
	for _, candidate := range []string{name, Root(".tools", "bin", name)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	test, isTest := o.(interface{ Skipf(string, ...any) })
	if !isTest || os.Getenv("RLS_TEST_ALL") != "" {
		o.Fatalf("%s is not installed; scripts/tools.sh %[1]s installs it", name)
	}
	if _, again := announced.LoadOrStore(name, true); !again {
		announce(fmt.Sprintf("%s: leaving out the tests that need %s; `make test` installs it and runs them\n", filepath.Base(os.Args[0]), name))
	}
	test.Skipf("%s is not installed", name)
	return ""
}

// announce goes round `go test`, which hides all that a passing package prints.
func announce(line string) {
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty"} {
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err == nil {
			fmt.Fprint(file, line)
			file.Close()
			return
		}
	}
}

// FreeAddr returns a loopback address that stays the owner's, even while nothing listens on it.
// Its port is below those of outgoing connections, and a UDP socket on it warns other test processes off.
func FreeAddr(o Owner) string {
	o.Helper()
	var config net.ListenConfig
	for range 1000 {
		addr := "127.0.0.1:" + strconv.Itoa(12000+rand.N(20000))
		claim, err := config.ListenPacket(context.Background(), "udp", addr)
		if err != nil {
			continue
		}
		o.Cleanup(func() { claim.Close() })
		if listener, err := config.Listen(context.Background(), "tcp", addr); err == nil {
			listener.Close()
			return addr
		}
	}
	o.Fatalf("no free port")
	return ""
}

// Port returns the port of host:port.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// Await waits for a condition. Its patience is for a slow machine: it measures nothing.
func Await(o Owner, what string, condition func() bool) {
	o.Helper()
	for deadline := time.Now().Add(60 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Must fails the owner on an error.
func Must(o Owner, err error) {
	o.Helper()
	if err != nil {
		o.Fatalf("%v", err)
	}
}

// WriteFile writes a file, and the directories above it, and returns its path.
func WriteFile(o Owner, path, content string) string {
	o.Helper()
	Must(o, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(o, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// ReadFile returns a file's text.
func ReadFile(o Owner, path string) string {
	o.Helper()
	content, err := os.ReadFile(path)
	Must(o, err)
	return string(content)
}
