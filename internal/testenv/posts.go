package testenv

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// DialFrom connects from one loopback address to another. The connection works for a minute.
func DialFrom(o Owner, from net.IP, addr string) net.Conn {
	o.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}).DialContext(context.Background(), "tcp", addr)
	Must(o, err)
	o.Cleanup(func() { conn.Close() })
	Must(o, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

// StartPost writes the headers of an HTTP/1.1 POST whose body has this size.
func StartPost(conn net.Conn, path, contentType string, size int) {
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", path, contentType, size)
}

// Posts is many POST requests on one HTTP/2 connection.
type Posts struct {
	mu       sync.Mutex
	statuses map[int]int
}

// SendPosts starts count requests in a single write, which ordinary HTTP clients do not do. If body is empty, the
// requests are left without one, and never end. It does not wait for the answers.
func SendPosts(o Owner, conn net.Conn, path, body string, count int) *Posts {
	o.Helper()
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	frames := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(frames, nil)
	Must(o, framer.WriteSettings())
	Must(o, framer.WriteWindowUpdate(0, math.MaxInt32/2))
	for i := range uint32(count) {
		block.Reset()
		for _, field := range []hpack.HeaderField{
			{Name: ":method", Value: "POST"}, {Name: ":scheme", Value: "http"}, {Name: ":authority", Value: "localhost"}, {Name: ":path", Value: path},
		} {
			Must(o, encoder.WriteField(field))
		}
		id := 2*i + 1
		Must(o, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true}))
		if body != "" {
			Must(o, framer.WriteData(id, true, []byte(body)))
		}
	}
	_, err := frames.WriteTo(conn)
	Must(o, err)

	posts := &Posts{statuses: map[int]int{}}
	go posts.readAnswers(conn)
	return posts
}

func (p *Posts) readAnswers(conn net.Conn) {
	framer := http2.NewFramer(io.Discard, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return
		}
		if headers, isAnswer := frame.(*http2.MetaHeadersFrame); isAnswer {
			status, _ := strconv.Atoi(headers.PseudoValue("status")) // Trailers count as status 0.
			p.mu.Lock()
			p.statuses[status]++
			p.mu.Unlock()
		}
	}
}

// Answered returns how many of the requests have been answered with one of the statuses.
func (p *Posts) Answered(statuses ...int) (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, status := range statuses {
		count += p.statuses[status]
	}
	return count
}
