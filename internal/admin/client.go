package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"rls/internal/service"
)

const clientTimeout = 10 * time.Second

// Client calls the counter API of a running service. Its errors are worded for the user of `rls counter`.
type Client struct {
	// Addr is the admin port, as host:port or as an http or https URL.
	Addr string
	// Token is sent as a bearer token unless it is empty.
	Token string
	TLS   *tls.Config
}

// Inspect returns a descriptor's counters without changing them.
func (c Client) Inspect(ctx context.Context, descriptor Descriptor) (service.Counters, error) {
	return c.call(ctx, CounterPath, descriptor)
}

// Reset empties a descriptor's counters, and returns their new state.
func (c Client) Reset(ctx context.Context, descriptor Descriptor) (service.Counters, error) {
	return c.call(ctx, ResetPath, descriptor)
}

func (c Client) call(ctx context.Context, path string, descriptor Descriptor) (service.Counters, error) {
	request, err := c.newRequest(ctx, path, descriptor)
	if err != nil {
		return service.Counters{}, err
	}
	body, err := c.send(request)
	if err != nil {
		return service.Counters{}, err
	}
	var counters service.Counters
	if err := json.Unmarshal(body, &counters); err != nil || counters.Rule == nil {
		return service.Counters{}, c.wrongPortError()
	}
	return counters, nil
}

func (c Client) newRequest(ctx context.Context, path string, descriptor Descriptor) (*http.Request, error) {
	base := strings.TrimSuffix(c.Addr, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	body, err := json.Marshal(descriptor)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return request, nil
}

// send returns the body of a successful response.
func (c Client) send(request *http.Request) ([]byte, error) {
	client := http.Client{Timeout: clientTimeout, Transport: &http.Transport{TLSClientConfig: c.TLS, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; is rls running, and is --admin its admin port?", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	switch response.StatusCode {
	case http.StatusOK:
		return body, err
	case http.StatusUnauthorized:
		return nil, errors.New("the service wants its token; give it as RLS_TOKEN, --token or --token-file")
	case http.StatusNotFound:
		return nil, c.wrongPortError()
	default:
		return nil, errors.New(strings.TrimSpace(string(body)))
	}
}

func (c Client) wrongPortError() error {
	return fmt.Errorf("%s is not the admin port of rls", c.Addr)
}
