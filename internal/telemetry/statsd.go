package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Statsd sends the metrics that envoyproxy/ratelimit has too, under its dotted names.
type Statsd struct {
	Network, Addr string
	Interval      time.Duration
	// Dog sends tags as DogStatsD does. Plain statsd gets them appended to the name, as .__key=value.
	Dog        bool
	Tags       map[string]string
	Mogrifiers []Mogrifier
	Log        *slog.Logger

	sent      map[string]uint64
	sentTimes []uint64 // by bucket
}

// Mogrifier renames and tags the DogStatsD metrics that match a pattern, whose groups are $0, $1 and so on.
type Mogrifier struct {
	Pattern *regexp.Regexp    `json:"pattern"`
	Name    string            `json:"name"`
	Tags    map[string]string `json:"tags"`
}

// Run sends what has changed at each interval, and once more when ctx ends.
func (s *Statsd) Run(ctx context.Context, m *Metrics) {
	ticker := time.NewTicker(s.Interval)
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
		err := s.flush(m)
		if err != nil && !failing {
			s.Log.Warn("statsd is not answering; counts are kept for when it does", "error", err)
		}
		failing = err != nil
	}
}

func (s *Statsd) flush(m *Metrics) error {
	const timeout, packetSize = time.Second, 1400
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(context.Background(), s.Network, s.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()

	var packet []byte
	lines := append(s.counterLines(m), s.timerLines(m)...)
	for i, line := range lines {
		packet = append(append(packet, line...), '\n')
		if i+1 < len(lines) && len(packet)+len(lines[i+1]) < packetSize {
			continue
		}
		_ = conn.SetWriteDeadline(time.Now().Add(timeout))
		if _, err := conn.Write(packet); err != nil {
			return err
		}
		packet = packet[:0]
	}
	return nil
}

func (s *Statsd) counterLines(m *Metrics) (lines []string) {
	counts := m.dotted()
	for name, n := range counts {
		if sent := s.sent[name]; sent <= n { // more, if a reload has taken the rule away and brought it back
			n -= sent
		}
		if n > 0 {
			lines = append(lines, s.line(name, fmt.Sprintf("%d|c", n)))
		}
	}
	s.sent = counts
	return lines
}

// timerLines sends each bucket of the histogram as one time, its lower bound in whole
// milliseconds, with a sample rate that stands for its count.
func (s *Statsd) timerLines(m *Metrics) (lines []string) {
	h := m.responseTimes()
	if s.sentTimes == nil {
		s.sentTimes = make([]uint64, len(h.GetBucket())+1)
	}
	var below uint64
	var lowerBound float64
	for i := range s.sentTimes {
		upTo, upperBound := h.GetSampleCount(), 0.0
		if i < len(h.GetBucket()) {
			upTo, upperBound = h.GetBucket()[i].GetCumulativeCount(), h.GetBucket()[i].GetUpperBound()
		}
		if n := upTo - below - s.sentTimes[i]; n > 0 {
			// Receivers round 1/rate down, so the rate is a hair too small.
			lines = append(lines, s.line(responseTimeStat, fmt.Sprintf("%d|ms|@%.15f", int(lowerBound/m.responseScale*1000), 1/(float64(n)+0.001))))
			s.sentTimes[i] += n
		}
		below, lowerBound = upTo, upperBound
	}
	return lines
}

// A request's value in a tag must not end the tag.
var tagText = strings.NewReplacer(",", "_", "#", "_")

func (s *Statsd) line(name, value string) string {
	var tags []string
	for _, key := range slices.Sorted(maps.Keys(s.Tags)) {
		if s.Dog {
			tags = append(tags, key+":"+s.Tags[key])
		} else {
			name += ".__" + key + "=" + s.Tags[key]
		}
	}
	for _, m := range s.Mogrifiers {
		if groups := m.Pattern.FindStringSubmatchIndex(name); groups != nil {
			for _, key := range slices.Sorted(maps.Keys(m.Tags)) {
				tags = append(tags, key+":"+tagText.Replace(m.expand(m.Tags[key], name, groups)))
			}
			name = m.expand(m.Name, name, groups)
			break
		}
	}
	if len(tags) == 0 {
		return name + ":" + value
	}
	return name + ":" + value + "|#" + strings.Join(tags, ",")
}

var groupNumber = regexp.MustCompile(`\$(\d+)`)

// expand reads $1_x as group 1 and then _x, where regexp would look for a group named 1_x.
func (m *Mogrifier) expand(template, name string, groups []int) string {
	return string(m.Pattern.ExpandString(nil, groupNumber.ReplaceAllString(template, "$${$1}"), name, groups))
}
