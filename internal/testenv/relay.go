package testenv

import (
	"bytes"
	"context"
	"net"
	"regexp"
	"sync/atomic"
	"time"
)

// Relay passes TCP connections on to a Redis, and makes trouble when it is told to.
type Relay struct {
	Addr string
	// Lose is how many of the coming scripts lose their reply, each with its connection. Lost counts them.
	Lose, Lost atomic.Int64
	// Delay holds each reply back for so many nanoseconds.
	Delay atomic.Int64
	// RefuseUndeclaredKeys answers a script that declares no key with an error, as some managed services do.
	RefuseUndeclaredKeys atomic.Bool
	// FailInfo is how many of the coming INFO SERVER commands get an error.
	FailInfo atomic.Int64
}

// StartRelay listens on loopback.
func StartRelay(o Owner, server string) *Relay {
	o.Helper()
	r := &Relay{Addr: FreeAddr(o)}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", r.Addr)
	Must(o, err)
	o.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.relay(client, server)
		}
	}()
	return r
}

func (r *Relay) relay(client net.Conn, addr string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	var countingScriptSent atomic.Bool
	go r.relayCommands(client, server, &countingScriptSent)

	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		scriptRan := countingScriptSent.Load() && buffer[0] == '*' // an error starts with '-'
		if scriptRan && takeOne(&r.Lose) {
			r.Lost.Add(1)
			return
		}
		time.Sleep(time.Duration(r.Delay.Load()))
		if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}

var scriptWithoutKeys = regexp.MustCompile(`\r\nevalsha\r\n\$40\r\n\w+\r\n\$1\r\n0\r\n`)

func (r *Relay) relayCommands(client, server net.Conn, countingScriptSent *atomic.Bool) {
	defer server.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		command := buffer[:n]
		isScript := bytes.Contains(command, []byte("\r\nevalsha\r\n"))
		isBackground := bytes.Contains(command, []byte(`"probe"`)) || bytes.Contains(command, []byte("{clients}"))
		countingScriptSent.Store(isScript && !isBackground)
		switch {
		case r.RefuseUndeclaredKeys.Load() && scriptWithoutKeys.Match(command):
			_, err = client.Write([]byte("-ERR a script must declare its keys\r\n"))
		case bytes.Contains(command, []byte("\r\ninfo\r\n$6\r\nserver\r\n")) && takeOne(&r.FailInfo):
			_, err = client.Write([]byte("-ERR try again later\r\n"))
		default:
			_, err = server.Write(command)
		}
		if err != nil {
			return
		}
	}
}

// takeOne lowers a count that is above 0, and reports whether it did.
func takeOne(count *atomic.Int64) bool {
	left := count.Load()
	return left > 0 && count.CompareAndSwap(left, left-1)
}
