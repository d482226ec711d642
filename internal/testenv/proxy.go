package testenv

import (
	"fmt"
	"os"
	"path/filepath"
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
