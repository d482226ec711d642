package redis

import (
	"reflect"
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]Config{
		"redis://cache":                        {Addrs: []string{"cache:6379"}},
		" REDISS://u:p%40ss@cache:1/2\n":       {Addrs: []string{"cache:1"}, DB: 2, Username: "u", Password: "p@ss", TLS: true},
		"redis://:p@ss@[::1]":                  {Addrs: []string{"[::1]:6379"}, Password: "p@ss"},
		"unix://:p@/run/redis.sock?db=4":       {Addrs: []string{"/run/redis.sock"}, Socket: true, DB: 4, Password: "p"},
		"rediss+cluster://:p@a:1,[::1]:2, c/0": {Topology: Cluster, Addrs: []string{"a:1", "[::1]:2", "c:6379"}, Password: "p", TLS: true},
		"redis+sentinel://:p@a,b:2/main/1?sentinel_password=s": {
			Topology: Sentinel, Addrs: []string{"a:26379", "b:2"}, Master: "main", DB: 1, Password: "p", SentinelPassword: "s",
		},
	} {
		if got, err := ParseURL(text); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("%q: got %#v, %v", text, got, err)
		} else if shown := got.String(); strings.ContainsAny(shown, "@?") {
			t.Errorf("%q is shown as %s", text, shown)
		}
	}
}

func TestBadURLIsRefusedAndNotQuoted(t *testing.T) {
	for _, text := range []string{
		"hunter2:6379", "http://:hunter2@a", "redis+ring://:hunter2@a", "redis://:hunter2@", "redis://:hunter2@a,b", "redis://:hunter2@a/x",
		"redis://u:12/hunter2@a", "redis://u:hunter2#@a", "redis://u:12?hunter2@a", "redis://:hunter2%zz@a", "redis://u:hunter2",
		"redis+cluster://:hunter2@a/3", "redis+sentinel://:hunter2@a", "redis://a?password=hunter2", "unix://hunter2/redis.sock",
	} {
		if got, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
