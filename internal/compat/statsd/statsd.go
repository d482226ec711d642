// Package statsd sends the metrics of envoyproxy/ratelimit to a statsd or DogStatsD server.
package statsd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"strings"
	"time"

	"rls/internal/compat/dotted"
	"rls/internal/telemetry"
)

const (
	// networkTimeout applies to connecting, and to each write.
	networkTimeout = time.Second
	// maxPacketBytes keeps a UDP packet within a typical MTU.
	maxPacketBytes = 1400
)

// Options configure an Exporter.
type Options struct {
	// URL is tcp://ADDR, udp://ADDR or dogstatsd://ADDR.
	URL      string
	Interval time.Duration
	// Tags are added to every metric.
	Tags map[string]string
	// Mogrifiers is a JSON list of {pattern, name, tags}, or empty. It needs DogStatsD.
	Mogrifiers string
	Log        *slog.Logger
}

// Exporter periodically sends how much each count has grown.
type Exporter struct {
	network, addr string
	interval      time.Duration
	format        formatter
	log           *slog.Logger

	// sent holds, by name, the value that each counter had when its growth was last written.
	sent map[string]uint64
	// sentCalls does the same for each bucket of the response times.
	sentCalls map[int]uint64
}

// line is one statsd line that has yet to be written.
type line struct {
	text string
	// markSent is called once the line has been written, so that its growth is not sent again.
	markSent func()
}

// New checks the options and returns an Exporter. It does not connect yet.
func New(opts Options) (*Exporter, error) {
	scheme, addr, _ := strings.Cut(opts.URL, "://")
	e := &Exporter{network: scheme, addr: addr, interval: opts.Interval, format: formatter{tags: opts.Tags}, log: opts.Log}
	e.sent = map[string]uint64{}
	e.sentCalls = map[int]uint64{}
	switch scheme {
	case "tcp", "udp":
	case "dogstatsd":
		e.network = "udp"
		e.format.dogStatsd = true
	default:
		return nil, errors.New("--statsd must be tcp://ADDR, udp://ADDR or dogstatsd://ADDR")
	}
	if opts.Mogrifiers != "" {
		mogrifiers, err := parseMogrifiers(opts.Mogrifiers, e.format.dogStatsd)
		if err != nil {
			return nil, err
		}
		e.format.mogrifiers = mogrifiers
	}
	return e, nil
}

// Run flushes at each interval, and once more when ctx ends. It logs only the first of a run of failures.
func (e *Exporter) Run(ctx context.Context, metrics *telemetry.Metrics) {
	ticker := time.NewTicker(e.interval)
	defer ticker.Stop()
	failing := false
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		err := e.flush(metrics)
		if err != nil && !failing {
			e.log.Warn("statsd is not answering; counts are kept for when it does", "error", err)
		}
		failing = err != nil
	}
}

// flush sends the growth since the previous flush. What it cannot write is sent next time.
func (e *Exporter) flush(metrics *telemetry.Metrics) error {
	dialer := net.Dialer{Timeout: networkTimeout}
	conn, err := dialer.DialContext(context.Background(), e.network, e.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	return e.send(conn, metrics.Snapshot())
}

func (e *Exporter) send(conn net.Conn, snapshot telemetry.Snapshot) error {
	counters := dotted.Counters(snapshot)
	// A counter restarts from zero if one reload removes its rule and another brings it back.
	maps.DeleteFunc(e.sent, func(name string, sent uint64) bool { return counters[name] < sent })
	return writeLines(conn, append(e.counterLines(counters), e.timerLines(snapshot.ResponseTimes)...))
}

func (e *Exporter) counterLines(counters map[string]uint64) []line {
	var lines []line
	for name, count := range counters {
		growth := count - e.sent[name]
		if growth > 0 {
			text := e.format.line(name, fmt.Sprintf("%d|c", growth))
			lines = append(lines, line{text: text, markSent: func() { e.sent[name] = count }})
		}
	}
	return lines
}

// timerLines returns one timer line for each bucket that has grown. The time is the bucket's lower bound
// in whole milliseconds, and the sample rate makes the receiver count it once for each call.
func (e *Exporter) timerLines(buckets []telemetry.Bucket) []line {
	var lines []line
	for i, bucket := range buckets {
		calls := bucket.Calls - e.sentCalls[i]
		if calls == 0 {
			continue
		}
		milliseconds := int(bucket.LowerBoundSeconds * 1000)
		// Receivers round 1/rate down, so the rate is made slightly too small.
		rate := 1 / (float64(calls) + 0.001)
		text := e.format.line(dotted.ResponseTime, fmt.Sprintf("%d|ms|@%.15f", milliseconds, rate))
		lines = append(lines, line{text: text, markSent: func() { e.sentCalls[i] = bucket.Calls }})
	}
	return lines
}

// writeLines packs as many whole lines into each write as fit in a packet.
func writeLines(conn net.Conn, lines []line) error {
	var packet []byte
	first := 0
	for i, l := range lines {
		packet = append(packet, l.text...)
		packet = append(packet, '\n')
		nextLineFits := i+1 < len(lines) && len(packet)+len(lines[i+1].text) < maxPacketBytes
		if nextLineFits {
			continue
		}
		_ = conn.SetWriteDeadline(time.Now().Add(networkTimeout))
		written, err := conn.Write(packet)
		wholeLines := bytes.Count(packet[:written], []byte("\n"))
		for _, sent := range lines[first:min(first+wholeLines, i+1)] {
			sent.markSent()
		}
		if err != nil {
			return err
		}
		packet = packet[:0]
		first = i + 1
	}
	return nil
}
