package store_test

import (
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"rls/internal/store"
	"rls/internal/testenv"
)

// layout is one way to deploy a store.
type layout struct {
	setup
	mode store.Mode
	// servers are those that hold the keys, and client reaches the main store as rls does. Both
	// are nil for the embedded store.
	servers []*testenv.Redis
	client  goredis.UniversalClient
}

func newClient(t *testing.T, network, addr string) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Network: network, Addr: addr, Protocol: 2, DisableIdentity: true})
	t.Cleanup(func() { client.Close() })
	return client
}

func singleLayout(t *testing.T) layout {
	server := startRedis(t)
	return layout{setup: setup{redis: at(t, server.URL()+"/0")}, mode: store.Single, servers: []*testenv.Redis{server}, client: server.Client}
}

func clusterLayout(t *testing.T, cluster *testenv.Cluster, mode store.Mode) layout {
	client := goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{cluster.Masters[0].Addr}, Protocol: 2})
	t.Cleanup(func() { client.Close() })
	return layout{setup: setup{redis: at(t, cluster.URL())}, mode: mode, servers: cluster.Masters, client: client}
}

func startCluster(t *testing.T) *testenv.Cluster {
	return testenv.StartCluster(t, testenv.RedisOptions{}, false)
}

var layouts = map[string]func(*testing.T) layout{
	"embedded":    func(*testing.T) layout { return layout{mode: store.Single} },
	"local store": func(*testing.T) layout { return layout{setup: setup{localStore: true}, mode: store.Single} },
	"redis":       singleLayout,
	"socket": func(t *testing.T) layout {
		path := testenv.SocketPath(t)
		server := testenv.StartRedis(t, testenv.RedisOptions{Password: "p@ss/word", Config: []string{"unixsocket " + path}})
		return layout{
			setup: setup{redis: at(t, "unix://:p%40ss%2Fword@"+path), secret: "hmac"},
			mode:  store.Single, servers: []*testenv.Redis{server}, client: server.Client,
		}
	},
	"sentinel": func(t *testing.T) layout {
		s := testenv.StartSentinel(t, testenv.RedisOptions{}, "")
		return layout{setup: setup{redis: at(t, s.URL())}, mode: store.Single, servers: []*testenv.Redis{s.Master}, client: s.Master.Client}
	},
	"cluster": func(t *testing.T) layout { return clusterLayout(t, startCluster(t), store.Cluster) },
	"cluster that wants declared keys": func(t *testing.T) layout {
		cluster := startCluster(t)
		for _, relay := range cluster.BehindRelays() {
			relay.RefuseUndeclaredKeys.Store(true)
		}
		return clusterLayout(t, cluster, store.PerKey)
	},
	"envoy-proxy": func(t *testing.T) layout {
		servers := []*testenv.Redis{startRedis(t), startRedis(t)}
		addr := testenv.StartEnvoyRedisProxy(t, servers...)
		return layout{setup: setup{redis: at(t, "redis://"+addr)}, mode: store.PerKey, servers: servers, client: newClient(t, "tcp", addr)}
	},
	"twemproxy": func(t *testing.T) layout {
		servers := []*testenv.Redis{startRedis(t), startRedis(t)}
		return layout{setup: setup{redis: at(t, "unix://"+testenv.StartTwemproxy(t, servers...))}, mode: store.PerKey, servers: servers}
	},
	"per-second": func(t *testing.T) layout {
		l := singleLayout(t)
		other := startRedis(t)
		l.perSecond = at(t, other.URL())
		l.servers = append(l.servers, other)
		return l
	},
}

// onLayouts runs a test on each of the named layouts.
func onLayouts(t *testing.T, names []string, test func(*testing.T, layout)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, layouts[name](t))
		})
	}
}

var (
	// redisLayouts has one of each way to reach Redis.
	redisLayouts = []string{"redis", "sentinel", "cluster", "envoy-proxy", "twemproxy"}
	// shardedLayouts are those on which a call may need several transactions.
	shardedLayouts = []string{"cluster", "cluster that wants declared keys", "envoy-proxy", "twemproxy"}
)

// TestCounting runs the one contract, and the model, on every layout.
func TestCounting(t *testing.T) {
	for name, start := range layouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := start(t)
			t.Run("mode", func(t *testing.T) {
				r := newRig(t, l)
				testenv.Must(t, r.Err())
				if mode := r.Stats().Mode; mode != l.mode {
					t.Errorf("the mode is %s, want %s", mode, l.mode)
				}
			})
			for _, cases := range []map[string]func(*rig){contract, costCases, storedFormCases} {
				for name, test := range cases {
					t.Run(name, func(t *testing.T) { test(newRig(t, l)) })
				}
			}
			t.Run("model", func(t *testing.T) { checkModel(t, newRig(t, l)) })
		})
	}
}
