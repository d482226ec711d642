package main

import (
	"context"
	"os"
	"runtime/debug"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"rls/internal/server"
	"rls/internal/testenv"
)

// ceiling is this program as a gRPC server that does nothing, on the transport settings of rls.
func ceiling(s *testenv.Session) contender {
	self, err := os.Executable()
	testenv.Must(s, err)
	return contender{name: "gRPC alone", path: self, args: []string{"--ceiling"}}
}

func serveNothing(s *testenv.Session) {
	debug.SetGCPercent(400)
	admitted := &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK}
	service := rlsv3.RateLimitService_ServiceDesc
	service.Methods = []grpc.MethodDesc{{
		MethodName: "ShouldRateLimit",
		Handler: func(_ any, _ context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return admitted, receive(new(emptypb.Empty))
		},
	}}
	nothing := grpc.NewServer(server.Transport()...)
	nothing.RegisterService(&service, nil)
	for _, variable := range []string{"GRPC_PORT", "PORT"} { // the second only says that it is up
		port, err := server.Listen(context.Background(), "127.0.0.1:"+os.Getenv(variable), nil)
		testenv.Must(s, err)
		go func() { testenv.Must(s, nothing.Serve(port)) }()
	}
	select {}
}
