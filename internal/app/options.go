package app

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/net/http/httpguts"

	"rls/internal/config"
	"rls/internal/descriptors"
)

// Options configure the server. Each field is a flag of `rls serve`, and its tags are read by the
// command line parser, kong. FlagDefaults supplies the ${variables} in them.
type Options struct {
	Config string `default:"${config_path}" placeholder:"PATH" help:"A limit file, or a directory of them. Changes apply without a restart."`
	Redis  string `placeholder:"URL" help:"Where to keep counters: redis:// or rediss://, optionally with +sentinel or +cluster after the scheme; unix://; or embedded, which is the default on loopback."`
	GRPC   string `name:"grpc" default:"${grpc_addr}" placeholder:"ADDR" help:"Address of the rate limit service, the body reader and gRPC health checks: host:port or unix:PATH."`
	HTTP   string `name:"http" default:"${http_addr}" placeholder:"ADDR" help:"Address of /json and /healthcheck, or off."`
	Admin  string `default:"${admin_addr}" placeholder:"ADDR" help:"Address of the status page, /metrics, /rlconfig, the admin API and pprof, or off."`
	TokenOptions

	Defaults  RuleDefaults     `embed:"" group:"Defaults of inherited fields"`
	Answers   AnswerOptions    `embed:"" group:"Answers"`
	Store     StoreOptions     `embed:"" group:"Store"`
	TLS       ServerTLSOptions `embed:"" group:"TLS" prefix:"tls-"`
	Source    SourceOptions    `embed:"" group:"Other sources of limits"`
	Lifecycle LifecycleOptions `embed:"" group:"Health and stopping"`
	Telemetry TelemetryOptions `embed:"" group:"Logs, metrics and traces"`
}

// TokenOptions give the bearer tokens, each as text or as a file.
type TokenOptions struct {
	Token     string `placeholder:"TEXT" help:"Bearer token for /json, and for the admin port unless there is an admin token."`
	TokenFile string `placeholder:"FILE" help:"File that holds the bearer token."`

	AdminToken     string `placeholder:"TEXT" help:"Bearer token for the admin port, and for refunds over /json. Once it is set, --token can only ask for decisions."`
	AdminTokenFile string `placeholder:"FILE" help:"File that holds the admin token."`
}

// RuleDefaults apply to every rule that does not set these fields itself. Limits that arrive by xDS
// have no other way to set them.
type RuleDefaults struct {
	Algorithm       descriptors.Algorithm `default:"${algorithm}" enum:"sliding,fixed,token_bucket" help:"Rate limiting algorithm: ${enum}."`
	ResponseHeaders bool                  `help:"Add RateLimit-Limit, -Remaining and -Reset to every answer."`
	RetryAfter      bool                  `default:"true" negatable:"" help:"Add Retry-After to denials."`
	OnStoreError    descriptors.Policy    `default:"${on_store_error}" enum:"error,allow,deny,local" help:"What to answer when Redis fails: ${enum}."`
	Cost            descriptors.Cost      `default:"" enum:",postpaid,prepaid,calendar" placeholder:"MODE" help:"How a descriptor's own cost is counted: postpaid, prepaid or calendar. The default is postpaid, or calendar with --xds and when rls is started as envoyproxy/ratelimit."`
	IPv6Prefix      ipv6Prefix            `name:"ipv6-prefix" env:"RLS_IPV6_PREFIX" default:"${ipv6_prefix}" placeholder:"BITS" help:"Leading bits of an IPv6 address that identify one client, for keys that do not set ipv6_prefix."`
}

// ipv6Prefix is the length of an IPv6 prefix, in bits.
type ipv6Prefix int

// Validate is called by the command line parser.
func (p ipv6Prefix) Validate() error {
	if p < 1 || p > 128 {
		return errors.New("must be from 1 to 128")
	}
	return nil
}

// ForLoader returns the defaults in the form that the limit loader takes.
func (d RuleDefaults) ForLoader() config.Defaults {
	settings := descriptors.Settings{
		Algorithm:       d.Algorithm,
		ResponseHeaders: d.ResponseHeaders,
		RetryAfter:      d.RetryAfter,
		OnStoreError:    d.OnStoreError,
		Cost:            cmp.Or(d.Cost, descriptors.DefaultSettings.Cost),
	}
	return config.Defaults{Settings: settings, IPv6Prefix: int(d.IPv6Prefix)}
}

