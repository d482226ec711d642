package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

type serveCmd struct {
	Config string `default:"config/limits.yaml" placeholder:"PATH" help:"A limit file, or a directory of them. Changes apply live."`
	Redis  string `placeholder:"URL" help:"redis:// or rediss://, with +sentinel or +cluster after the scheme; unix://; or embedded, which is the default on loopback."`
	GRPC   string `name:"grpc" default:"127.0.0.1:8081" placeholder:"ADDR" help:"The rate limit service, the body reader and health; host:port or unix:PATH."`
	HTTP   string `name:"http" default:"127.0.0.1:8080" placeholder:"ADDR" help:"/json and /healthcheck, or off."`
	Admin  string `default:"127.0.0.1:6070" placeholder:"ADDR" help:"The status page, /metrics, /rlconfig, counters and pprof, or off."`
	tokenFlags

	Defaults  defaultsFlags  `embed:"" group:"Defaults of inherited fields"`
	Answers   answerFlags    `embed:"" group:"Answers"`
	Store     storeFlags     `embed:"" group:"Store"`
	TLS       tlsFlags       `embed:"" group:"TLS" prefix:"tls-"`
	Source    sourceFlags    `embed:"" group:"Other sources of limits"`
	Lifetime  lifetimeFlags  `embed:"" group:"Health and stopping"`
	Telemetry telemetryFlags `embed:"" group:"Logs, metrics and traces"`
}

func (serveCmd) Help() string {
	return "Example:\n\n  rls serve --config /etc/rls --redis redis://redis:6379 --grpc :8081"
}

type tokenFlags struct {
	Token     string `placeholder:"TEXT" help:"The bearer token of /json and the admin port."`
	TokenFile string `placeholder:"FILE" help:"A file that holds the token."`
}

func (f tokenFlags) token() (string, error) { return secret(f.Token, f.TokenFile) }

// secret takes an empty file for a mistake: it would switch a guard off.
func secret(text, path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(text), nil
	}
	content, err := os.ReadFile(path)
	if text = strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF")); err == nil && text == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return text, err
}

type answerFlags struct {
	ShadowMode      bool   `help:"Count as usual, and admit every call."`
	QuotaMode       bool   `help:"Deny a call only when all of its limits are over."`
	DynamicMetadata bool   `help:"Put the request and its rules' metadata in each answer's dynamic metadata."`
	LimitHeader     string `default:"RateLimit-Limit" help:"The header that holds the limit."`
	RemainingHeader string `default:"RateLimit-Remaining" help:"The header that holds what is left."`
	ResetHeader     string `default:"RateLimit-Reset" help:"The header that holds the seconds to the next slot."`
}

type storeFlags struct {
	RedisTimeout      time.Duration  `default:"1s" help:"How long Redis gets to answer."`
	RedisPasswordFile string         `placeholder:"FILE" help:"A file that holds the password. It is read for each new connection."`
	RedisTLS          clientTLSFlags `embed:"" prefix:"redis-tls-"`
	RedisPerSecond    string         `placeholder:"URL" help:"A second Redis, for the limits whose window is one second."`
	KeyPrefix         string         `default:"rls:" help:"What every key starts with."`
	KeySecret         string         `placeholder:"TEXT" help:"Makes keys an HMAC, so that they cannot be matched to guessed addresses."`
	KeySecretFile     string         `placeholder:"FILE" help:"A file that holds that secret."`
}

type clientTLSFlags struct {
	CA         string `name:"ca" placeholder:"FILE" help:"The CA of the server's certificate, in place of the system's roots."`
	Cert       string `placeholder:"FILE" help:"A client certificate."`
	Key        string `placeholder:"FILE" help:"Its key."`
	ServerName string `placeholder:"NAME" help:"The name in the server's certificate, if that is not the host."`
	AnyName    bool   `help:"Check the server's chain, but not its name."`
}

