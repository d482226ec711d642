package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/service"
)

// These are the paths of the counter API. Both take a Descriptor by POST, and return service.Counters.
const (
	CounterPath = "/api/counter"
	ResetPath   = "/api/counter/reset"
)

// maxBodyBytes bounds the requests that the API reads, and the responses that Client reads.
const maxBodyBytes = 1 << 20

// Descriptor is the request body that identifies a client.
type Descriptor struct {
	Domain  string              `json:"domain"`
	Entries []descriptors.Entry `json:"entries"`
}

// jsonHandler serves the result of handle as JSON, and its error as plain text.
func jsonHandler[T any](handle func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		result, err := handle(r)
		switch {
		case errors.Is(err, service.ErrBadRequest):
			http.Error(w, strings.TrimPrefix(err.Error(), service.ErrBadRequest.Error()+": "), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // Encode fails only if the client has disconnected.
		}
	}
}

// withDescriptor decodes the request's body as a Descriptor, and passes it to handle.
func withDescriptor[T any](handle func(context.Context, string, []descriptors.Entry) (T, error)) func(*http.Request) (T, error) {
	return func(r *http.Request) (T, error) {
		var descriptor Descriptor
		if err := json.NewDecoder(r.Body).Decode(&descriptor); err != nil {
			var zero T
			return zero, fmt.Errorf("%w: %w", service.ErrBadRequest, err)
		}
		return handle(r.Context(), descriptor.Domain, descriptor.Entries)
	}
}

func (o Options) explain(_ context.Context, domain string, entries []descriptors.Entry) (descriptors.Explanation, error) {
	tree := o.Service.Tree()
	if tree == nil {
		return descriptors.Explanation{}, service.ErrNoLimits
	}
	return tree.Explain(domain, entries), nil
}
