package compat

import (
	"strings"
	"testing"

	"rls/internal/store/redis"
)

func TestTranslate(t *testing.T) {
	tests := []struct{ environ, flag, want string }{
		{"HOST=:: PORT=", "http", "[::]:8080"},
		{"GRPC_UDS=/run/rls.sock", "grpc", "unix:/run/rls.sock"},
		{"", "config", "/srv/runtime_data/current"},
		{"RUNTIME_ROOT=/data/ratelimit/ RUNTIME_WATCH_ROOT=false", "config", "/data/ratelimit/config"},
		{"RUNTIME_ROOT=/ RUNTIME_SUBDIRECTORY=etc RUNTIME_APPDIRECTORY=limits", "config-stem", "limits"},
		{"REDIS_URL=cache:6379 REDIS_SOCKET_TYPE=TCP REDIS_AUTH=u:p:@/", "redis", "redis://u:p%3A%40%2F@cache:6379"},
		{"REDIS_URL=/run/r.sock REDIS_AUTH=p", "redis", "unix://:p@/run/r.sock"},
		{"REDIS_URL=redis://old:x@cache:1/2 REDIS_AUTH=new REDIS_TLS=true", "redis", "rediss://:new@cache:1/2"},
		{"REDIS_URL=a:1,b:2 REDIS_TYPE=CLUSTER REDIS_SOCKET_TYPE=unix", "redis", "redis+cluster://a:1,b:2"},
		{
			"REDIS_URL=main,a:1,b:2 REDIS_TYPE=sentinel REDIS_TLS=1 REDIS_AUTH=d REDIS_SENTINEL_AUTH=s", "redis",
			"rediss+sentinel://:d@a:1,b:2/main?sentinel_password=s&sentinel_username=",
		},
		{"REDIS_PERSECOND_URL=cache:1", "redis-per-second", ""},
		{"", "statsd", "tcp://localhost:8125"},
		{"USE_DOG_STATSD=true DISABLE_STATS=true", "statsd", ""},
		{"LOG_LEVEL=Fatal", "log-level", "error"},
		{"GRPC_SERVER_TLS_CERT=unused", "tls-cert", ""},
		{"CONFIG_GRPC_XDS_NODE_METADATA=b=2,dropped,a=1", "xds-node-metadata", "a=1;b=2"},
		{"PROMETHEUS_MAPPER_YAML=/no/such/file", "metrics-mapping", ""},
	}
	for _, test := range tests {
		got, err := Parse(strings.Fields(test.environ)).Translate(true)
		if err != nil {
			t.Errorf("%s: Translate failed: %v", test.environ, err)
		}
		if got.Flags[test.flag] != test.want {
			t.Errorf("%s: --%s is %q, want %q", test.environ, test.flag, got.Flags[test.flag], test.want)
		}
		if _, err := redis.ParseURL(got.Flags["redis"]); err != nil {
			t.Errorf("%s: --redis does not parse: %v", test.environ, err)
		}
	}
}

func TestOrdinaryEnvironmentSetsNoFlags(t *testing.T) {
	got, err := Parse([]string{"PATH=/bin", "REDIS_URL="}).Translate(false)
	if err != nil {
		t.Errorf("Translate failed: %v", err)
	}
	if len(got.Flags) > 0 {
		t.Errorf("got the flags %v, want none", got.Flags)
	}
}

func TestDetect(t *testing.T) {
	tests := []struct {
		environ, program string
		hasCommand, want bool
	}{
		{environ: "HOST=laptop PORT=3000", program: "rls", want: false},
		{environ: "RUNTIME_ROOT=/data", program: "rls", want: true},
		{program: "ratelimit", want: true},
		{environ: "RUNTIME_ROOT=/data", program: "ratelimit", hasCommand: true, want: false},
	}
	for _, test := range tests {
		got := Detect(strings.Fields(test.environ), test.program, nil, test.hasCommand).AsReference
		if got != test.want {
			t.Errorf("%+v: AsReference is %t", test, got)
		}
	}
}
