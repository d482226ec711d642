package testenv

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Redis is a redis-server process.
type Redis struct {
	*Process
	Addr string
	// Client reaches Addr, which is plain text, as the default user.
	Client *redis.Client
}

// RedisOptions are for [StartRedis] and its kin.
type RedisOptions struct {
	// Password is the default user's.
	Password string
	// Config is more lines for its configuration file.
	Config []string
	// TLS, if not nil, has the server speak only TLS, and want a client certificate.
	TLS *Certificates

	sentinel bool
}

// StartRedis starts a server that keeps nothing on disk. RLS_TEST_REDIS names another program for
// it, such as valkey-server.
func StartRedis(o Owner, opts RedisOptions) *Redis {
	o.Helper()
	path, dir, addr := Tool(o, cmp.Or(os.Getenv("RLS_TEST_REDIS"), "redis-server")), o.TempDir(), FreeAddr(o)
	config := []string{"bind 127.0.0.1", "dir " + dir, "port " + Port(addr)}
	client := &redis.Options{Addr: addr, Password: opts.Password, Protocol: 2, MaxRetries: -1, DialerRetries: 1}
	if !opts.sentinel {
		config = append(config, `save ""`, "repl-diskless-sync-delay 0")
	}
	if opts.Password != "" {
		config = append(config, "requirepass "+opts.Password)
	}
	if certs := opts.TLS; certs != nil {
		client.TLSConfig = certs.ClientConfig(o)
		config = append(config, "port 0", "tls-port "+Port(addr), "tls-replication yes",
			"tls-cert-file "+certs.Cert, "tls-key-file "+certs.Key, "tls-ca-cert-file "+certs.CA)
	}
	args := []string{WriteFile(o, filepath.Join(dir, "redis.conf"), strings.Join(append(config, opts.Config...), "\n")+"\n")}
	if opts.sentinel {
		args = append(args, "--sentinel")
	}
	r := &Redis{Process: Start(o, Command{Path: path, Args: args}), Addr: addr, Client: redis.NewClient(client)}
	o.Cleanup(func() { r.Client.Close() })
	r.awaitPing()
	return r
}

func (r *Redis) awaitPing() {
	r.owner.Helper()
	r.AwaitPort(r.Addr)
	r.Await("Redis to answer", func() bool { return r.Client.Ping(context.Background()).Err() == nil })
}

// Restart starts a server again that has ended.
func (r *Redis) Restart() {
	r.owner.Helper()
	r.start()
	r.awaitPing()
}

// URL is what --redis takes.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Do runs a command that must succeed, and returns its reply as text.
func (r *Redis) Do(args ...any) string {
	r.owner.Helper()
	reply, err := r.Client.Do(context.Background(), args...).Result()
	Must(r.owner, err)
	return fmt.Sprint(reply)
}

// Info returns a field of INFO, or "".
func (r *Redis) Info(field string) string {
	_, rest, _ := strings.Cut(r.Do("info", "all"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Keys returns all the server's keys.
func (r *Redis) Keys() []string {
	r.owner.Helper()
	keys, err := r.Client.Keys(context.Background(), "*").Result()
	Must(r.owner, err)
	return keys
}

// awaitReplica waits for a write to arrive. A link is "up" a second before the master starts to send on it.
func (r *Redis) awaitReplica(replica *Redis) {
	r.owner.Helper()
	Await(r.owner, "the replica's link", func() bool { return replica.Info("master_link_status") == "up" })
	synced := replica.Info("slave_repl_offset")
	r.Do("publish", "replication", "started")
	Await(r.owner, "a write on the replica", func() bool { return replica.Info("slave_repl_offset") != synced })
}

func addrs(servers []*Redis) string {
	list := make([]string, len(servers))
	for i, r := range servers {
		list[i] = r.Addr
	}
	return strings.Join(list, ",")
}

// Sentinel is a master, its replica, and one sentinel that watches them under the name main.
type Sentinel struct{ Master, Replica, Sentinel *Redis }

// StartSentinel returns once a failover is possible. The sentinel has a password of its own.
func StartSentinel(o Owner, data RedisOptions, sentinelPassword string) *Sentinel {
	o.Helper()
	watch := []string{"sentinel down-after-milliseconds main 1000", "sentinel failover-timeout main 3000"}
	if data.Password != "" {
		data.Config = append(data.Config, "masterauth "+data.Password)
		watch = append(watch, "sentinel auth-pass main "+data.Password)
	}
	s := &Sentinel{Master: StartRedis(o, data), Replica: StartRedis(o, data)}
	s.Replica.Do("replicaof", "127.0.0.1", Port(s.Master.Addr))
	s.Master.awaitReplica(s.Replica)
	s.Sentinel = StartRedis(o, RedisOptions{
		Password: sentinelPassword, TLS: data.TLS, sentinel: true,
		Config: append([]string{"sentinel monitor main 127.0.0.1 " + Port(s.Master.Addr) + " 1"}, watch...),
	})
	Await(o, "the sentinel to know the replica", func() bool {
		return strings.Contains(s.Sentinel.Do("sentinel", "replicas", "main"), "master-link-status ok")
	})
	return s
}

// URL is what --redis takes, if there are no passwords.
func (s *Sentinel) URL() string { return "redis+sentinel://" + s.Sentinel.Addr + "/main" }
