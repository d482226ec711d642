package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// load is a way to call a service, for a time that is fixed beforehand.
type load struct {
	addr string
	tls  *tls.Config
	// requests are sent in random order, or with inOrder each once.
	requests [][]byte
	inOrder  bool
	// http makes the requests HTTP/1.1, on a connection for each call in flight.
	http bool

	conns, inFlight int // inFlight is for each connection
	// rate, if not 0, sends so many calls a second whatever the answers do. A call for which no
	// connection has room is lost, as behind Envoy's circuit breaker.
	rate int
	// timeout goes to the service as the calls' deadline; 0 means 10 s.
	timeout time.Duration
}

// tally is the calls that ended between from and until.
type tally struct {
	from, until    time.Duration
	latencies      []time.Duration // of those that were answered
	denied, failed int
}

func (t *tally) add(now, took time.Duration, answered, denied bool) {
	switch {
	case now < t.from || now >= t.until:
	case !answered:
		t.failed++
	default:
		if t.latencies = append(t.latencies, took); denied {
			t.denied++
		}
	}
}

// run tallies the time after warmUp, and calls mark at its start and its end.
func (l load) run(warmUp, length time.Duration, mark func()) (tally, error) {
	from := time.Since(epoch) + warmUp
	workers := l.conns
	if l.http {
		workers *= l.inFlight
	}
	tallies := make([]tally, workers)
	conns := make([]*conn, workers)
	var group errgroup.Group
	for i := range tallies {
		t, pick := &tallies[i], l.picker(i, workers)
		t.from, t.until = from, from+length
		if l.http {
			group.Go(func() error { return l.callHTTP(t, pick) })
			continue
		}
		c, err := dial(l.addr, l.tls, cmp.Or(l.timeout, 10*time.Second))
		if err != nil {
			return tally{}, err
		}
		defer c.socket.Close()
		conns[i] = c
		group.Go(func() error { return l.callGRPC(c, t, pick) })
	}
	if l.rate > 0 {
		group.Go(func() error { return l.pace(conns, from+length) })
	}
	if !l.inOrder {
		for _, at := range []time.Duration{from, from + length} {
			time.Sleep(at - time.Since(epoch))
			mark()
		}
	}

	err := group.Wait()
	var sum tally
	for _, t := range tallies {
		sum.latencies, sum.denied, sum.failed = append(sum.latencies, t.latencies...), sum.denied+t.denied, sum.failed+t.failed
	}
	slices.Sort(sum.latencies)
	return sum, err
}

// picker returns a worker's source of requests, which yields nil when they are used up.
func (l load) picker(worker, workers int) func() []byte {
	if !l.inOrder {
		random := rand.New(rand.NewPCG(1, uint64(worker)))
		return func() []byte { return l.requests[random.IntN(len(l.requests))] }
	}
	next := worker - workers
	return func() []byte {
		if next += workers; next >= len(l.requests) {
			return nil
		}
		return l.requests[next]
	}
}

func (l load) callGRPC(c *conn, t *tally, pick func() []byte) error {
	request := pick()
	refill := func(now time.Duration) {
		for l.rate == 0 && request != nil && c.inFlight < l.inFlight && now < t.until && c.call(request, now) {
			request = pick()
		}
	}
	// Calls that are still open get a while to end, so that they do not run into the next measurement.
	_ = c.socket.SetReadDeadline(epoch.Add(t.until + 200*time.Millisecond))
	for busy := true; busy; busy = l.rate > 0 || c.inFlight > 0 || request != nil && time.Since(epoch) < t.until {
		if err := c.receive(t, refill); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// pace times each call from when it was due, so that a stall counts against every call that it holds up.
func (l load) pace(conns []*conn, until time.Duration) error {
	pick, interval := l.picker(0, 1), time.Second/time.Duration(l.rate)
	for due, turn := time.Since(epoch), 0; due < until; turn++ {
		// Above 10,000 a second, calls go out in small bursts, as they do from a proxy's event loop.
		// A write for each would take this process a core.
		pause(due - time.Since(epoch) + min(time.Duration(l.rate/10_001), 1)*time.Millisecond)
		c := conns[turn%len(conns)]
		c.mu.Lock()
		for now, burst := time.Since(epoch), 0; due <= now && burst < 1024; due += interval {
			if burst++; c.inFlight < l.inFlight {
				c.call(pick(), due)
			}
		}
		err := c.flush()
		c.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

func (l load) callHTTP(t *tally, pick func() []byte) error {
	socket, err := new(net.Dialer).DialContext(context.Background(), "tcp", l.addr)
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.SetDeadline(epoch.Add(t.until + 10*time.Second))
	for in := bufio.NewReader(socket); time.Since(epoch) < t.until; {
		sent := time.Since(epoch)
		if _, err := socket.Write(pick()); err != nil {
			return err
		}
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		now := time.Since(epoch)
		t.add(now, now-sent, response.StatusCode < 500, response.StatusCode == http.StatusTooManyRequests)
	}
	return nil
}
