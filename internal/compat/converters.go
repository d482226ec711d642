package compat

import (
	"encoding/json"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// converter computes the value of a flag from the variables that its row names. It returns "" to leave
// the flag alone.
type converter func(t *translator, names []string) string

func verbatim(t *translator, names []string) string { return t.env[names[0]] }

func boolean(t *translator, names []string) string {
	return strconv.FormatBool(t.parseBool(names[0], false))
}

func constant(value string) converter {
	return func(*translator, []string) string { return value }
}

func withDefault(value string) converter {
	return func(t *translator, names []string) string { return t.stringOr(names[0], value) }
}

func requiredForTLS(t *translator, names []string) string {
	if !t.env.isSet(names[0]) {
		t.addErrorf("TLS is on, but %s is not set", names[0])
	}
	return t.env[names[0]]
}

// ifEnabled treats the first variable as a switch. If it is true, convert gets the remaining variables.
func ifEnabled(convert converter) converter {
	return func(t *translator, names []string) string {
		if !t.parseBool(names[0], false) {
			return ""
		}
		return convert(t, names[1:])
	}
}

// pairs converts a comma-separated list in which separator stands between each key and its value.
func pairs(separator string) converter {
	return func(t *translator, names []string) string { return formatMapFlag(t.parsePairs(names[0], separator)) }
}

// formatMapFlag writes a map as key=value;key=value, without the empty values.
func formatMapFlag(values map[string]string) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] != "" {
			items = append(items, key+"="+strings.ReplaceAll(values[key], ";", `\;`))
		}
	}
	return strings.Join(items, ";")
}

// address joins a host variable and a port variable.
func address(defaultPort string) converter {
	return func(t *translator, names []string) string {
		host := t.stringOr(names[0], t.pickDefault(referenceHost, t.env.DefaultHost()))
		port := t.stringOr(names[1], defaultPort)
		return net.JoinHostPort(strings.Trim(host, "[]"), port)
	}
}

func grpcAddress(t *translator, names []string) string {
	if t.env.isSet("GRPC_UDS") {
		return "unix:" + t.env["GRPC_UDS"]
	}
	return address(GRPCPort)(t, names)
}

// tlsClientName ignores the name unless client certificates are checked at all.
func tlsClientName(t *translator, _ []string) string {
	if !t.env.isSet("GRPC_CLIENT_TLS_CACERT") {
		return ""
	}
	return t.env["GRPC_CLIENT_TLS_SAN"]
}

func logLevel(t *translator, names []string) string {
	level := t.parseChoice(names[0], defaultLogLevel, "trace", "debug", "info", "warning", "error", "fatal", "panic")
	switch level {
	case "trace":
		return "debug"
	case "warning":
		return "warn"
	case "fatal", "panic":
		return "error"
	default:
		return level
	}
}

func logFormat(t *translator, names []string) string {
	if strings.EqualFold(t.env[names[0]], "json") {
		return "logstash"
	}
	return "text"
}

// configPath returns the application directory, or its parent if --config-stem selects within that.
func configPath(t *translator, names []string) string {
	parent := filepath.Join(t.stringOr("RUNTIME_ROOT", defaultRuntimeRoot), t.env["RUNTIME_SUBDIRECTORY"])
	if configStem(t, names) != "" {
		return parent
	}
	return filepath.Join(parent, appDirectory(t))
}

// configStem returns the application directory's name if the reference would watch the whole root. In
// that mode it reads config.yaml as well as config/.
func configStem(t *translator, _ []string) string {
	stem := appDirectory(t)
	if t.parseBool("RUNTIME_WATCH_ROOT", true) && !strings.Contains(stem, "/") {
		return stem
	}
	return ""
}

func appDirectory(t *translator) string {
	return t.stringOr("RUNTIME_APPDIRECTORY", defaultAppDirectory)
}

func waitForFiles(t *translator, _ []string) string { return t.pickDefault("true", "") }

func xdsTarget(t *translator, _ []string) string {
	if t.parseChoice("CONFIG_TYPE", "file", "grpc_xds_sotw") == "file" {
		return ""
	}
	return t.stringOr("CONFIG_GRPC_XDS_SERVER_URL", "localhost:18000")
}

func statsdURL(t *translator, _ []string) string {
	addr := net.JoinHostPort(t.stringOr("STATSD_HOST", defaultStatsdHost), t.stringOr("STATSD_PORT", defaultStatsdPort))
	onByDefault := t.asReference || t.env.isSet("STATSD_HOST")
	switch {
	case t.parseBool("DISABLE_STATS", false):
		return ""
	case t.parseBool("USE_DOG_STATSD", false):
		return "dogstatsd://" + addr
	case t.parseBool("USE_STATSD", onByDefault):
		return t.parseChoice("STATSD_PROTOCOL", "tcp", "udp") + "://" + addr
	default:
		return ""
	}
}

// mogrifiers gathers the variables of each listed DogStatsD renaming rule into one JSON list.
func mogrifiers(t *translator, names []string) string {
	type mogrifier struct {
		Pattern string            `json:"pattern"`
		Name    string            `json:"name"`
		Tags    map[string]string `json:"tags"`
	}
	if !t.env.isSet(names[0]) || !t.parseBool("USE_DOG_STATSD", false) {
		return ""
	}
	var list []mogrifier
	for name := range strings.SplitSeq(t.env[names[0]], ",") {
		prefix := "DOG_STATSD_MOGRIFIER_" + strings.ToUpper(strings.TrimSpace(name)) + "_"
		m := mogrifier{Pattern: t.env[prefix+"PATTERN"], Name: t.env[prefix+"NAME"], Tags: t.parsePairs(prefix+"TAGS", ":")}
		if m.Pattern == "" || m.Name == "" {
			t.addErrorf("%s lists %s, so %sPATTERN and %sNAME must be set", names[0], name, prefix, prefix)
		}
		list = append(list, m)
	}
	text, _ := json.Marshal(list) // Marshalling strings cannot fail.
	return string(text)
}

// existingFile ignores a path that does not exist. Envoy Gateway names a file in an optional ConfigMap.
func existingFile(t *translator, names []string) string {
	path := t.env[names[0]]
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

func traceAttributes(t *translator, _ []string) string {
	return formatMapFlag(map[string]string{
		"service.name":        t.stringOr("TRACING_SERVICE_NAME", t.pickDefault(defaultTraceServiceName, "")),
		"service.namespace":   t.env["TRACING_SERVICE_NAMESPACE"],
		"service.instance.id": t.env["TRACING_SERVICE_INSTANCE_ID"],
	})
}
