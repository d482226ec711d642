package limiter

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// go-redis would print a line for each failed dial. Lanes log an outage once, with its cause.
func init() { logging.Disable() }

// clientOptions are for a client that never resends a command, fails fast, and says as little as
// it can on a new connection, which suits proxies.
func clientOptions(timeout time.Duration) *redis.UniversalOptions {
	return &redis.UniversalOptions{
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MaxRetries:               -1,
		DialerRetries:            1,
		ContextTimeoutEnabled:    true,
		DialTimeout:              timeout,
		ReadTimeout:              timeout,
		WriteTimeout:             timeout,
		PoolTimeout:              timeout,
		PoolSize:                 maxBatches + 2, // and a probe, and the watcher
		PipelinePoolSize:         -1,
	}
}

func (r *Redis) connect(timeout time.Duration) redis.UniversalClient {
	opts := clientOptions(timeout)
	opts.Addrs, opts.DB, opts.MasterName = r.Addrs, r.DB, r.Master
	opts.SentinelUsername, opts.SentinelPassword = r.SentinelUsername, r.SentinelPassword
	opts.CredentialsProviderContext, opts.Dialer = r.credentials, r.dial
	switch r.Topology {
	case Sentinel:
		return redis.NewFailoverClient(opts.Failover())
	case Cluster:
		cluster := opts.Cluster()
		cluster.ClusterStateReloadInterval = 2 * time.Second
		cluster.DisableRoutingPolicies = true
		return redis.NewClusterClient(cluster)
	default:
		client := redis.NewClient(opts.Simple())
		client.AddHook(noHello{})
		return client
	}
}

// noHello keeps go-redis from opening a connection with HELLO, on which twemproxy hangs up.
// Told that the server refused it, the client sends AUTH in its place.
type noHello struct{}

func (noHello) Error() string { return "HELLO was not sent" }
func (noHello) RedisError()   {}

func (noHello) DialHook(next redis.DialHook) redis.DialHook { return next }

func (noHello) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h noHello) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return h
		}
		return next(ctx, cmd)
	}
}

func (r *Redis) credentials(context.Context) (username, password string, err error) {
	if r.PasswordFile == "" {
		return r.Username, r.Password, nil
	}
	content, err := os.ReadFile(r.PasswordFile)
	if err != nil {
		return "", "", fmt.Errorf("reading the Redis password: %w", err)
	}
	return r.Username, strings.TrimSpace(string(content)), nil
}

func (r *Redis) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	network := "tcp"
	if r.Socket {
		network = "unix"
	}
	if !r.TLS {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	var dialer tls.Dialer
	if r.TLSConfig != nil {
		dialer.Config = r.TLSConfig()
	}
	conn, err := dialer.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return checkableTLS{conn.(*tls.Conn)}, nil
}

// checkableTLS lets go-redis see that the server has closed an idle connection. It would otherwise
// find out by losing a batch, which cannot be sent again.
type checkableTLS struct{ *tls.Conn }

func (c checkableTLS) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}
