package redis

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"syscall"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"rls/internal/secret"
	"rls/internal/store"
)

// go-redis would print a line for each failed dial. The limiter logs an outage once, with its cause.
func init() { logging.Disable() }

// poolSize is the most connections to one server. It leaves room for the batches in flight, as many
// again that are overdue, and the probes.
const poolSize = 20

// clientOptions are for a client that never resends a command, fails fast, and sends as little as
// it can on a new connection, which suits proxies.
func clientOptions(timeout time.Duration) *goredis.UniversalOptions {
	return &goredis.UniversalOptions{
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
		PoolSize:                 poolSize,
		PipelinePoolSize:         -1,
	}
}

func (c *Config) connect(timeout time.Duration) goredis.UniversalClient {
	opts := clientOptions(timeout)
	opts.Addrs = c.Addrs
	opts.DB = c.DB
	opts.MasterName = c.Master
	opts.SentinelUsername = c.SentinelUsername
	opts.SentinelPassword = c.SentinelPassword
	opts.CredentialsProviderContext = c.credentials
	opts.Dialer = c.dial
	switch c.Topology {
	case Sentinel:
		return goredis.NewFailoverClient(opts.Failover())
	case Cluster:
		cluster := opts.Cluster()
		cluster.ClusterStateReloadInterval = 2 * time.Second
		cluster.DisableRoutingPolicies = true
		return goredis.NewClusterClient(cluster)
	default:
		client := goredis.NewClient(opts.Simple())
		client.AddHook(noHello{})
		return client
	}
}

// noHello keeps go-redis from opening a connection with HELLO, on which twemproxy hangs up.
// Told that the server refused it, the client sends AUTH in its place.
type noHello struct{}

func (noHello) Error() string { return "HELLO was not sent" }
func (noHello) RedisError()   {}

func (noHello) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (noHello) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func (h noHello) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		if cmd.Name() == "hello" {
			return h
		}
		return next(ctx, cmd)
	}
}

func (c *Config) credentials(context.Context) (username, password string, err error) {
	if c.PasswordFile == "" {
		return c.Username, c.Password, nil
	}
	password, err = secret.ReadFile(c.PasswordFile)
	if err != nil {
		return "", "", store.NotRun(fmt.Errorf("reading the Redis password: %w", err))
	}
	return c.Username, password, nil
}

// dial marks its errors, since nothing was sent on a connection that could not be opened.
func (c *Config) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	conn, err := c.openConn(ctx, addr)
	if err != nil {
		return nil, store.NotRun(err)
	}
	return conn, nil
}

func (c *Config) openConn(ctx context.Context, addr string) (net.Conn, error) {
	network := "tcp"
	if c.Socket {
		network = "unix"
	}
	if !c.TLS {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	var dialer tls.Dialer
	if c.TLSConfig != nil {
		dialer.Config = c.TLSConfig()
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
