package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"rls/internal/testenv"
)

const descriptorJSON = `{"domain":"d","entries":[{"key":"k","value":"a"}]}`

func TestToken(t *testing.T) {
	redis := testenv.StartRedis(t, testenv.RedisOptions{Password: "hunter2-redis"})
	tokenFile := testenv.WriteFile(t, filepath.Join(t.TempDir(), "token"), "hunter2-token\r\n")
	s := serve(t, perHour(9), "--token-file", tokenFile, "--redis", "redis://:hunter2-redis@"+redis.Addr, "--key-secret", "hunter2-key", "--log-level", "debug")
	const bearer = "Authorization: Bearer hunter2-token"

	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusUnauthorized)
	askJSON(s.HTTP, request("d", "k=a"), "Authorization: Bearer hunter2").want(t, http.StatusUnauthorized)
	askJSON(s.HTTP, request("d", "k=a"), bearer, "Host: rls.internal").want(t, http.StatusOK)
	get(s.HTTP, "/healthcheck").want(t, http.StatusOK)
	shown := get(s.Admin, "/metrics").want(t, http.StatusOK).body + get(s.Admin, "/rlconfig").want(t, http.StatusOK).body
	for _, path := range []string{"/", "/v1/status", "/v1/rules", "/debug/pprof/", "/debug/pprof/goroutine?debug=2"} {
		get(s.Admin, path).want(t, http.StatusUnauthorized)
		wantNotIn(t, get(s.Admin, path, bearer).want(t, http.StatusOK).body, "hunter2")
	}
	get(s.Admin, "/", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:hunter2-token"))).want(t, http.StatusOK)

	counter := testenv.Command{Path: binary, Args: []string{"counter", "reset", "--admin", s.Admin, "d", "k=a"}}
	if log, code := run(t, counter); code != 1 || !strings.Contains(log, "RLS_TOKEN") {
		t.Errorf("with no token: exit %d, %s", code, log)
	}
	counter.Env = []string{"RLS_TOKEN_FILE=" + tokenFile}
	if log, code := run(t, counter); code != 0 {
		t.Error(log)
	}

	redis.Kill()
	shown += askJSON(s.HTTP, request("d", "k=a"), bearer).want(t, http.StatusServiceUnavailable).body
	s.AwaitLog("not answering", 1)
	wantNotIn(t, shown+get(s.Admin, "/v1/status", bearer).body+get(s.Admin, "/debug/pprof/cmdline", bearer).body+s.Log(), "hunter2")
}

func TestOpenAddressWithNoToken(t *testing.T) {
	httpAddr, adminAddr := testenv.FreeAddr(t), testenv.FreeAddr(t)
	serve(t, perHour(9), "--redis", "embedded", "--http", ":"+testenv.Port(httpAddr), "--admin", ":"+testenv.Port(adminAddr)).AwaitLog("serving", 1)

	refund := request("d", "k=a")
	askJSON(httpAddr, refund, "Host: rls.internal").want(t, http.StatusOK)
	refund.Descriptors[0].IsNegativeHits = true
	askJSON(httpAddr, refund).want(t, http.StatusForbidden)

	get(adminAddr, "/metrics", "Host: rls.internal").want(t, http.StatusOK)
	get(adminAddr, "/rlconfig").want(t, http.StatusOK, "d.k: unit=HOUR requests_per_unit=9, shadow_mode: false, quota_mode: false\n")
	get(adminAddr, "/").want(t, http.StatusOK, "need --token")
	for _, path := range []string{"/v1/status", "/app.js", "/debug/pprof/heap"} {
		get(adminAddr, path).want(t, http.StatusForbidden)
	}
	fetch(http.MethodPost, "http://"+adminAddr+"/v1/counters/reset", descriptorJSON).want(t, http.StatusForbidden)
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	s := serve(t, perHour(1))
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusOK)
	for _, header := range []string{"Host: rebound.test", "Origin: http://other.test", "Origin: null", "Sec-Fetch-Site: same-site"} {
		fetch(http.MethodPost, "http://"+s.Admin+"/v1/counters/reset", descriptorJSON, header).want(t, http.StatusForbidden)
		askJSON(s.HTTP, request("d", "k=b"), header).want(t, http.StatusForbidden)
	}
	for _, path := range []string{"/", "/v1/status", "/metrics", "/rlconfig"} {
		get(s.Admin, path, "Host: rebound.test").want(t, http.StatusForbidden)
		get(s.Admin, path, "Host: localhost:6070").want(t, http.StatusOK)
	}
	get(s.Admin, "/v1/counters/reset").want(t, http.StatusMethodNotAllowed)
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusTooManyRequests)
}

