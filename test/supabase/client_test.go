//go:build supabase

package supabase

import (
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"rls/internal/testenv"
)

// outcomes counts a scenario's calls by what supabase-js returned for them.
type outcomes map[string]int

const (
	succeeded   = "ok"
	mailRefused = "429 over_email_send_rate_limit"
	smsRefused  = "429 over_sms_send_rate_limit"
)

func (got outcomes) want(t *testing.T, want outcomes) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("the calls gave %v, want %v", got, want)
	}
}

// client is the options of run in scenarios.js.
type client struct {
	Scenario string            `json:"scenario"`
	URL      string            `json:"url"`
	Key      string            `json:"key"`
	Headers  map[string]string `json:"headers"`
}

func (c client) options(t *testing.T, scenario string) string {
	c.Scenario = scenario
	options, err := json.Marshal(c)
	testenv.Must(t, err)
	return string(options)
}

// run runs a scenario in Node.
func (c client) run(t *testing.T, scenario string) outcomes {
	t.Helper()
	resultFile := filepath.Join(t.TempDir(), "outcomes.json")
	run(t, testenv.Command{Path: testenv.Tool(t, "node"), Args: []string{"run.js", c.options(t, scenario), resultFile}})
	var got outcomes
	testenv.Must(t, json.Unmarshal([]byte(testenv.ReadFile(t, resultFile)), &got))
	return got
}

// visitor returns a client whose calls reach a gateway from 127.0.1.n. Node's fetch cannot choose its address, so
// they pass through a proxy, which adds no header.
func visitor(t *testing.T, gatewayURL string, n byte) client {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, n)}}
	proxy := proxyTo(t, gatewayURL)
	proxy.Transport = &http.Transport{DialContext: dialer.DialContext}
	return client{URL: serve(t, proxy), Key: apiKey(t, "anon")}
}

func proxyTo(t *testing.T, targetURL string) *httputil.ReverseProxy {
	target, err := url.Parse(targetURL)
	testenv.Must(t, err)
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"] // ReverseProxy has removed it.
	}}
}

// serve returns the URL of a new server.
func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
