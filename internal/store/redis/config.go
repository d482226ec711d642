package redis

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

// Config says how to reach a Redis or Valkey.
type Config struct {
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
	// TLSConfig, if not nil, is called for each new connection under TLS.
	TLSConfig func() *tls.Config
}

// ParseURL reads one of these, where rediss in place of redis means TLS:
//
//	redis://user:password@host:6379/db
//	redis+cluster://user:password@host:6379,host:6379
//	redis+sentinel://user:password@host:26379,host:26379/master/db?sentinel_username=u&sentinel_password=p
//	unix://user:password@/path/to/socket?db=0
//
// Its errors quote no part of the URL, since any part of a mistyped one may be the password.
func ParseURL(text string) (*Config, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	scheme, topology, _ := strings.Cut(strings.ToLower(scheme), "+")
	c := &Config{Topology: Topology(topology), TLS: scheme == "rediss", Socket: scheme == "unix"}
	known := c.Topology == Single || !c.Socket && (c.Topology == Sentinel || c.Topology == Cluster)
	if !found || !known || scheme != "redis" && !c.TLS && !c.Socket {
		return nil, errors.New("the Redis URL must start with redis://, rediss://, unix://, or redis or rediss and then +sentinel:// or +cluster://")
	}

	// net/url cannot parse a list of hosts, so the list is cut out first.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	hosts := rest[start:end]
	u, err := url.Parse("redis://" + rest[:start] + "host" + rest[end:])
	if err != nil || strings.Contains(rest[end:], "#") || !c.Socket && strings.Contains(u.Path, "@") {
		return nil, errors.New("the Redis URL is malformed; percent-encode any / ? # % or space in a password, or use a password file")
	}
	c.Username = u.User.Username()
	c.Password, _ = u.User.Password()

	db := strings.Trim(u.Path, "/")
	if c.Socket {
		if hosts != "" || db == "" {
			return nil, errors.New("a Redis socket's URL needs its whole path, as in unix:///run/redis.sock")
		}
		c.Addrs = []string{u.Path}
		db = ""
	} else if err := c.setHosts(hosts); err != nil {
		return nil, err
	}
	if c.Topology == Sentinel {
		c.Master, db, _ = strings.Cut(db, "/")
		if c.Master == "" {
			return nil, errors.New("a Sentinel URL needs the master's name, as in redis+sentinel://host:26379/mymaster")
		}
	}
	for name, values := range u.Query() {
		switch {
		case name == "db":
			db = values[0]
		case name == "sentinel_username" && c.Topology == Sentinel:
			c.SentinelUsername = values[0]
		case name == "sentinel_password" && c.Topology == Sentinel:
			c.SentinelPassword = values[0]
		default:
			return nil, errors.New("the Redis URL has an unknown parameter; there are db and, for Sentinel, sentinel_username and sentinel_password")
		}
	}
	if db != "" {
		c.DB, err = strconv.Atoi(db)
		if err != nil || c.DB < 0 || c.DB > 0 && c.Topology == Cluster {
			return nil, errors.New("the Redis URL's database must be a number, and 0 on a Cluster")
		}
	}
	return c, nil
}

func (c *Config) setHosts(list string) error {
	defaultPort := "6379"
	if c.Topology == Sentinel {
		defaultPort = "26379"
	}
	for addr := range strings.SplitSeq(list, ",") {
		host, port, err := net.SplitHostPort(strings.TrimSpace(addr))
		if err != nil {
			host = strings.Trim(addr, "[] ")
			port = defaultPort
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return errors.New("the Redis URL needs a host, or host:port; percent-encode any / ? or # in a password")
		}
		c.Addrs = append(c.Addrs, net.JoinHostPort(host, port))
	}
	if len(c.Addrs) > 1 && c.Topology == Single {
		return errors.New("the Redis URL has several hosts; write redis+cluster:// or redis+sentinel://")
	}
	return nil
}

// String is the URL without its credentials.
func (c *Config) String() string {
	scheme := "redis"
	switch {
	case c.Socket:
		return "unix://" + c.Addrs[0]
	case c.TLS:
		scheme = "rediss"
	}
	if c.Topology != Single {
		scheme += "+" + string(c.Topology)
	}
	text := scheme + "://" + strings.Join(c.Addrs, ",")
	if c.Master != "" {
		text += "/" + c.Master
	}
	if c.DB != 0 {
		text += fmt.Sprint("/", c.DB)
	}
	return text
}
