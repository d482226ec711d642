package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	frameHeaderSize = 9
	maxFrameSize    = 16384
	// streamRing is more streams than are ever opened while one is waiting.
	streamRing = 1 << 18
)

// conn makes gRPC calls as bare HTTP/2 frames. A gRPC client would take as much CPU as the service,
// and on a small machine the benchmark would measure it. It never decodes a header: a stream that
// ends with no message has failed.
type conn struct {
	socket  net.Conn
	in      *bufio.Reader
	headers [2][]byte // of the first call, and of all others
	unacked int       // bytes received since the last window update

	mu       sync.Mutex
	out      []byte
	window   int // that the server has granted
	next     uint32
	inFlight int
	streams  []stream
}

type stream struct {
	sent    time.Duration // since epoch
	verdict byte
	open    bool
}

var epoch = time.Now()

func dial(addr string, tlsConfig *tls.Config, timeout time.Duration) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return nil, err
	}
	if tlsConfig != nil {
		tlsConfig = tlsConfig.Clone()
		tlsConfig.NextProtos, tlsConfig.ServerName = []string{"h2"}, "127.0.0.1"
		socket = tls.Client(socket, tlsConfig)
	}
	c := &conn{socket: socket, in: bufio.NewReaderSize(socket, 256<<10), next: 1, window: 65535, streams: make([]stream, streamRing)}

	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i := range c.headers {
		for _, h := range [][2]string{
			{":method", "POST"}, {":scheme", "http"}, {":path", "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"},
			{":authority", "rls"}, {"content-type", "application/grpc"}, {"te", "trailers"}, {"grpc-timeout", fmt.Sprint(timeout.Milliseconds(), "m")},
		} {
			_ = encoder.WriteField(hpack.HeaderField{Name: h[0], Value: h[1]}) // into memory
		}
		c.headers[i] = bytes.Clone(block.Bytes())
		block.Reset()
	}
	c.out = append(c.out, http2.ClientPreface...)
	c.frame(http2.FrameSettings, 0, 0, nil)
	c.frame(http2.FrameWindowUpdate, 0, 0, binary.BigEndian.AppendUint32(nil, 1<<30))
	return c, c.flush()
}

func (c *conn) frame(kind http2.FrameType, flags http2.Flags, id uint32, payload []byte) {
	n := len(payload)
	c.out = append(c.out, byte(n>>16), byte(n>>8), byte(n), byte(kind), byte(flags))
	c.out = append(binary.BigEndian.AppendUint32(c.out, id), payload...)
}

// call queues a request that has its gRPC prefix, unless flow control forbids it. c.mu is held.
func (c *conn) call(message []byte, sent time.Duration) bool {
	if len(message) > c.window {
		return false
	}
	c.frame(http2.FrameHeaders, http2.FlagHeadersEndHeaders, c.next, c.headers[min(c.next-1, 1)])
	c.window -= len(message)
	for ; len(message) > maxFrameSize; message = message[maxFrameSize:] {
		c.frame(http2.FrameData, 0, c.next, message[:maxFrameSize])
	}
	c.frame(http2.FrameData, http2.FlagDataEndStream, c.next, message)
	c.streams[c.next/2%streamRing] = stream{sent: sent, open: true}
	c.next, c.inFlight = c.next+2, c.inFlight+1
	return true
}

// flush is called with c.mu held, or before the connection is shared.
func (c *conn) flush() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.socket.Write(c.out)
	c.out = c.out[:0]
	return err
}

// receive waits for frames, tallies the calls that they end, and lets refill queue more.
func (c *conn) receive(t *tally, refill func(now time.Duration)) error {
	if _, err := c.in.Peek(frameHeaderSize); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Since(epoch)
	for more := true; more; more = c.in.Buffered() >= frameHeaderSize {
		if err := c.readFrame(t, now); err != nil {
			return err
		}
	}
	if c.unacked > 1<<20 {
		c.frame(http2.FrameWindowUpdate, 0, 0, binary.BigEndian.AppendUint32(nil, uint32(c.unacked)))
		c.unacked = 0
	}
	refill(now)
	return c.flush()
}

func (c *conn) readFrame(t *tally, now time.Duration) error {
	head, _ := c.in.Peek(frameHeaderSize)
	size := frameHeaderSize + (int(head[0])<<16 | int(head[1])<<8 | int(head[2]))
	frame, err := c.in.Peek(size)
	if err != nil {
		return errors.Join(io.ErrUnexpectedEOF, err)
	}
	defer c.in.Discard(size) //nolint:errcheck // it has been peeked
	kind, flags, id, payload := http2.FrameType(frame[3]), http2.Flags(frame[4]), binary.BigEndian.Uint32(frame[5:]), frame[frameHeaderSize:]

	switch s := &c.streams[id/2%streamRing]; {
	case kind == http2.FrameData:
		// After the gRPC prefix comes field 1, the overall code.
		if c.unacked += len(payload); s.verdict == 0 && len(payload) > 6 && payload[5] == 1<<3 {
			s.verdict = payload[6]
		}
	case s.open && (kind == http2.FrameHeaders && flags.Has(http2.FlagHeadersEndStream) || kind == http2.FrameRSTStream):
		s.open, c.inFlight = false, c.inFlight-1
		t.add(now, now-s.sent, s.verdict != 0, s.verdict == 2)
	case kind == http2.FrameWindowUpdate && id == 0:
		c.window += int(binary.BigEndian.Uint32(payload))
	case kind == http2.FrameSettings && !flags.Has(http2.FlagSettingsAck):
		c.frame(kind, http2.FlagSettingsAck, 0, nil)
	case kind == http2.FramePing && !flags.Has(http2.FlagPingAck):
		c.frame(kind, http2.FlagPingAck, 0, payload)
	case kind == http2.FrameGoAway:
		return fmt.Errorf("the server sent GOAWAY: %q", payload)
	}
	return nil
}
