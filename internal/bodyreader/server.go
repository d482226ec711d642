// Package bodyreader is an Envoy external processor (ext_proc) that copies fields of a request's body into dynamic
// metadata, where rate limit actions can use them. It never changes the request. If different parsers might read a
// field differently, it reports the field as Unreadable instead of guessing.
package bodyreader

import (
	"errors"
	"io"
	"strings"

	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/payload"
)

const (
	// FieldsMetadata is the gRPC metadata key under which a route lists the fields that it wants.
	FieldsMetadata = "rls-fields"
	// Namespace is the namespace of Envoy's dynamic metadata that receives the fields.
	Namespace = "rls"
)

// Server implements Envoy's ext_proc service.
type Server struct {
	extproc.UnimplementedExternalProcessorServer
	// OnUntrustedHop, if not nil, is called for a request that came through a proxy which Envoy does not trust, or
	// that claims so.
	OnUntrustedHop func()
	// Tree returns the limits in force, or nil.
	Tree func() *descriptors.Tree
}

// Process handles the stream of messages that Envoy sends for one HTTP request.
func (s Server) Process(stream extproc.ExternalProcessor_ProcessServer) error {
	if domain := metadata.ValueFromIncomingContext(stream.Context(), facts.DomainMetadata); len(domain) > 0 {
		return s.processRouted(stream, domain[0])
	}
	var r request
	for _, list := range metadata.ValueFromIncomingContext(stream.Context(), FieldsMetadata) {
		r.fieldNames = append(r.fieldNames, strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })...)
	}
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if s.OnUntrustedHop != nil && hasUntrustedHop(message.GetRequestHeaders()) {
			s.OnUntrustedHop()
		}
		response := r.handle(message)
		if response.GetResponse() == nil {
			return status.Error(codes.InvalidArgument, "unknown kind of ext_proc message")
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

// request is the state of one HTTP request.
type request struct {
	fieldNames []string
	body       payload.Body
	chunkCount int
}

// handle processes one message and returns its response. The response is empty for an unknown kind of message.
func (r *request) handle(message *extproc.ProcessingRequest) *extproc.ProcessingResponse {
	response := new(extproc.ProcessingResponse)
	switch m := message.GetRequest().(type) {
	case *extproc.ProcessingRequest_RequestHeaders:
		r.recordHeaders(m.RequestHeaders)
		response.Response = &extproc.ProcessingResponse_RequestHeaders{RequestHeaders: new(extproc.HeadersResponse)}
	case *extproc.ProcessingRequest_RequestBody:
		r.recordChunk(m.RequestBody.GetBody())
		response.DynamicMetadata = dynamicMetadata(r.fieldValues())
		response.Response = &extproc.ProcessingResponse_RequestBody{RequestBody: new(extproc.BodyResponse)}
	case *extproc.ProcessingRequest_RequestTrailers:
		response.Response = &extproc.ProcessingResponse_RequestTrailers{RequestTrailers: new(extproc.TrailersResponse)}
	case *extproc.ProcessingRequest_ResponseHeaders:
		response.Response = &extproc.ProcessingResponse_ResponseHeaders{ResponseHeaders: new(extproc.HeadersResponse)}
	case *extproc.ProcessingRequest_ResponseBody:
		response.Response = &extproc.ProcessingResponse_ResponseBody{ResponseBody: new(extproc.BodyResponse)}
	case *extproc.ProcessingRequest_ResponseTrailers:
		response.Response = &extproc.ProcessingResponse_ResponseTrailers{ResponseTrailers: new(extproc.TrailersResponse)}
	}
	return response
}

func (r *request) recordHeaders(headers *extproc.HttpHeaders) {
	var contentTypes, encodings []string
	for _, h := range headers.GetHeaders().GetHeaders() {
		switch strings.ToLower(h.GetKey()) {
		case "content-type":
			contentTypes = append(contentTypes, headerValue(h))
		case "content-encoding":
			encodings = append(encodings, headerValue(h))
		}
	}
	r.body = payload.NewBody(contentTypes, encodings)
}

func (r *request) recordChunk(data []byte) {
	r.body.Data = data
	r.chunkCount++
}

func (r *request) fieldValues() map[string]string {
	fields := make([]payload.Field, len(r.fieldNames))
	for i, name := range r.fieldNames {
		fields[i] = descriptors.KeyType{Kind: descriptors.Email}.Field(name)
	}
	values := map[string]string{}
	for i, value := range r.body.Read(fields) {
		// With several chunks, Envoy is streaming the body instead of buffering it, so none is the whole body.
		if value.Unreadable || r.chunkCount > 1 {
			values[fields[i].Name] = descriptors.UnreadableValue
		} else if value.Text != "" {
			values[fields[i].Name] = descriptors.HashEmail(value.Text)
		}
	}
	return values
}

// dynamicMetadata holds each value under its field's name, and "true" under has_ followed by that
// name. It is nil if there are no values.
func dynamicMetadata(values map[string]string) *structpb.Struct {
	if len(values) == 0 {
		return nil
	}
	fields := make(map[string]*structpb.Value, 2*len(values))
	for name, value := range values {
		fields["has_"+name] = structpb.NewStringValue("true")
		fields[name] = structpb.NewStringValue(value)
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{Namespace: structpb.NewStructValue(&structpb.Struct{Fields: fields})}}
}
