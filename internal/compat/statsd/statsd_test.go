package statsd

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"rls/internal/telemetry"
	"rls/internal/testenv"
)

// brokenConn takes a number of bytes, and then fails.
type brokenConn struct {
	net.Conn
	room     int
	received strings.Builder
}

func (c *brokenConn) SetWriteDeadline(time.Time) error { return nil }

func (c *brokenConn) Write(data []byte) (int, error) {
	n := min(len(data), c.room)
	c.room -= n
	c.received.Write(data[:n])
	if n < len(data) {
		return n, io.ErrClosedPipe
	}
	return n, nil
}

func TestEachCountArrivesOnceWhereverAWriteFails(t *testing.T) {
	const domains = 100
	snapshot := telemetry.Snapshot{Totals: telemetry.Totals{UnknownDomains: map[string]uint64{}, ResponseTimes: []telemetry.Bucket{{Calls: 3}}}}
	for i := range domains {
		snapshot.UnknownDomains[fmt.Sprint("d", i)] = 7
	}
	for _, room := range []int{0, 10, 700, maxPacketBytes + 1, 5000} {
		exporter, err := New(Options{URL: "tcp://unused"})
		testenv.Must(t, err)
		broken := &brokenConn{room: room}
		if exporter.send(broken, snapshot) == nil {
			t.Fatalf("a write past %d bytes did not fail", room)
		}
		working := &brokenConn{room: 1 << 20}
		testenv.Must(t, exporter.send(working, snapshot))
		testenv.Must(t, exporter.send(working, snapshot))

		received := broken.received.String() + working.received.String()
		if counters := strings.Count(received, ":7|c\n"); counters != domains {
			t.Errorf("after a failure at byte %d, %d counters arrived, want %d", room, counters, domains)
		}
		if timers := strings.Count(received, "|ms|"); timers != 1 {
			t.Errorf("after a failure at byte %d, %d timers arrived, want 1", room, timers)
		}
	}
}
