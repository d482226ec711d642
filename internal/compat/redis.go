package compat

import (
	"net/url"
	"path/filepath"
	"strings"
)

// requireRedisBackend sets no flag. It only rejects the reference's other back ends.
func requireRedisBackend(t *translator, names []string) string {
	backend := t.stringOr(names[0], "redis")
	if backend != "redis" {
		t.addErrorf("%s=%s: rls counts in Redis only; unset it, and set REDIS_URL", names[0], backend)
	}
	return ""
}

// redisVars lists the variables that describe one Redis.
func redisVars(prefix string) []string {
	return vars(prefix+"URL", prefix+"SOCKET_TYPE", prefix+"TYPE", prefix+"AUTH", prefix+"SENTINEL_AUTH", prefix+"TLS")
}

// redisURL combines the redisVars with the given prefix into one URL of the form that --redis takes.
func redisURL(prefix, defaultSocket string) converter {
	return func(t *translator, _ []string) string {
		target := t.stringOr(prefix+"URL", defaultSocket)
		topology := t.parseChoice(prefix+"TYPE", "single", "sentinel", "cluster")
		scheme, rest, isURL := strings.Cut(target, "://")
		if !isURL {
			scheme = "redis"
			rest = target
		}
		if scheme == "redis" && t.parseBool(prefix+"TLS", false) {
			scheme = "rediss"
		}
		switch {
		case topology == "single" && isSocketPath(target, t.env[prefix+"SOCKET_TYPE"]):
			scheme = "unix"
			rest, _ = filepath.Abs(target)
		case topology == "sentinel" && !isURL:
			master, sentinels, _ := strings.Cut(target, ",")
			rest = sentinels + "/" + url.PathEscape(master)
		}
		if topology != "single" && !strings.Contains(scheme, "+") {
			scheme += "+" + topology
		}
		rest = withAuth(rest, t.env[prefix+"AUTH"])
		if topology == "sentinel" {
			rest = withSentinelAuth(rest, t.env[prefix+"SENTINEL_AUTH"])
		}
		return scheme + "://" + rest
	}
}

// isSocketPath reports whether target is a Unix socket. A target with a colon is taken as host:port even
// if the socket type is unix, because that type is the reference's default.
func isSocketPath(target, socketType string) bool {
	if strings.HasPrefix(target, "/") {
		return true
	}
	return strings.EqualFold(socketType, "unix") && !strings.Contains(target, ":")
}

// withAuth puts credentials into rest, which is a URL without its scheme. They replace any that it has.
func withAuth(rest, auth string) string {
	username, password := splitAuth(auth)
	if password == "" {
		return rest
	}
	authority := rest[:strings.IndexAny(rest+"/", "/?")]
	hostStart := strings.LastIndex(authority, "@") + 1
	return url.UserPassword(username, password).String() + "@" + rest[hostStart:]
}

// withSentinelAuth adds the sentinels' credentials as a query, unless the URL already has one.
func withSentinelAuth(rest, auth string) string {
	username, password := splitAuth(auth)
	if password == "" || strings.Contains(rest, "?") {
		return rest
	}
	return rest + "?" + url.Values{"sentinel_username": {username}, "sentinel_password": {password}}.Encode()
}

// splitAuth reads "username:password", or a password alone.
func splitAuth(auth string) (username, password string) {
	username, password, found := strings.Cut(auth, ":")
	if !found {
		return "", auth
	}
	return username, password
}
