package server

import (
	"context"
	"fmt"
	"sync"

	"rls/internal/service"
	"rls/internal/wire"
)

// exchange holds a call's request and answer. It is pooled, so that a call allocates little.
type exchange struct {
	wire.Decoder
	// readErr says why the request could not be read, or is nil.
	readErr error
	answer  service.Answer
	buffer  []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// decide leaves the answer to x.Request in x.buffer, as protobuf.
func (s *Server) decide(ctx context.Context, x *exchange) (err error) {
	defer s.recoverPanic(&err)
	if x.readErr != nil {
		s.opts.Metrics.ServiceErrors.Add(1)
		return fmt.Errorf("%w: %w", service.ErrBadRequest, x.readErr)
	}
	if err := s.opts.Service.Decide(ctx, &x.Request, &x.answer); err != nil {
		return err
	}
	x.buffer, err = wire.AppendAnswer(x.buffer[:0], &x.answer)
	return err
}
