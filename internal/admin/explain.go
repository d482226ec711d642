package admin

import (
	"context"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/service"
)

// ExplainRequest has either the entries of a descriptor, or an HTTP request.
type ExplainRequest struct {
	Descriptor
	Request *HTTPRequest `json:"request,omitempty"`
}

// HTTPRequest describes a client's request. Only URL is required, and it may be just a path.
type HTTPRequest struct {
	Method  string              `json:"method,omitempty"`
	URL     string              `json:"url"`
	Address string              `json:"address,omitempty"`
	Headers map[string][]string `json:"headers,omitempty"`
	Claims  map[string]string   `json:"claims,omitempty"`
	Body    string              `json:"body,omitempty"`
}

// DescribeRequest returns a request in the form that the API takes.
func DescribeRequest(r *descriptors.WholeRequest) *HTTPRequest {
	return &HTTPRequest{Method: r.Method, URL: r.Host + r.Target, Address: r.Address, Headers: r.Header, Claims: r.Claims, Body: r.Body}
}

func (h *HTTPRequest) parse() (*descriptors.WholeRequest, error) {
	if strings.ContainsAny(h.Method, "/ ") {
		return nil, badField("request.method", "a method is one word, such as POST")
	}
	request, err := descriptors.ParseRequestLine(h.Method + " " + h.URL)
	if err != nil {
		return nil, badField("request.url", "%v", err)
	}
	if err := request.SetAddress(h.Address); err != nil {
		return nil, badField("request.address", "%v", err)
	}
	for name, values := range h.Headers {
		for _, value := range values {
			request.Header.Add(name, value)
		}
	}
	request.Claims = h.Claims
	request.Body = h.Body
	return &request, nil
}

// Explanation describes what becomes of a descriptor or a request.
type Explanation struct {
	service.Explanation
	// Unmatched shows how far a descriptor got, if it reaches no rule.
	Unmatched *descriptors.Explanation `json:"unmatched,omitempty"`
	Warnings  []string                 `json:"warnings,omitempty"`
}

// Explain answers a request with the limits and the records of a service, which may be an offline one.
func Explain(s *service.Service, request ExplainRequest) (Explanation, error) {
	if request.Request == nil {
		return explainDescriptor(s, request.Descriptor)
	}
	if len(request.Entries) > 0 {
		return Explanation{}, badField("request", "give request or entries, not both")
	}
	whole, err := request.Request.parse()
	if err != nil {
		return Explanation{}, err
	}
	explanation, err := s.ExplainRequest(request.Domain, whole)
	return Explanation{Explanation: explanation}, blameField("domain", err)
}

func explainDescriptor(s *service.Service, descriptor Descriptor) (Explanation, error) {
	if err := descriptor.checkSize(); err != nil {
		return Explanation{}, err
	}
	explanation, err := s.ExplainCall(descriptor.Domain, descriptor.Entries)
	if err != nil {
		return Explanation{}, blameField("domain", err)
	}
	result := Explanation{Explanation: explanation}
	if len(explanation.Descriptors) == 0 {
		result.Unmatched = new(s.Tree().Explain(explanation.Domain, descriptor.Entries))
	}
	return result, nil
}

// explain uses the records as this replica's decisions do, without waiting for Redis.
func (o Options) explain(_ context.Context, request ExplainRequest) (Explanation, error) {
	explanation, err := Explain(o.Service, request)
	if recordsErr := o.Clients.Err(); recordsErr != nil {
		explanation.Warnings = []string{"the records may be missing or out of date: " + recordsErr.Error()}
	}
	return explanation, err
}
