package testenv

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Command is a program to start.
type Command struct {
	Path string
	Args []string
	// Env is its whole environment, but for PATH and HOME.
	Env []string
	Dir string
}

// Process is a program that runs until it is stopped, or its owner ends.
type Process struct {
	Command
	owner   Owner
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start starts a program. If the owner is a test that fails, it shows the end of the program's output.
func Start(o Owner, command Command) *Process {
	o.Helper()
	p := &Process{Command: command, owner: o, logPath: filepath.Join(o.TempDir(), "log")}
	p.start()
	o.Cleanup(func() {
		p.Kill()
		test, isTest := o.(interface {
			Failed() bool
			Logf(string, ...any)
			Errorf(string, ...any)
		})
		if log := p.Log(); isTest && strings.Contains(log, "WARNING: DATA RACE") {
			test.Errorf("%s", log)
		} else if isTest && test.Failed() {
			test.Logf("%s:\n%s", filepath.Base(p.Path), log[max(len(log)-2000, 0):])
		}
	})
	return p
}

func (p *Process) start() {
	p.owner.Helper()
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(p.owner, err)
	defer log.Close()
	cmd, exited := exec.CommandContext(context.Background(), p.Path, p.Args...), make(chan struct{})
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, p.Env...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, log, log
	Must(p.owner, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(exited)
	}()
	p.cmd, p.exited = cmd, exited
}

// PID is the id of the running process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is all that the program has printed.
func (p *Process) Log() string { return ReadFile(p.owner, p.logPath) }

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.owner.Helper()
	Await(p.owner, filepath.Base(p.Path)+" to exit", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process at once.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Await waits for a condition, and fails if the process ends first.
func (p *Process) Await(what string, condition func() bool) {
	p.owner.Helper()
	Await(p.owner, what, func() bool {
		if exited := p.Exited(); !condition() {
			if exited {
				p.owner.Fatalf("%s ended before %s:\n%s", filepath.Base(p.Path), what, p.Log())
			}
			return false
		}
		return true
	})
}

// AwaitLog waits until the program has printed a text so many times.
func (p *Process) AwaitLog(text string, times int) {
	p.owner.Helper()
	p.Await("the log line "+text, func() bool { return strings.Count(p.Log(), text) >= times })
}

// AwaitPort waits until something listens at addr.
func (p *Process) AwaitPort(addr string) {
	p.owner.Helper()
	p.Await("a listener on "+addr, func() bool {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
		return err == nil && conn.Close() == nil
	})
}
