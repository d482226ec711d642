package bodyreader

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// refusal is an error that the reader answers with an HTTP response of its own. A gRPC error would not do, because
// with failure_mode_allow Envoy would pass the request on without its fields.
type refusal struct {
	// reason is the label of the metric, and the end of Envoy's response code details.
	reason string
	status typev3.StatusCode
	text   string
}

func (r *refusal) Error() string { return r.text }

var (
	errClientFull = &refusal{"client_full", typev3.StatusCode_TooManyRequests, "too many unfinished requests from this address"}
	errTimeout    = &refusal{"timeout", typev3.StatusCode_TooManyRequests, "the request's body took too long to arrive"}
	errFull       = &refusal{"full", typev3.StatusCode_ServiceUnavailable, "too many unfinished requests"}
	errBusy       = &refusal{"busy", typev3.StatusCode_ServiceUnavailable, "too many large requests"}
	errTooLarge   = &refusal{"too_large", typev3.StatusCode_PayloadTooLarge, "the request's body is too large"}
	errBadFields  = &refusal{"bad_fields", typev3.StatusCode_ServiceUnavailable, "the rate limits of this route are misconfigured"}
)

func (r *refusal) response() *extproc.ProcessingResponse {
	var headers []*corev3.HeaderValueOption
	if r.status != typev3.StatusCode_PayloadTooLarge {
		headers = append(headers, &corev3.HeaderValueOption{Header: &corev3.HeaderValue{Key: "retry-after", RawValue: []byte("1")}})
	}
	return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_ImmediateResponse{
		ImmediateResponse: &extproc.ImmediateResponse{
			Status:  &typev3.HttpStatus{Code: r.status},
			Headers: &extproc.HeaderMutation{SetHeaders: headers},
			Body:    []byte(r.text + "\n"),
			Details: "rls_body_reader_" + r.reason,
		},
	}}
}

// bufferBody is the mode override that asks Envoy for the whole body in one message.
var bufferBody = &filterv3.ProcessingMode{
	RequestBodyMode:    filterv3.ProcessingMode_BUFFERED,
	ResponseHeaderMode: filterv3.ProcessingMode_SKIP,
}

func headersResponse(metadata map[string]string) *extproc.ProcessingResponse {
	return &extproc.ProcessingResponse{
		Response:        &extproc.ProcessingResponse_RequestHeaders{RequestHeaders: new(extproc.HeadersResponse)},
		DynamicMetadata: inNamespace(metadata),
	}
}

func bodyResponse(metadata map[string]string) *extproc.ProcessingResponse {
	return &extproc.ProcessingResponse{
		Response:        &extproc.ProcessingResponse_RequestBody{RequestBody: new(extproc.BodyResponse)},
		DynamicMetadata: inNamespace(metadata),
	}
}

// inNamespace returns dynamic metadata that has the values in Namespace, or nil if there are none.
func inNamespace(values map[string]string) *structpb.Struct {
	if len(values) == 0 {
		return nil
	}
	namespace := &structpb.Struct{Fields: make(map[string]*structpb.Value, len(values))}
	for key, value := range values {
		namespace.Fields[key] = structpb.NewStringValue(value)
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{Namespace: structpb.NewStructValue(namespace)}}
}
