package bodyreader

import (
	"context"
	"encoding/binary"

	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// transportStream is the part of gRPC's own stream type that reads a message in two steps. gRPC does not promise
// these methods. If they go, every test that sends the reader a body fails.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(size int) (mem.BufferSlice, error)
}

// receiver takes the place of Recv, which cannot be interrupted, and which accepts a whole message as soon as Envoy
// starts to send it. Between nextSize and receive, flow control keeps all but the stream's window in Envoy.
//
// After an error the handler must return, because only the end of the stream stops a read that was abandoned.
type receiver struct {
	stream transportStream
}

func newReceiver(ctx context.Context) receiver {
	return receiver{stream: grpc.ServerTransportStreamFromContext(ctx).(transportStream)}
}

// nextSize waits for the next message to start, and returns its size.
func (r receiver) nextSize(ctx context.Context) (int, error) {
	// A message starts with a byte that says whether it is compressed, and four bytes of length.
	var header [5]byte
	if err := interruptible(ctx, func() error { return r.stream.ReadMessageHeader(header[:]) }); err != nil {
		return 0, err
	}
	if header[0] != 0 {
		return 0, status.Error(codes.Unimplemented, "the body reader does not accept gRPC compression")
	}
	return int(binary.BigEndian.Uint32(header[1:])), nil
}

// receive returns the message whose size nextSize has returned.
func (r receiver) receive(ctx context.Context, size int) (*extproc.ProcessingRequest, error) {
	var frames mem.BufferSlice
	err := interruptible(ctx, func() (err error) {
		frames, err = r.stream.Read(size)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer frames.Free()
	whole := frames.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	message := new(extproc.ProcessingRequest)
	return message, proto.Unmarshal(whole.ReadOnlyData(), message)
}

// interruptible returns the error of read, or the cause of ctx if that ends first.
func interruptible(ctx context.Context, read func() error) error {
	done := make(chan error, 1)
	go func() { done <- read() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