type tlsFlags struct {
	Cert       string   `placeholder:"FILE" help:"A certificate, which turns TLS on. All these files are read again when they change."`
	Key        string   `placeholder:"FILE" help:"Its key."`
	Ports      []string `default:"grpc,http,admin,metrics" enum:"grpc,http,admin,metrics" help:"The ports that use it."`
	ClientCA   string   `name:"client-ca" placeholder:"FILE" help:"gRPC clients must have a certificate from this CA."`
	ClientName string   `placeholder:"NAME" help:"A DNS name that their certificate must have."`
}

type sourceFlags struct {
	ConfigStem      string            `placeholder:"NAME" help:"Of the --config directory, read only NAME/ and NAME.*."`
	AllowNoFiles    bool              `help:"Start even if the --config directory is missing or empty."`
	XDS             string            `name:"xds" placeholder:"ADDR" help:"Take the limits from this xDS server, and read no files."`
	XDSNode         string            `name:"xds-node" default:"default" help:"The node id."`
	XDSNodeMetadata map[string]string `name:"xds-node-metadata" help:"The node's metadata."`
	XDSHeaders      map[string]string `name:"xds-headers" help:"gRPC metadata for the server."`
	XDSMinBackoff   time.Duration     `name:"xds-min-backoff" default:"500ms" help:"The first wait before connecting again."`
	XDSMaxBackoff   time.Duration     `name:"xds-max-backoff" default:"30s" help:"The longest."`
	XDSTLS          bool              `name:"xds-tls" help:"Use TLS. Any --xds-tls-* flag implies it."`
	XDSTLSFiles     clientTLSFlags    `embed:"" prefix:"xds-tls-"`
}

type lifetimeFlags struct {
	HealthyBeforeLimits bool          `help:"Report healthy before the first limits have come by xDS."`
	HealthyNeedsDomain  bool          `help:"Report unhealthy while the limits have no domain."`
	HealthyNeedsStore   bool          `help:"Report unhealthy while Redis is not answering."`
	MaxConnectionAge    time.Duration `default:"5m" help:"When gRPC clients are told to reconnect, which spreads them over new replicas."`
	MaxConnectionGrace  time.Duration `default:"5m" help:"How long their open calls then get."`
	DrainPause          time.Duration `default:"3s" help:"After SIGTERM, how long to report unhealthy and still take calls."`
	DrainTimeout        time.Duration `default:"10s" help:"How long the open calls then get."`
}

type telemetryFlags struct {
	LogLevel            string            `default:"info" enum:"debug,info,warn,error" help:"One of ${enum}."`
	LogFormat           string            `default:"text" enum:"text,json,logstash" help:"One of ${enum}. The last is JSON with @timestamp and @message."`
	Metrics             string            `default:"off" placeholder:"ADDR" help:"One more port, for Prometheus alone."`
	MetricsPath         string            `default:"/metrics" help:"The path on that port."`
	MetricsMapping      string            `placeholder:"FILE" help:"A statsd_exporter mapping that names the ratelimit_* metrics."`
	MetricsMilliseconds bool              `help:"Put milliseconds in the response time histogram."`
	NearLimitRatio      float32           `default:"0.8" help:"The share of a limit above which hits count as near it."`
	Statsd              string            `placeholder:"URL" help:"Send metrics to tcp://ADDR, udp://ADDR or dogstatsd://ADDR."`
	StatsdInterval      time.Duration     `default:"10s" help:"How often."`
	StatsdTags          map[string]string `help:"Tags for every metric."`
	StatsdMogrifiers    string            `placeholder:"JSON" help:"DogStatsD renames: a list of {pattern, name, tags}."`
	Tracing             string            `default:"off" enum:"off,http,grpc" help:"Export traces by OTLP, as OTEL_EXPORTER_OTLP_* say: ${enum}."`
	TracingRatio        float64           `default:"1" help:"The share of calls traced, where the caller has not decided."`
	TracingAttributes   map[string]string `help:"Resource attributes, such as service.name."`
}
