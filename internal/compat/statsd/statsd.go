// Package statsd sends the metrics of envoyproxy/ratelimit to a statsd or DogStatsD server.
package statsd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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

	// previous holds the counts at the last flush that connected.
	previous counts
}

// counts holds the values of the exported metrics at one time.
type counts struct {
	counters      map[string]uint64
	responseTimes []telemetry.Bucket
}

// New checks the options and returns an Exporter. It does not connect yet.
func New(opts Options) (*Exporter, error) {
	scheme, addr, _ := strings.Cut(opts.URL, "://")
	e := &Exporter{network: scheme, addr: addr, interval: opts.Interval, format: formatter{tags: opts.Tags}, log: opts.Log}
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

// flush sends the growth since the previous flush. If it cannot connect, the growth is sent next time.
// If a write fails, the rest is dropped, so that nothing is counted twice.
func (e *Exporter) flush(metrics *telemetry.Metrics) error {
	dialer := net.Dialer{Timeout: networkTimeout}
	conn, err := dialer.DialContext(context.Background(), e.network, e.addr)
	if err != nil {
		return err
	}
	defer conn.Close()

	snapshot := metrics.Snapshot()
	current := counts{counters: dotted.Counters(snapshot), responseTimes: snapshot.ResponseTimes}
	lines := append(e.counterLines(current), e.timerLines(current)...)
	e.previous = current
	return writeLines(conn, lines)
}

func (e *Exporter) counterLines(current counts) []string {
	var lines []string
	for name, count := range current.counters {
		growth := count
		// A counter restarts from zero if one reload removes its rule and another brings it back.
		previous := e.previous.counters[name]
		if previous <= count {
			growth -= previous
		}
		if growth > 0 {
			lines = append(lines, e.format.line(name, fmt.Sprintf("%d|c", growth)))
		}
	}
	return lines
}

// timerLines returns one timer line for each bucket that has grown. The time is the bucket's lower bound
// in whole milliseconds, and the sample rate makes the receiver count it once for each call.
func (e *Exporter) timerLines(current counts) []string {
	var lines []string
	for i, bucket := range current.responseTimes {
		calls := bucket.Calls
		if e.previous.responseTimes != nil {
			calls -= e.previous.responseTimes[i].Calls
		}
		if calls == 0 {
			continue
		}
		milliseconds := int(bucket.LowerBoundSeconds * 1000)
		// Receivers round 1/rate down, so the rate is made slightly too small.
		rate := 1 / (float64(calls) + 0.001)
		lines = append(lines, e.format.line(dotted.ResponseTime, fmt.Sprintf("%d|ms|@%.15f", milliseconds, rate)))
	}
	return lines
}

// writeLines packs as many whole lines into each write as fit in a packet.
func writeLines(conn net.Conn, lines []string) error {
	var packet []byte
	for i, line := range lines {
		packet = append(packet, line...)
		packet = append(packet, '\n')
		nextLineFits := i+1 < len(lines) && len(packet)+len(lines[i+1]) < maxPacketBytes
		if nextLineFits {
			continue
		}
		_ = conn.SetWriteDeadline(time.Now().Add(networkTimeout))
		if _, err := conn.Write(packet); err != nil {
			return err
		}
		packet = packet[:0]
	}
	return nil
}
