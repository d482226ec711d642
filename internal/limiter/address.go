package limiter

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Topology is how a Redis deployment is reached.
type Topology string

// The topologies, as they stand after the + of a URL's scheme.
const (
	Single   Topology = ""
	Sentinel Topology = "sentinel"
	Cluster  Topology = "cluster"
)

// Redis says how to reach a Redis or Valkey.
type Redis struct {
	Topology Topology
	// Addrs is the server, the sentinels or the Cluster's seeds, as host:port; or one socket's path.
	Addrs  []string
	Socket bool
	// Master is the name by which the sentinels know the master.
	Master string
	DB     int

	Username, Password                 string
	SentinelUsername, SentinelPassword string
	// PasswordFile replaces Password. It is read for each new connection.
	PasswordFile string

	TLS bool
	// TLSConfig, if not nil, is asked for each new connection under TLS.
	TLSConfig func() *tls.Config
}

// ParseRedisURL reads one of these, where rediss in place of redis means TLS:
//
//	redis://user:password@host:6379/db
//	redis+cluster://user:password@host:6379,host:6379
//	redis+sentinel://user:password@host:26379,host:26379/master/db?sentinel_username=u&sentinel_password=p
//	unix://user:password@/path/to/socket?db=0
//
// Its errors quote no part of the URL, since any part of a mistyped one may be the password.
func ParseRedisURL(text string) (*Redis, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	scheme, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	r := &Redis{Topology: Topology(topology), TLS: scheme == "rediss", Socket: scheme == "unix"}
	known := r.Topology == Single || !r.Socket && (r.Topology == Sentinel || r.Topology == Cluster)
	if !found || !known || scheme != "redis" && !r.TLS && !r.Socket {
		return nil, errors.New("the Redis URL must start with redis://, rediss://, unix://, or redis or rediss and then +sentinel:// or +cluster://")
	}

	// net/url takes no list of hosts, so that is cut out first.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	hosts := rest[start:end]
	u, err := url.Parse("redis://" + rest[:start] + "host" + rest[end:])
	if err != nil || strings.Contains(rest[end:], "#") || !r.Socket && strings.Contains(u.Path, "@") {
		return nil, errors.New("the Redis URL is malformed; percent-encode any / ? # % or space in a password, or use a password file")
	}
	r.Username = u.User.Username()
	r.Password, _ = u.User.Password()

	db := strings.Trim(u.Path, "/")
	if r.Socket {
		if hosts != "" || db == "" {
			return nil, errors.New("a Redis socket's URL needs its whole path, as in unix:///run/redis.sock")
		}
		r.Addrs, db = []string{u.Path}, ""
	} else if err := r.setHosts(hosts); err != nil {
		return nil, err
	}
	if r.Topology == Sentinel {
		if r.Master, db, _ = strings.Cut(db, "/"); r.Master == "" {
			return nil, errors.New("a Sentinel URL needs the master's name, as in redis+sentinel://host:26379/mymaster")
		}
	}
	for name, values := range u.Query() {
		switch {
		case name == "db":
			db = values[0]
		case name == "sentinel_username" && r.Topology == Sentinel:
			r.SentinelUsername = values[0]
		case name == "sentinel_password" && r.Topology == Sentinel:
			r.SentinelPassword = values[0]
		default:
			return nil, errors.New("the Redis URL has an unknown parameter; there are db and, for Sentinel, sentinel_username and sentinel_password")
		}
	}
	if db != "" {
		if r.DB, err = strconv.Atoi(db); err != nil || r.DB < 0 || r.DB > 0 && r.Topology == Cluster {
			return nil, errors.New("the Redis URL's database must be a number, and 0 on a Cluster")
		}
	}
	return r, nil
}

func (r *Redis) setHosts(list string) error {
	defaultPort := "6379"
	if r.Topology == Sentinel {
		defaultPort = "26379"
	}
	for addr := range strings.SplitSeq(list, ",") {
		host, port, err := net.SplitHostPort(strings.TrimSpace(addr))
		if err != nil {
			host, port = strings.Trim(addr, "[] "), defaultPort
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return errors.New("the Redis URL needs a host, or host:port; percent-encode any / ? or # in a password")
		}
		r.Addrs = append(r.Addrs, net.JoinHostPort(host, port))
	}
	if len(r.Addrs) > 1 && r.Topology == Single {
		return errors.New("the Redis URL has several hosts; write redis+cluster:// or redis+sentinel://")
	}
	return nil
}

// String is the URL without its credentials.
func (r *Redis) String() string {
	scheme := "redis"
	switch {
	case r.Socket:
		return "unix://" + r.Addrs[0]
	case r.TLS:
		scheme = "rediss"
	}
	if r.Topology != Single {
		scheme += "+" + string(r.Topology)
	}
	text := scheme + "://" + strings.Join(r.Addrs, ",")
	if r.Master != "" {
		text += "/" + r.Master
	}
	if r.DB != 0 {
		text += fmt.Sprint("/", r.DB)
	}
	return text
}
