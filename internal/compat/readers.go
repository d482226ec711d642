package compat

import (
	"encoding/json"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

type reader = func(r *reading, names []string) string

func asIs(r *reading, names []string) string    { return r.env[names[0]] }
func boolean(r *reading, names []string) string { return strconv.FormatBool(r.flag(names[0], false)) }

func constant(value string) reader { return func(*reading, []string) string { return value } }

func orElse(value string) reader {
	return func(r *reading, names []string) string { return r.text(names[0], value) }
}

func required(r *reading, names []string) string {
	if r.env[names[0]] == "" {
		r.refuse("TLS is on, but %s is not set", names[0])
	}
	return r.env[names[0]]
}

// ifOn reads the other variables if the first is true.
func ifOn(read reader) reader {
	return func(r *reading, names []string) string {
		if !r.flag(names[0], false) {
			return ""
		}
		return read(r, names[1:])
	}
}

func pairs(separator string) reader {
	return func(r *reading, names []string) string { return flagMap(r.pairs(names[0], separator)) }
}

func flagMap(pairs map[string]string) string {
	var items []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if pairs[key] != "" {
			items = append(items, key+"="+strings.ReplaceAll(pairs[key], ";", `\;`))
		}
	}
	return strings.Join(items, ";")
}

func address(port string) reader {
	return func(r *reading, names []string) string {
		return net.JoinHostPort(strings.Trim(r.text(names[0], r.either("0.0.0.0", "127.0.0.1")), "[]"), r.text(names[1], port))
	}
}

func grpcAddress(r *reading, names []string) string {
	if path := r.env["GRPC_UDS"]; path != "" {
		return "unix:" + path
	}
	return address("8081")(r, names)
}

func clientName(r *reading, _ []string) string {
	if r.env["GRPC_CLIENT_TLS_CACERT"] == "" {
		return ""
	}
	return r.env["GRPC_CLIENT_TLS_SAN"]
}

func logLevel(r *reading, names []string) string {
	switch level := r.choice(names[0], "warn", "trace", "debug", "info", "warning", "error", "fatal", "panic"); level {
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

func logFormat(r *reading, names []string) string {
	if strings.EqualFold(r.env[names[0]], "json") {
		return "logstash"
	}
	return "text"
}

func configPath(r *reading, names []string) string {
	path := filepath.Join(r.text("RUNTIME_ROOT", "/srv/runtime_data/current"), r.env["RUNTIME_SUBDIRECTORY"])
	if configStem(r, names) != "" {
		return path
	}
	return filepath.Join(path, r.text("RUNTIME_APPDIRECTORY", "config"))
}

func configStem(r *reading, _ []string) string {
	if stem := r.text("RUNTIME_APPDIRECTORY", "config"); r.flag("RUNTIME_WATCH_ROOT", true) && !strings.Contains(stem, "/") {
		return stem
	}
	return ""
}

func noFilesAllowed(r *reading, _ []string) string { return r.either("true", "") }

func xdsTarget(r *reading, _ []string) string {
	if r.choice("CONFIG_TYPE", "file", "grpc_xds_sotw") == "file" {
		return ""
	}
	return r.text("CONFIG_GRPC_XDS_SERVER_URL", "localhost:18000")
}

func backend(r *reading, names []string) string {
	if value := r.text(names[0], "redis"); value != "redis" {
		r.refuse("%s=%s: rls counts in Redis only; unset it, and set REDIS_URL", names[0], value)
	}
	return ""
}

func redisVars(prefix string) []string {
	return vars(prefix+"URL", prefix+"SOCKET_TYPE", prefix+"TYPE", prefix+"AUTH", prefix+"SENTINEL_AUTH", prefix+"TLS")
}

func redisURL(defaultSocket string) reader {
	return func(r *reading, names []string) string {
		target, socketType, topology := r.text(names[0], defaultSocket), r.env[names[1]], r.choice(names[2], "single", "sentinel", "cluster")
		scheme, rest, isURL := strings.Cut(target, "://")
		if !isURL {
			scheme, rest = "redis", target
		}
		if scheme == "redis" && r.flag(names[5], false) {
			scheme = "rediss"
		}
		// A host:port under the type unix is what was meant: that type is the default, and no path looks so.
		isSocket := strings.HasPrefix(target, "/") || strings.EqualFold(socketType, "unix") && !strings.Contains(target, ":")
		switch {
		case topology == "single" && isSocket:
			scheme = "unix"
			rest, _ = filepath.Abs(target)
		case topology == "sentinel" && !isURL:
			master, sentinels, _ := strings.Cut(target, ",")
			rest = sentinels + "/" + url.PathEscape(master)
		}
		if topology != "single" && !strings.Contains(scheme, "+") {
			scheme += "+" + topology
		}

		if username, password := splitAuth(r.env[names[3]]); password != "" {
			if end := strings.IndexAny(rest+"/", "/?"); strings.Contains(rest[:end], "@") {
				rest = rest[strings.LastIndex(rest[:end], "@")+1:]
			}
			rest = url.UserPassword(username, password).String() + "@" + rest
		}
		if username, password := splitAuth(r.env[names[4]]); password != "" && topology == "sentinel" && !strings.Contains(rest, "?") {
			rest += "?" + url.Values{"sentinel_username": {username}, "sentinel_password": {password}}.Encode()
		}
		return scheme + "://" + rest
	}
}

func splitAuth(auth string) (username, password string) {
	if username, password, found := strings.Cut(auth, ":"); found {
		return username, password
	}
	return "", auth
}

func statsd(r *reading, _ []string) string {
	addr := net.JoinHostPort(r.text("STATSD_HOST", "localhost"), r.text("STATSD_PORT", "8125"))
	switch {
	case r.flag("DISABLE_STATS", false):
		return ""
	case r.flag("USE_DOG_STATSD", false):
		return "dogstatsd://" + addr
	case r.flag("USE_STATSD", r.asReference || r.env["STATSD_HOST"] != ""):
		return r.choice("STATSD_PROTOCOL", "tcp", "udp") + "://" + addr
	}
	return ""
}

func mogrifiers(r *reading, names []string) string {
	type mogrifier struct {
		Pattern string            `json:"pattern"`
		Name    string            `json:"name"`
		Tags    map[string]string `json:"tags"`
	}
	if r.env[names[0]] == "" || !r.flag("USE_DOG_STATSD", false) {
		return ""
	}
	var list []mogrifier
	for name := range strings.SplitSeq(r.env[names[0]], ",") {
		prefix := "DOG_STATSD_MOGRIFIER_" + strings.ToUpper(strings.TrimSpace(name)) + "_"
		if r.env[prefix+"PATTERN"] == "" || r.env[prefix+"NAME"] == "" {
			r.refuse("%s lists %s, so %sPATTERN and %[3]sNAME must be set", names[0], name, prefix)
		}
		list = append(list, mogrifier{r.env[prefix+"PATTERN"], r.env[prefix+"NAME"], r.pairs(prefix+"TAGS", ":")})
	}
	text, _ := json.Marshal(list) // of strings only
	return string(text)
}

// existingFile is for Envoy Gateway, which names a file of a ConfigMap that is optional.
func existingFile(r *reading, names []string) string {
	if _, err := os.Stat(r.env[names[0]]); err != nil {
		return ""
	}
	return r.env[names[0]]
}

func traceAttributes(r *reading, names []string) string {
	return flagMap(map[string]string{
		"service.name": r.text(names[0], r.either("RateLimit", "")), "service.namespace": r.env[names[1]], "service.instance.id": r.env[names[2]],
	})
}
