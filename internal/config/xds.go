package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
)

const resourceType = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig"

// XDS receives limits from a management server, using the state-of-the-world variant of ADS.
type XDS struct {
	Target       string
	NodeID       string
	NodeMetadata map[string]string
	Headers      map[string]string
	// Credentials is called for each new connection, so that renewed certificates are used.
	Credentials func() credentials.TransportCredentials
	// The wait between attempts to reconnect starts at MinBackoff and doubles up to MaxBackoff.
	MinBackoff, MaxBackoff time.Duration
	Defaults               Defaults
	Log                    *slog.Logger

	loader          snapshotLoader
	acceptedVersion string // the last version that was accepted whole
	lastDigest      uint64 // the digest of the last snapshot, whether accepted or rejected
	rejection       error  // why the last snapshot was rejected, wholly or in part, or nil
	lastResponseAt  time.Time
	outageLogged    bool // whether the current outage has been logged
}

// Run calls apply for each new snapshot until ctx ends. While the server is unreachable, the limits
// in force stay as they are.
func (x *XDS) Run(ctx context.Context, apply func(Update)) {
	x.loader = snapshotLoader{defaults: x.Defaults}
	backoff := x.MinBackoff
	for {
		openedAt := time.Now()
		err := x.subscribe(ctx, apply)
		if time.Since(openedAt) > x.MaxBackoff {
			// A connection that lasted resets the backoff. If the server also responded on it, the
			// previous outage is over.
			backoff = x.MinBackoff
			if !x.lastResponseAt.Before(openedAt) {
				x.outageLogged = false
			}
		}
		if ctx.Err() == nil && !x.outageLogged && !errors.Is(err, io.EOF) {
			x.outageLogged = true
			x.Log.Warn("the xDS server is not answering; the limits in force stay", "server", x.Target, "error", err)
		}
		jittered := backoff/2 + rand.N(backoff/2+1)
		if !sleep(ctx, jittered) {
			return
		}
		backoff = min(2*backoff, x.MaxBackoff)
	}
}

// sleep waits for d. It returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// subscribe opens one connection and handles its responses until the stream ends.
func (x *XDS) subscribe(ctx context.Context, apply func(Update)) error {
	conn, err := grpc.NewClient(x.Target,
		grpc.WithTransportCredentials(x.Credentials()),
		// A snapshot over the size limit has to be received before it can be rejected with a reason.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*maxFileSize)),
		// By default, gRPC servers allow at most one ping every five minutes.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 5 * time.Minute}),
	)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx = metadata.NewOutgoingContext(ctx, metadata.New(x.Headers))
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}

	// The first request carries no version, because a server that has restarted may use the version we hold for
	// different limits.
	request := &discovery.DiscoveryRequest{Node: x.node(), TypeUrl: resourceType}
	for {
		// If Send returns EOF, the stream has ended and Recv returns the reason.
		if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		x.lastResponseAt = time.Now()
		if typeURL := response.GetTypeUrl(); typeURL != "" && typeURL != resourceType {
			// An empty response of another type must not be taken for a snapshot with no limits.
			return fmt.Errorf("the server sent resources of the type %s", typeURL)
		}
		received := decodeSnapshot(response)
		if received.digest != x.lastDigest {
			x.lastDigest = received.digest
			x.outageLogged = false
			update := x.loader.load(received)
			x.recordOutcome(update)
			apply(update)
		} else if x.rejection != nil {
			// Servers answer a rejection by sending the same snapshot at once. Pause to avoid a busy loop.
			if !sleep(ctx, time.Second) {
				return ctx.Err()
			}
		}
		request = &discovery.DiscoveryRequest{Node: x.node(), TypeUrl: resourceType, VersionInfo: x.acceptedVersion, ResponseNonce: response.GetNonce()}
		if x.rejection != nil {
			request.ErrorDetail = status.New(codes.InvalidArgument, x.rejection.Error()).Proto()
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

// recordOutcome remembers what the next request tells the server: the accepted version, or why the
// snapshot was rejected.
func (x *XDS) recordOutcome(update Update) {
	if errs := update.Problems.Errors(); len(errs) > 0 {
		x.rejection = errors.New(errs.String())
		return
	}
	x.acceptedVersion = update.Version
	x.rejection = nil
}
