package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/descriptors"
)

const resourceType = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig"

// XDS follows the limits of a management server, over state-of-the-world ADS.
type XDS struct {
	Target       string
	NodeID       string
	NodeMetadata map[string]string
	Headers      map[string]string
	// Credentials is asked for each new connection.
	Credentials func() credentials.TransportCredentials
	// The wait before a new connection doubles from MinBackoff to MaxBackoff.
	MinBackoff, MaxBackoff time.Duration
	Defaults               descriptors.Settings
	Log                    *slog.Logger

	accepted string    // the version in force
	tried    uint64    // a digest of the last snapshot, good or bad
	refusal  error     // what was wrong with it
	heard    time.Time // of the last response
	failing  bool      // and logged as such
}

// Run calls apply for each new snapshot until ctx ends. While the server is away, the limits stay.
func (x *XDS) Run(ctx context.Context, apply func(Update)) {
	for wait := x.MinBackoff; ; wait = min(2*wait, x.MaxBackoff) {
		opened := time.Now()
		err := x.follow(ctx, apply)
		if time.Since(opened) > x.MaxBackoff {
			wait, x.failing = x.MinBackoff, x.failing && x.heard.Before(opened)
		}
		if ctx.Err() == nil && !x.failing && !errors.Is(err, io.EOF) {
			x.failing = true
			x.Log.Warn("the xDS server is not answering; the limits in force stay", "server", x.Target, "error", err)
		}
		if !sleep(ctx, wait/2+rand.N(wait/2+1)) {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (x *XDS) follow(ctx context.Context, apply func(Update)) error {
	conn, err := grpc.NewClient(x.Target, grpc.WithTransportCredentials(x.Credentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*maxFileSize)),         // so that one over the limit can be refused
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 5 * time.Minute})) // the most that servers allow by default
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx = metadata.NewOutgoingContext(ctx, metadata.New(x.Headers))
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}

	// The first request names no version: a server that has restarted may use ours for other limits.
	request := &discovery.DiscoveryRequest{Node: x.node(), TypeUrl: resourceType}
	for {
		if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) { // after EOF, Recv has the reason
			return err
		}
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		x.heard = time.Now()
		if isNew := x.consider(response, apply); !isNew && x.refusal != nil && !sleep(ctx, time.Second) {
			return ctx.Err() // servers answer a refusal with the same snapshot, as fast as they are asked
		}
		request = &discovery.DiscoveryRequest{Node: x.node(), TypeUrl: resourceType, VersionInfo: x.accepted, ResponseNonce: response.GetNonce()}
		if x.refusal != nil {
			request.ErrorDetail = status.New(codes.InvalidArgument, x.refusal.Error()).Proto()
		}
	}
}

func (x *XDS) node() *corev3.Node {
	fields := map[string]*structpb.Value{}
	for key, value := range x.NodeMetadata {
		fields[key] = structpb.NewStringValue(value)
	}
	return &corev3.Node{Id: x.NodeID, Metadata: &structpb.Struct{Fields: fields}}
}

// consider applies a snapshot, unless it is the last one again.
func (x *XDS) consider(response *discovery.DiscoveryResponse, apply func(Update)) (isNew bool) {
	digest := xxhash.New()
	_, _ = digest.WriteString(response.GetVersionInfo())
	for _, resource := range response.GetResources() {
		_, _ = digest.Write(resource.GetValue())
	}
	if digest.Sum64() == x.tried {
		return false
	}
	x.tried, x.failing = digest.Sum64(), false

	update := Update{Version: response.GetVersionInfo()}
	resources := make([]*rlsconfig.RateLimitConfig, len(response.GetResources()))
	for i, resource := range response.GetResources() {
		resources[i] = new(rlsconfig.RateLimitConfig)
		if err := resource.UnmarshalTo(resources[i]); err != nil {
			update.Problems = append(update.Problems, FileProblem(fmt.Sprintf("xDS resource %d", i+1), err))
		}
	}
	if update.Problems == nil {
		update.Tree, update.Problems = LoadResources(resources, x.Defaults)
	}
	if update.Tree != nil {
		x.accepted, x.refusal = update.Version, nil
	} else {
		x.refusal = errors.New(update.Problems.Errors().String())
	}
	apply(update)
	return true
}
