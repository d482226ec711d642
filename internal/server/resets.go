package server

import (
	"context"
	"encoding/binary"
	"net"
	"reflect"
	"sync"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// When a client hangs up during a call, Envoy resets the call's stream and never sends a release. If
// our answer is already on its way, gRPC has forgotten the stream and ignores the reset, so the
// answer's slot would stay taken. A client that times its hang-ups hits that moment more often than
// not. So each connection watches for resets itself.

// watchedCredentials wraps each connection, after its TLS handshake, in a resetWatch.
type watchedCredentials struct {
	credentials.TransportCredentials
}

// watchedAuthInfo is how a call finds its connection.
type watchedAuthInfo struct {
	credentials.AuthInfo
	watch *resetWatch
}

func (c watchedCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	watch := &resetWatch{Conn: conn, skip: len(http2.ClientPreface)}
	return watch, watchedAuthInfo{AuthInfo: info, watch: watch}, nil
}

// onReset arranges for undo to run if the client resets the stream of ctx, even after the call has ended.
func onReset(ctx context.Context, undo func()) {
	caller, _ := peer.FromContext(ctx)
	// gRPC has no accessor for the id. TestResetAfterTheAnswerGivesTheSlotBack fails if the field goes.
	id := reflect.ValueOf(grpc.ServerTransportStreamFromContext(ctx)).Elem().FieldByName("id").Uint()
	caller.AuthInfo.(watchedAuthInfo).watch.update(uint32(id), undo)
}

const (
	frameHeaderSize = 9
	// recentStreams is how many of a connection's latest streams are remembered. A reset follows its
	// answer within one round trip.
	recentStreams = 2048
)

// resetWatch is a connection that looks for RST_STREAM in the HTTP/2 frames that are read from it.
type resetWatch struct {
	net.Conn
	// The next frame starts after skip more bytes. header has as much of its header as has come.
	skip   int
	header []byte

	mu      sync.Mutex
	streams []watchedStream // indexed by id, and allocated at the first use
}

// watchedStream pairs a stream's reset with its undo function. Either may arrive first.
type watchedStream struct {
	id uint32
	// undo is nil if the reset came first.
	undo func()
}

func (w *resetWatch) Read(buffer []byte) (int, error) {
	n, err := w.Conn.Read(buffer)
	w.scan(buffer[:n])
	return n, err
}

func (w *resetWatch) scan(data []byte) {
	for len(data) > w.skip {
		data = data[w.skip:]
		w.skip = 0
		taken := min(frameHeaderSize-len(w.header), len(data))
		w.header = append(w.header, data[:taken]...)
		data = data[taken:]
		if len(w.header) < frameHeaderSize {
			return
		}

		// A header has three bytes of length, the type, the flags, and 31 bits of stream id.
		w.skip = int(binary.BigEndian.Uint32(w.header) >> 8)
		if http2.FrameType(w.header[3]) == http2.FrameRSTStream {
			w.update(binary.BigEndian.Uint32(w.header[5:])&(1<<31-1), nil)
		}
		w.header = w.header[:0]
	}
	w.skip -= len(data)
}

// update notes a stream's undo function, or with nil its reset. Once it has both, it calls the function.
func (w *resetWatch) update(id uint32, undo func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.streams == nil {
		w.streams = make([]watchedStream, recentStreams)
	}
	stream := &w.streams[id/2%recentStreams] // a client's ids are odd
	switch {
	case stream.id != id:
		*stream = watchedStream{id: id, undo: undo}
	case undo != nil:
		go undo()
	case stream.undo != nil:
		go stream.undo()
		stream.undo = nil
	}
}
