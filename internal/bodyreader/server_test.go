package bodyreader

import (
	"errors"
	"io"
	"maps"
	"net"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/descriptors"
	"rls/internal/testenv"
)

// headersMessage takes pairs of names and values.
func headersMessage(pairs ...string) *extproc.ProcessingRequest {
	headers := new(corev3.HeaderMap)
	for i := 0; i < len(pairs); i += 2 {
		headers.Headers = append(headers.Headers, &corev3.HeaderValue{Key: pairs[i], RawValue: []byte(pairs[i+1])})
	}
	return &extproc.ProcessingRequest{Request: &extproc.ProcessingRequest_RequestHeaders{RequestHeaders: &extproc.HttpHeaders{Headers: headers}}}
}

func bodyMessage(body string, endOfStream bool) *extproc.ProcessingRequest {
	return &extproc.ProcessingRequest{Request: &extproc.ProcessingRequest_RequestBody{RequestBody: &extproc.HttpBody{Body: []byte(body), EndOfStream: endOfStream}}}
}

// converse sends messages to a reader, checks that it then ends the stream, and returns the metadata that it wrote.
func converse(t *testing.T, fields string, messages ...*extproc.ProcessingRequest) map[string]any {
	t.Helper()
	path := testenv.SocketPath(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	testenv.Must(t, err)
	server := grpc.NewServer()
	extproc.RegisterExternalProcessorServer(server, New(Options{}))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient("unix:"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	defer conn.Close()

	stream, err := extproc.NewExternalProcessorClient(conn).Process(metadata.AppendToOutgoingContext(t.Context(), FieldsMetadata, fields))
	testenv.Must(t, err)
	var response *extproc.ProcessingResponse
	for _, message := range messages {
		testenv.Must(t, stream.Send(message))
		response, err = stream.Recv()
		testenv.Must(t, err)
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("after the last answer: got %v, want the end of the stream", err)
	}
	return response.GetDynamicMetadata().GetFields()[Namespace].GetStructValue().AsMap()
}

func TestListedFields(t *testing.T) {
	hashed := func(kind descriptors.KeyKind, text string) string {
		return descriptors.KeyType{Kind: kind}.Normalize(text)
	}
	for _, c := range []struct{ list, body, want string }{
		{"v", `{"v":" A@b.c"}`, descriptors.HashEmail("a@b.c")},
		{"other, v:email", `{"v":"a@b.c"}`, descriptors.HashEmail("a@b.c")},
		{"v", `{"v":1}`, "unreadable"},
		{"v", `{"v":""}`, ""},
		{"v:text", `{"v":"eth_getLogs"}`, "eth_getLogs"},
		{"v:text", `{"v":12}`, "12"},
		{"v:text", `{"v":"` + strings.Repeat("x", maxValueLength+1) + `"}`, "unreadable"},
		{"v:text", "v=%ff", "unreadable"},
		{"v:text", "v=a&x=" + strings.Repeat("x", 100_000), "a"},
		{"v:text", "v=a&x=" + strings.Repeat("x", 5_000_000), "unreadable"},
		{"v:phone", `{"v":"+1 (555) 0100"}`, hashed(descriptors.Phone, "15550100")},
		{"v:secret", `{"v":"Key"}`, hashed(descriptors.Secret, "Key")},
		{"v:wallet", "v=0x" + strings.Repeat("AB", 20), "0x" + strings.Repeat("ab", 20)},
		{"v:ip", `{"v":"::ffff:192.0.2.1"}`, "192.0.2.1"},
		{"v:path", `{"v":"/A//b"}`, "/a/b"},
		{"v:path", `{"v":"/%ff"}`, "unreadable"},
	} {
		want := map[string]any{}
		if c.want != "" {
			want = map[string]any{"v": c.want, "has_v": "true"}
		}
		got := converse(t, c.list, headersMessage("content-type", "application/x-www-form-urlencoded"), bodyMessage(c.body, true))
		if !maps.Equal(got, want) {
			t.Errorf("%s in %.50s: got %v, want %v", c.list, c.body, got, want)
		}
	}
}

func TestBodyThatDoesNotEndTheStreamIsWholeOnlyIfBuffered(t *testing.T) {
	for mode, want := range map[filterv3.ProcessingMode_BodySendMode]string{
		filterv3.ProcessingMode_BUFFERED: "a", filterv3.ProcessingMode_BUFFERED_PARTIAL: "unreadable", filterv3.ProcessingMode_STREAMED: "unreadable",
	} {
		headers := headersMessage()
		headers.ProtocolConfig = &extproc.ProtocolConfiguration{RequestBodyMode: mode}
		if got := converse(t, "v:text", headers, bodyMessage(`{"v":"a"}`, false))["v"]; got != want {
			t.Errorf("%v: got %v, want %s", mode, got, want)
		}
	}
}

func TestStreamEndsAtTheHeadersIfNoBodyWillBeRead(t *testing.T) {
	noBody := headersMessage()
	noBody.GetRequestHeaders().EndOfStream = true
	converse(t, "email", noBody)

	notSent := headersMessage()
	notSent.ProtocolConfig = &extproc.ProtocolConfiguration{RequestBodyMode: filterv3.ProcessingMode_NONE}
	converse(t, "email", notSent)

	converse(t, "", headersMessage())
}

func TestParseFieldsRefusesMistakes(t *testing.T) {
	for list, want := range map[string]string{"a:txt": "unknown type", "a: text": "unknown type", ":text": "no name", "a,a:text": "two types"} {
		if _, err := ParseFields(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", list, err, want)
		}
	}
}

func TestClientIsAnIPv4AddressOrAnIPv6Network(t *testing.T) {
	attributes, err := structpb.NewStruct(map[string]any{"source.address": "[2001:db8:0:1::7]:443"})
	testenv.Must(t, err)
	withAttribute := headersMessage("x-envoy-external-address", "192.0.2.9")
	withAttribute.Attributes = map[string]*structpb.Struct{"envoy.filters.http.ext_proc": attributes}
	for want, message := range map[string]*extproc.ProcessingRequest{
		"2001:db8:0:1::/64": withAttribute,
		"192.0.2.1/32":      headersMessage("x-forwarded-for", "192.0.2.1, 10.0.0.1", "x-envoy-external-address", "192.0.2.1"),
		"192.0.2.2/32":      headersMessage("x-forwarded-for", "192.0.2.9, ::ffff:192.0.2.2"),
		"invalid Prefix":    headersMessage("x-forwarded-for", "unknown"),
	} {
		if got := newRequest(message).client.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
