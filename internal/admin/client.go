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
	"net/url"
	"strings"
	"time"
)

const (
	// clientTimeout is longer than callTimeout, so that the service's own error arrives first.
	clientTimeout = callTimeout + 5*time.Second
	// maxAnswerBytes bounds every answer but an export.
	maxAnswerBytes = 256 << 20
)

// Client calls the API of a running service. Its errors are worded for the user of a command.
type Client struct {
	// Addr is the admin port, as host:port or as an http or https URL.
	Addr string
	// Token is sent as a bearer token unless it is empty.
	Token string
	TLS   *tls.Config
}

// call is one request to the API.
type call struct {
	method, path string
	query        url.Values
	contentType  string
	body         []byte
}

// post sends input as JSON, and decodes the answer.
func post[T any](ctx context.Context, c Client, path string, input any) (T, error) {
	body, err := json.Marshal(input)
	if err != nil {
		var none T
		return none, err
	}
	return fetch[T](ctx, c, call{method: http.MethodPost, path: path, contentType: "application/json", body: body})
}

// fetch makes a call, and decodes the answer.
func fetch[T any](ctx context.Context, c Client, call call) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	var answer T
	body, err := c.open(ctx, call)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, maxAnswerBytes)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("the answer of %s could not be read: %w", c.Addr, err)
	}
	return answer, nil
}

// open returns the body of a successful answer.
func (c Client) open(ctx context.Context, call call) (io.ReadCloser, error) {
	request, err := c.newRequest(ctx, call)
	if err != nil {
		return nil, err
	}
	// A transport follows no redirect. That would turn a POST into a GET.
	transport := http.Transport{TLSClientConfig: c.TLS, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w; is rls running, and is --admin its admin port?", c.Addr, err)
	}
	// Only the admin port sets the second header, so another server's 200 is not taken for a success.
	isOurs := strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") && response.Header.Get(resourcePolicyHeader) != ""
	if response.StatusCode == http.StatusOK && isOurs {
		return response.Body, nil
	}
	defer response.Body.Close()
	return nil, c.errorOf(response)
}

func (c Client) newRequest(ctx context.Context, call call) (*http.Request, error) {
	base := strings.TrimSuffix(c.Addr, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(ctx, call.method, base+call.path, bytes.NewReader(call.body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = call.query.Encode()
	if call.contentType != "" {
		request.Header.Set("Content-Type", call.contentType)
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	} else if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request, nil
}

// errorOf returns an *Error if the service itself explains the failure.
func (c Client) errorOf(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, MaxBodyBytes)) // The status is enough if the body breaks off.
	explained := &Error{Status: response.StatusCode}
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return errors.New("the service wants its admin token: give RLS_ADMIN_TOKEN, --admin-token or --admin-token-file; " +
			"if it has none, give its token as RLS_TOKEN, --token or --token-file")
	case response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s is not the admin port of rls, or that is of an older version", c.Addr)
	case json.Unmarshal(body, explained) == nil && explained.Message != "":
		return explained
	default:
		return fmt.Errorf("%s answered %s: %.200s", c.Addr, response.Status, bytes.TrimSpace(body))
	}
}