// AnswerOptions change what the service answers.
type AnswerOptions struct {
	ShadowMode      bool   `help:"Count as usual, but admit every call."`
	QuotaMode       bool   `help:"Deny a call only when all of its limits are exceeded."`
	DynamicMetadata bool   `help:"Put the request and its rules' metadata in each answer's dynamic metadata."`
	LimitHeader     string `default:"${limit_header}" help:"Name of the header that holds the limit."`
	RemainingHeader string `default:"${remaining_header}" help:"Name of the header that holds the number of hits left."`
	ResetHeader     string `default:"${reset_header}" help:"Name of the header that holds the seconds until the limit has room for another hit."`
}

// StoreOptions configure the store that holds the counters.
type StoreOptions struct {
	RedisTimeout      time.Duration    `default:"${redis_timeout}" help:"Maximum wait for a reply from Redis. A call with an earlier deadline is answered before that."`
	RedisPasswordFile string           `placeholder:"FILE" help:"File that holds the Redis password. It is read for each new connection."`
	RedisTLS          ClientTLSOptions `embed:"" prefix:"redis-tls-"`
	RedisPerSecond    string           `placeholder:"URL" help:"A second Redis, for the limits whose window is one second."`
	KeyPrefix         string           `default:"rls:" help:"Prefix of every Redis key."`
	KeySecret         string           `placeholder:"TEXT" help:"Secret that makes each key an HMAC, so that keys cannot be matched to guessed addresses."`
	KeySecretFile     string           `placeholder:"FILE" help:"File that holds the key secret."`
}

// ClientTLSOptions configure TLS on the connections to Redis or to the xDS server.
type ClientTLSOptions struct {
	CA         string `name:"ca" placeholder:"FILE" help:"CA that verifies the server's certificate, in place of the system's roots."`
	Cert       string `placeholder:"FILE" help:"Client certificate to present to the server."`
	Key        string `placeholder:"FILE" help:"Private key of the client certificate."`
	ServerName string `placeholder:"NAME" help:"Name to expect in the server's certificate, if it differs from the host."`
	AnyName    bool   `help:"Verify the server's certificate chain, but not its name."`
}

// ServerTLSOptions configure TLS on the server's own ports.
type ServerTLSOptions struct {
	Cert       string   `placeholder:"FILE" help:"Server certificate. Setting it turns TLS on. All TLS files are read again when they change."`
	Key        string   `placeholder:"FILE" help:"Private key of the server certificate."`
	Ports      []string `default:"${port_names}" enum:"${port_names}" help:"Ports that use TLS."`
	ClientCA   string   `name:"client-ca" placeholder:"FILE" help:"Require gRPC clients to present a certificate from this CA."`
	ClientName string   `placeholder:"NAME" help:"DNS name that the certificates of gRPC clients must have."`
}

// SourceOptions say where the limits come from, beyond Options.Config.
type SourceOptions struct {
	ConfigStem      string            `placeholder:"NAME" help:"In the --config directory, read only NAME/ and NAME.*."`
	AllowNoFiles    bool              `help:"If the --config directory is missing or empty, start with no limits and admit everything."`
	WaitForFiles    bool              `help:"If the --config directory is missing or empty, start but stay unready until it has limit files."`
	XDS             string            `name:"xds" placeholder:"ADDR" help:"Take the limits from this xDS server instead of from files."`
	XDSNode         string            `name:"xds-node" default:"default" help:"Node ID to send to the xDS server."`
	XDSNodeMetadata map[string]string `name:"xds-node-metadata" help:"Node metadata to send to the xDS server."`
	XDSHeaders      map[string]string `name:"xds-headers" help:"gRPC metadata to send to the xDS server."`
	XDSMinBackoff   time.Duration     `name:"xds-min-backoff" default:"500ms" help:"Initial wait between attempts to reconnect to the xDS server."`
	XDSMaxBackoff   time.Duration     `name:"xds-max-backoff" default:"30s" help:"Maximum wait between attempts to reconnect to the xDS server."`
	XDSTLS          bool              `name:"xds-tls" help:"Connect to the xDS server with TLS. Any --xds-tls-* flag implies this."`
	XDSClientTLS    ClientTLSOptions  `embed:"" prefix:"xds-tls-"`
}

