package model_test

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/bodyreader"
	"rls/internal/descriptors"
	"rls/internal/testenv"
)

// deniedSuffix ends the id of a request that the recorder denies.
const deniedSuffix = "-denied"

// recorder is a rate limit service that keeps its calls. Its port also serves the real body reader.
type recorder struct {
	addr   string
	server *grpc.Server
	mu     sync.Mutex
	calls  map[string][]call
}

func startRecorder(t *testing.T) *recorder {
	r := &recorder{addr: testenv.FreeAddr(t), server: grpc.NewServer(), calls: map[string][]call{}}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", r.addr)
	testenv.Must(t, err)
	rlsv3.RegisterRateLimitServiceServer(r.server, r)
	extprocv3.RegisterExternalProcessorServer(r.server, bodyreader.New(bodyreader.Options{}))
	go func() { _ = r.server.Serve(listener) }()
	t.Cleanup(r.server.Stop)
	return r
}

func (r *recorder) ShouldRateLimit(ctx context.Context, request *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	id := strings.Join(metadata.ValueFromIncomingContext(ctx, "request"), "")
	made := call{filter: strings.Join(metadata.ValueFromIncomingContext(ctx, "filter"), ""), domain: request.GetDomain()}
	for _, d := range request.GetDescriptors() {
		descriptor := sentDescriptor{cost: -1, hasLimit: d.GetLimit() != nil}
		if d.GetHitsAddend() != nil {
			descriptor.cost = int(d.GetHitsAddend().GetValue())
		}
		for _, e := range d.GetEntries() {
			descriptor.entries = append(descriptor.entries, descriptors.Template{Entry: descriptors.Entry{Key: e.GetKey(), Value: e.GetValue()}})
		}
		made.descriptors = append(made.descriptors, descriptor)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[id] = append(r.calls[id], made)

	token := &structpb.Struct{Fields: map[string]*structpb.Value{"release_token": structpb.NewStringValue("token")}}
	response := &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK, DynamicMetadata: token}
	if strings.HasSuffix(id, deniedSuffix) {
		response.OverallCode = rlsv3.RateLimitResponse_OVER_LIMIT
	}
	return response, nil
}

func (r *recorder) callsOf(id string) []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls[id])
}