func TestTLSFollowsItsFiles(t *testing.T) {
	certs, metrics := testenv.NewCertificates(t), testenv.FreeAddr(t)
	flags := []string{"--tls-cert", certs.Cert, "--tls-key", certs.Key, "--tls-client-ca", certs.CA}
	s := serve(t, perHour(99), append(flags, "--tls-client-name", "peer.test", "--metrics", metrics)...)
	works := func(addr string, config *tls.Config) bool {
		_, err := call(connect(t, addr, config), request("d", "k=a"))
		return err == nil
	}
	allWork := func(config *tls.Config) {
		t.Helper()
		if !works(s.GRPC, config) {
			t.Fatal("gRPC does not work")
		}
		for _, url := range []string{s.HTTP + "/healthcheck", s.Admin + "/", metrics + "/metrics"} {
			fetchWith(&tls.Config{RootCAs: config.RootCAs}, http.MethodGet, "https://"+url, "").want(t, http.StatusOK)
			fetch(http.MethodGet, "http://"+url, "").want(t, http.StatusBadRequest)
		}
	}
	old := certs.ClientConfig(t)
	allWork(old)
	if works(s.GRPC, nil) || works(s.GRPC, &tls.Config{RootCAs: old.RootCAs}) {
		t.Error("gRPC works with no client certificate")
	}
	if works(serve(t, perHour(9), append(flags, "--tls-client-name", "other.test")...).GRPC, old) {
		t.Error("gRPC works for a client of another name")
	}

	testenv.WriteFile(t, certs.Key, "half written")
	allWork(old)
	certs.Renew(t)
	renewed := certs.ClientConfig(t)
	allWork(renewed)
	if works(s.GRPC, &tls.Config{RootCAs: renewed.RootCAs, Certificates: old.Certificates}) {
		t.Error("a certificate from the old CA still works")
	}
	if n := strings.Count(s.Log(), "not usable"); n != 1 {
		t.Errorf("the bad key was logged %d times", n)
	}
	log, _ := run(t, testenv.Command{Path: binary, Args: []string{"counter", "get", "--admin", "https://" + s.Admin, "--admin-ca", certs.CA, "d", "k=a"}})
	wantIn(t, log, "3 used")
}

func TestRedisUnderTLS(t *testing.T) {
	certs := testenv.NewCertificates(t)
	redis := testenv.StartRedis(t, testenv.RedisOptions{TLS: certs})
	byName, client := "rediss://"+net.JoinHostPort("localhost", testenv.Port(redis.Addr)), []string{"--redis-tls-cert", certs.Cert, "--redis-tls-key", certs.Key}
	for _, c := range []struct {
		status int
		flags  []string
	}{
		{http.StatusOK, []string{"--redis", "rediss://" + redis.Addr, "--redis-tls-ca", certs.CA}},
		{http.StatusOK, []string{"--redis", byName, "--redis-tls-ca", certs.CA, "--redis-tls-server-name", "peer.test"}},
		{http.StatusOK, []string{"--redis", byName, "--redis-tls-ca", certs.CA, "--redis-tls-any-name"}},
		{http.StatusServiceUnavailable, []string{"--redis", byName, "--redis-tls-ca", certs.CA}},
		{http.StatusServiceUnavailable, []string{"--redis", byName, "--redis-tls-ca", testenv.NewCertificates(t).CA, "--redis-tls-any-name"}},
	} {
		askJSON(serve(t, perHour(9), append(c.flags, client...)...).HTTP, request("d", "k=a")).want(t, c.status)
	}
}