// LifecycleOptions configure health checks, the age of connections and shutdown.
type LifecycleOptions struct {
	HealthyBeforeLimits bool          `help:"Report healthy even before all limits have been loaded once."`
	HealthyNeedsDomain  bool          `help:"Report unhealthy while the limits have no domain."`
	HealthyNeedsStore   bool          `help:"Report unhealthy whenever Redis is not answering. By default, that is so only until it has answered once."`
	MaxConnectionAge    time.Duration `default:"5m" help:"Age at which a gRPC client is told to reconnect. This spreads clients over new replicas."`
	MaxConnectionGrace  time.Duration `default:"5m" help:"Time that open calls get to finish once their connection reaches its maximum age."`
	DrainPause          time.Duration `default:"3s" help:"Time after SIGTERM during which the service reports unhealthy but still takes calls."`
	DrainTimeout        time.Duration `default:"10s" help:"Time that open calls get to finish at shutdown, after the drain pause."`
}

// TelemetryOptions configure logs, metrics and traces.
type TelemetryOptions struct {
	LogLevel            string            `default:"info" enum:"debug,info,warn,error" help:"Lowest level to log: ${enum}."`
	LogFormat           string            `default:"text" enum:"text,json,logstash" help:"Log format: ${enum}. logstash is JSON with the keys @timestamp and @message."`
	Metrics             string            `default:"off" placeholder:"ADDR" help:"Address of an extra port that serves only Prometheus metrics, or off."`
	MetricsPath         string            `default:"/metrics" help:"URL path of the metrics on the --metrics port."`
	MetricsMapping      string            `placeholder:"FILE" help:"A statsd_exporter mapping file that names the ratelimit_* metrics."`
	MetricsMilliseconds bool              `help:"Record the response time histogram in milliseconds instead of seconds."`
	NearLimitRatio      float32           `default:"${near_limit_ratio}" help:"Share of a limit above which hits count as near the limit."`
	Statsd              string            `placeholder:"URL" help:"Send metrics to tcp://ADDR, udp://ADDR or dogstatsd://ADDR."`
	StatsdInterval      time.Duration     `default:"10s" help:"Interval at which metrics are sent to statsd."`
	StatsdTags          map[string]string `help:"Tags to add to every statsd metric."`
	StatsdMogrifiers    string            `placeholder:"JSON" help:"Rules that rename and tag DogStatsD metrics: a list of {pattern, name, tags}."`
	Tracing             string            `default:"off" enum:"off,http,grpc" help:"OTLP protocol for exporting traces: ${enum}. OTEL_EXPORTER_OTLP_* variables set the destination."`
	TracingRatio        float64           `default:"1" help:"Share of calls to trace when the caller has made no sampling decision."`
	TracingAttributes   map[string]string `help:"Resource attributes of the traces, such as service.name."`
}

// off is the value that disables a port or tracing.
const off = "off"

// validate returns all the mistakes that can be found without opening anything.
func (o *Options) validate() error {
	var errs []error
	if isOff(o.GRPC) {
		errs = append(errs, errors.New("--grpc needs an address"))
	}
	for _, name := range []string{o.Answers.LimitHeader, o.Answers.RemainingHeader, o.Answers.ResetHeader} {
		if !httpguts.ValidHeaderFieldName(name) {
			errs = append(errs, fmt.Errorf("%q cannot be a header's name", name))
		}
	}
	errs = append(errs,
		requirePositive("redis-timeout", o.Store.RedisTimeout),
		requirePositive("statsd-interval", o.Telemetry.StatsdInterval),
		requirePositive("xds-min-backoff", o.Source.XDSMinBackoff),
		requirePositive("xds-max-backoff", o.Source.XDSMaxBackoff),
	)
	return errors.Join(errs...)
}

// loaderDefaults returns all that the flags tell the limit loader.
func (o *Options) loaderDefaults() config.Defaults {
	defaults := o.Defaults.ForLoader()
	defaults.QuotaMode = o.Answers.QuotaMode
	return defaults
}

func isOff(addr string) bool { return addr == "" || addr == off }

func requirePositive(flag string, value time.Duration) error {
	if value <= 0 {
		return fmt.Errorf("--%s must be above 0", flag)
	}
	return nil
}
