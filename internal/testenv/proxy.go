package testenv

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// StartEnvoyRedisProxy shards keys over servers with Envoy's redis_proxy, and returns its address.
func StartEnvoyRedisProxy(o Owner, servers ...*Redis) string {
	o.Helper()
	addr, endpoints := FreeAddr(o), ""
	for _, server := range servers {
		endpoints += fmt.Sprintf("{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %s}}}},", Port(server.Addr))
	}
	StartEnvoy(o, fmt.Sprintf(`
static_resources:
  listeners:
  - address: {socket_address: {address: 127.0.0.1, port_value: %s}}
    filter_chains:
    - filters:
      - name: redis
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.redis_proxy.v3.RedisProxy
          stat_prefix: redis
          settings: {op_timeout: 10s}
          prefix_routes: {catch_all_route: {cluster: redis}}
  clusters:
  - name: redis
    lb_policy: MAGLEV
    load_assignment: {cluster_name: redis, endpoints: [{lb_endpoints: [%s]}]}
`, Port(addr), endpoints))
	return addr
}

// StartTwemproxy shards keys over servers with twemproxy, and returns its socket's path.
func StartTwemproxy(o Owner, servers ...*Redis) string {
	o.Helper()
	path, socket := Tool(o, "nutcracker"), SocketPath(o)
	config := fmt.Appendf(nil, "pool:\n  listen: %s\n  redis: true\n  hash: murmur\n  distribution: ketama\n  servers:\n", socket)
	for _, server := range servers {
		config = fmt.Appendf(config, "   - %s:1\n", server.Addr)
	}
	file := WriteFile(o, filepath.Join(o.TempDir(), "pool.yml"), string(config))
	p := Start(o, Command{Path: path, Args: []string{"-c", file, "-a", "127.0.0.1", "-s", Port(FreeAddr(o))}})
	p.Await("twemproxy's socket", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	return socket
}

// SocketPath returns a path that is short enough for a Unix socket, which a test's own directory may not be.
func SocketPath(o Owner) string {
	dir, err := os.MkdirTemp("", "rls")
	Must(o, err)
	o.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}

// Relay passes TCP connections on to a server, and spoils its replies when told to.
type Relay struct {
	Addr string
	// Lose is how many of the coming scripts lose their reply, each with its connection. Lost counts them.
	Lose, Lost atomic.Int64
	// Delay holds each reply back for so many nanoseconds.
	Delay atomic.Int64
}

// StartRelay listens on loopback.
func StartRelay(o Owner, server string) *Relay {
	o.Helper()
	r := &Relay{Addr: FreeAddr(o)}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", r.Addr)
	Must(o, err)
	o.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.relay(client, server)
		}
	}()
	return r
}

func (r *Relay) relay(client net.Conn, addr string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	var scriptSent atomic.Bool
	go func() {
		defer server.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := client.Read(buffer)
			scriptSent.Store(bytes.Contains(buffer[:n], []byte("\r\nevalsha\r\n")))
			if _, writeErr := server.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		ran := scriptSent.Load() && buffer[0] == '*' // and not an error
		if left := r.Lose.Load(); left > 0 && ran && r.Lose.CompareAndSwap(left, left-1) {
			r.Lost.Add(1)
			return
		}
		time.Sleep(time.Duration(r.Delay.Load()))
		if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}
