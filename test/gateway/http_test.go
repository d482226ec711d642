//go:build gateway

package gateway

import (
	"context"
	"io"
	"maps"
	"net/http"
	"testing"
	"time"

	"rls/internal/testenv"
)

// patience is the timeout of a request whose speed does not matter.
const patience = 30 * time.Second

// client opens a connection for each request, so that it always reaches Envoy's newest listener.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

type response struct {
	status int
	header http.Header
	body   string
	// The server answered at some time between these two.
	sentAt, receivedAt time.Time
}

func get(ctx context.Context, url string, header http.Header, timeout time.Duration) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return response{}, err
	}
	maps.Copy(request.Header, header)
	sentAt := time.Now()
	reply, err := client.Do(request)
	if err != nil {
		return response{}, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return response{status: reply.StatusCode, header: reply.Header, body: string(body), sentAt: sentAt, receivedAt: time.Now()}, err
}

// mustGet is get for a server that must answer.
func mustGet(t *testing.T, url string, header http.Header) response {
	t.Helper()
	response, err := get(t.Context(), url, header, patience)
	testenv.Must(t, err)
	return response
}
