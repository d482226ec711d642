// Package bodyreader is an Envoy external processor that reads fields of a request's body into
// dynamic metadata, where rate limit actions can find them. It changes nothing in the request, and
// where decoders might disagree it does not guess.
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
)

const (
	// FieldsMetadata is the gRPC metadata in which a route lists the fields that it wants.
	FieldsMetadata = "rls-fields"
	// Namespace is where the fields go in Envoy's dynamic metadata.
	Namespace = "rls"
)

// Server serves ext_proc.
type Server struct {
	extproc.UnimplementedExternalProcessorServer
}

// Process follows one HTTP request.
func (Server) Process(stream extproc.ExternalProcessor_ProcessServer) error {
	var r request
	for _, list := range metadata.ValueFromIncomingContext(stream.Context(), FieldsMetadata) {
		r.fields = append(r.fields, strings.FieldsFunc(list, func(c rune) bool { return c == ',' || c == ' ' })...)
	}
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		response := r.answer(message)
		if response.GetResponse() == nil {
			return status.Error(codes.InvalidArgument, "unknown kind of ext_proc message")
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

type request struct {
	fields []string
	body   body
	pieces int
}

func (r *request) answer(message *extproc.ProcessingRequest) *extproc.ProcessingResponse {
	response := new(extproc.ProcessingResponse)
	switch m := message.GetRequest().(type) {
	case *extproc.ProcessingRequest_RequestHeaders:
		r.readHeaders(m.RequestHeaders)
		response.Response = &extproc.ProcessingResponse_RequestHeaders{RequestHeaders: new(extproc.HeadersResponse)}
	case *extproc.ProcessingRequest_RequestBody:
		response.DynamicMetadata = r.readBody(m.RequestBody.GetBody())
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

func (r *request) readHeaders(headers *extproc.HttpHeaders) {
	var contentTypes []string
	for _, h := range headers.GetHeaders().GetHeaders() {
		switch strings.ToLower(h.GetKey()) {
		case "content-type":
			contentTypes = append(contentTypes, h.GetValue()+string(h.GetRawValue()))
		case "content-encoding":
			encoding := strings.TrimSpace(h.GetValue() + string(h.GetRawValue()))
			r.body.compressed = r.body.compressed || encoding != "" && !strings.EqualFold(encoding, "identity")
		}
	}
	r.body.contentType = strings.Join(contentTypes, ",")
}

func (r *request) readBody(data []byte) *structpb.Struct {
	r.body.data = data
	values := r.body.read(r.fields)
	if r.pieces++; r.pieces > 1 { // Envoy is not buffering, so no piece is the body
		for _, name := range r.fields {
			values[name] = Unreadable
		}
	}
	if len(values) == 0 {
		return nil
	}
	fields := make(map[string]*structpb.Value, 2*len(values))
	for name, value := range values {
		fields["has_"+name], fields[name] = structpb.NewStringValue("true"), structpb.NewStringValue(value)
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{Namespace: structpb.NewStructValue(&structpb.Struct{Fields: fields})}}
}
