package testenv

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const slots = 16384

// Cluster is a Redis Cluster of three masters.
type Cluster struct {
	Masters []*Redis
	// Replica, if there is one, follows Masters[0].
	Replica *Redis
	owner   Owner
}

// StartCluster returns once every node knows every slot's master.
func StartCluster(o Owner, opts RedisOptions, withReplica bool) *Cluster {
	o.Helper()
	var nodes []*Redis
	var buses []string
	for len(nodes) < 3 || withReplica && len(nodes) < 4 {
		own, bus := opts, Port(FreeAddr(o))
		own.Config = append(slices.Clip(opts.Config), "cluster-enabled yes", "cluster-port "+bus,
			"cluster-node-timeout 1500", "cluster-require-full-coverage no", "cluster-replica-validity-factor 0", "repl-ping-replica-period 1")
		node := StartRedis(o, own)
		node.Do("cluster", "set-config-epoch", len(nodes)+1)
		if i := len(nodes); i < 3 {
			node.Do("cluster", "addslotsrange", i*slots/3, (i+1)*slots/3-1)
		}
		for i, other := range nodes {
			node.Do("cluster", "meet", "127.0.0.1", Port(other.Addr), buses[i])
		}
		nodes, buses = append(nodes, node), append(buses, bus)
	}
	for _, node := range nodes {
		Await(o, "the cluster to form", func() bool {
			info, known := node.Do("cluster", "info"), node.Do("cluster", "nodes")
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384") &&
				strings.Count(known, " connected") == len(nodes) && !strings.Contains(known, "handshake")
		})
	}

	c := &Cluster{Masters: nodes[:3], owner: o}
	if withReplica {
		c.Replica = nodes[3]
		c.Replica.Do("cluster", "replicate", nodes[0].Do("cluster", "myid"))
		Await(o, "the replica to be known", func() bool {
			unaware := func(node *Redis) bool { return !strings.Contains(node.Do("cluster", "nodes"), "slave") }
			return !slices.ContainsFunc(nodes, unaware)
		})
		nodes[0].awaitReplica(c.Replica)
	}
	return c
}

// URL is what --redis takes.
func (c *Cluster) URL() string { return "redis+cluster://" + addrs(c.Masters) }

// BehindRelays has each master announce a relay's address as its own, and returns the relays.
func (c *Cluster) BehindRelays() []*Relay {
	c.owner.Helper()
	var relays []*Relay
	for _, node := range c.Masters {
		relay := StartRelay(c.owner, node.Addr)
		node.Do("config", "set", "cluster-announce-ip", "127.0.0.1", "cluster-announce-port", Port(relay.Addr))
		relays = append(relays, relay)
	}
	for _, node := range c.Masters {
		Await(c.owner, "the relays to be known", func() bool {
			known := node.Do("cluster", "nodes")
			return !slices.ContainsFunc(relays, func(r *Relay) bool { return !strings.Contains(known, r.Addr) })
		})
	}
	return relays
}

// Reshard moves so many slots from one master to another with redis-cli.
func (c *Cluster) Reshard(from, to *Redis, slots int) {
	c.owner.Helper()
	// The client is installed beside the server.
	server, err := filepath.EvalSymlinks(from.Path)
	Must(c.owner, err)
	p := Start(c.owner, Command{Path: strings.TrimSuffix(server, "server") + "cli", Args: []string{
		"--cluster", "reshard", from.Addr, "--cluster-yes", "--cluster-slots", strconv.Itoa(slots),
		"--cluster-from", from.Do("cluster", "myid"), "--cluster-to", to.Do("cluster", "myid"),
	}})
	if p.Wait() != 0 {
		c.owner.Fatalf("the resharding failed:\n%s", p.Log())
	}
}

// MoveKey moves the slot of a key that from has to the master to, as a resharding does.
func (c *Cluster) MoveKey(key string, from, to *Redis) {
	c.owner.Helper()
	slot, err := from.Client.ClusterKeySlot(context.Background(), key).Result()
	Must(c.owner, err)
	// Moves back to back can leave Redis 7.0's masters disagreeing for good on who has a slot, so
	// the gossip of the last one must be over.
	Await(c.owner, "the masters to agree", c.agreed)
	time.Sleep(100 * time.Millisecond)
	fromID, toID := from.Do("cluster", "myid"), to.Do("cluster", "myid")
	if to.Client.Do(context.Background(), "cluster", "setslot", slot, "importing", fromID).Err() != nil {
		return // it has the slot already
	}
	from.Do("cluster", "setslot", slot, "migrating", toID)
	for {
		keys, err := from.Client.ClusterGetKeysInSlot(context.Background(), int(slot), 1).Result()
		Must(c.owner, err)
		if len(keys) == 0 {
			break
		}
		from.Do("migrate", "127.0.0.1", Port(to.Addr), keys[0], 0, 5000)
	}
	for _, node := range append([]*Redis{to, from}, c.Masters...) {
		node.Do("cluster", "setslot", slot, "node", toID)
	}
}

// agreed reports whether all masters see the same epochs and slots.
func (c *Cluster) agreed() bool {
	views := map[string]bool{}
	for _, node := range c.Masters {
		var view []string
		for line := range strings.Lines(node.Do("cluster", "nodes")) {
			if fields := strings.Fields(line); strings.Contains(fields[2], "master") {
				view = append(view, strings.Join(append([]string{fields[0], fields[6]}, fields[8:]...), " "))
			}
		}
		slices.Sort(view)
		views[strings.Join(view, "\n")] = true
	}
	return len(views) == 1
}
