package server

import (
	"bytes"
	"errors"
	"time"

	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"rls/internal/bodyreader"
	"rls/internal/service"
	"rls/internal/telemetry"
)

// Transport is the tuning of the gRPC server. The benchmark uses it too, to measure gRPC alone.
func Transport() []grpc.ServerOption {
	return []grpc.ServerOption{
		// Handlers wait for their batch, so the workers must match the calls in flight, not the cores.
		grpc.NumStreamWorkers(256),
		// gRPC widens a stream's window for a message that is being read. So this only bounds what each stream can
		// send of a body that the body reader is not ready for.
		grpc.StaticStreamWindowSize(64 << 10),
		grpc.StaticConnWindowSize(4 << 20),
		grpc.MaxConcurrentStreams(1024),
		grpc.MaxRecvMsgSize(maxCallSize),
		grpc.MaxHeaderListSize(64 << 10),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
	}
}

// ServeGRPC serves the rate limit service, the body reader, health and reflection. It returns at once.
func (s *Server) ServeGRPC(port *Port) {
	opts := append(Transport(),
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(protocodec.Name)}),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: s.opts.MaxConnectionAge, MaxConnectionAgeGrace: s.opts.ConnectionGrace}),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
			defer s.recoverPanic(&err)
			return handler(srv, stream)
		}),
	)
	creds := insecure.NewCredentials()
	if port.TLS != nil {
		creds = credentials.NewTLS(port.TLS)
	}
	opts = append(opts, grpc.Creds(watchedCredentials{creds}))
	if s.opts.Tracing != nil {
		opts = append(opts, grpc.StatsHandler(otelgrpc.NewServerHandler(
			otelgrpc.WithTracerProvider(s.opts.Tracing), otelgrpc.WithPropagators(telemetry.Propagator()))))
	}
	s.grpc = grpc.NewServer(opts...)

	rateLimit := rlsv3.RateLimitService_ServiceDesc
	rateLimit.Methods = nil
	rateLimit.Streams = []grpc.StreamDesc{{StreamName: "ShouldRateLimit", Handler: s.shouldRateLimit}}
	s.grpc.RegisterService(&rateLimit, nil)
	extproc.RegisterExternalProcessorServer(s.grpc, bodyreader.New(bodyreader.Options{
		Tree:           s.opts.Service.Tree,
		Metrics:        &s.opts.Metrics.BodyReader,
		Log:            s.opts.Log,
		OnUntrustedHop: func() { s.opts.Service.WarnOfProxy("x-forwarded-for has more addresses than Envoy trusts") },
	}))
	healthpb.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
	s.run(func() error { return s.grpc.Serve(port.Listener) })
}

// shouldRateLimit is a unary method. It is written as a stream handler, because only that can see
// whether its answer was sent.
func (s *Server) shouldRateLimit(_ any, stream grpc.ServerStream) error {
	start := time.Now()
	ctx := stream.Context()
	x := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	if err := stream.RecvMsg(x); err != nil {
		// gRPC has already answered, if the caller is still there.
		if code := status.Code(err); code == codes.Canceled || code == codes.DeadlineExceeded {
			s.opts.Metrics.Unread.Add(1)
		} else {
			s.opts.Metrics.ServiceErrors.Add(1)
			s.opts.Metrics.ObserveCall(time.Since(start))
		}
		return err
	}
	err := s.decide(ctx, x)
	s.opts.Metrics.ObserveCall(time.Since(start))
	if err != nil {
		return status.Error(grpcCode(err), err.Error())
	}

	answer := &encoded{data: bytes.Clone(x.buffer)}
	answer.slice[0] = &answer.data
	err = stream.SendMsg(answer)
	if x.answer.HoldsSlot {
		token := x.answer.ReleaseToken
		giveBack := func() { s.opts.Service.Undelivered(token) }
		if err != nil || ctx.Err() != nil {
			giveBack()
		} else {
			onReset(ctx, giveBack)
		}
	}
	return err
}

func grpcCode(err error) codes.Code {
	switch {
	case errors.Is(err, service.ErrBadRequest):
		return codes.InvalidArgument
	case errors.Is(err, errPanic):
		return codes.Internal
	}
	return codes.Unavailable
}

// encoded is an answer as gRPC sends it. The slice is part of it to save an allocation.
type encoded struct {
	data  mem.SliceBuffer
	slice [1]mem.Buffer
}

// codec uses package wire for the rate limit service's messages, and protobuf for all others.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if answer, ours := message.(*encoded); ours {
		return answer.slice[:], nil
	}
	return c.CodecV2.Marshal(message)
}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	x, ours := message.(*exchange)
	if !ours {
		return c.CodecV2.Unmarshal(data, message)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	// gRPC would report an error from here as INTERNAL, so the handler gets it instead.
	x.readErr = x.Decode(whole.ReadOnlyData())
	return nil
}
