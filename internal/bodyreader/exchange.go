package bodyreader

import (
	"strings"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc/metadata"

	"rls/internal/envoy/facts"
	"rls/internal/payload"
)

// maxMessageSize leaves room for what Envoy sends beside the largest body that is read.
const maxMessageSize = payload.MaxBodySize + 256<<10

// selection is the fields to read from one request.
type selection interface {
	wanted() []payload.Field
	// metadata returns what to write to Namespace, given a value for each wanted field.
	metadata(values []payload.Value) map[string]string
}

// exchange is the conversation with Envoy about one request.
type exchange struct {
	Server
	stream  extproc.ExternalProcessor_ProcessServer
	request *request
	// domainName is empty if the stream lists its fields instead.
	domainName string
	listed     listedFields
}

// readSettings takes the domain or the list of fields from the stream's gRPC metadata.
func (x *exchange) readSettings() (err error) {
	ctx := x.stream.Context()
	if names := metadata.ValueFromIncomingContext(ctx, facts.DomainMetadata); len(names) > 0 {
		x.domainName = names[0]
		return nil
	}
	x.listed, err = ParseFields(strings.Join(metadata.ValueFromIncomingContext(ctx, FieldsMetadata), ","))
	return err
}

// selectFields uses the limits now in force. They may change between a request's headers and its body.
func (x *exchange) selectFields() selection {
	if x.domainName == "" {
		return x.listed
	}
	return selectRouted(x.opts.Tree(), x.domainName, x.request)
}

// answerHeaders answers the request's headers, and then its body if that is needed.
func (x *exchange) answerHeaders(endOfStream bool) error {
	response := headersResponse(nil)
	if x.domainName != "" {
		response.ModeOverride = bufferBody
		x.request.bodyMode = bufferBody.GetRequestBodyMode()
	}
	selected := x.selectFields()
	fieldCount := len(selected.wanted())
	if fieldCount == 0 || endOfStream || x.request.bodyMode == filterv3.ProcessingMode_NONE {
		allAbsent := make([]payload.Value, fieldCount)
		return x.stream.Send(headersResponse(selected.metadata(allAbsent)))
	}
	if x.refusesSize(x.request.contentLength) {
		return errTooLarge
	}
	if err := x.stream.Send(response); err != nil {
		return err
	}
	return x.awaitBody()
}

// awaitBody receives the body and answers it, within the reader's bounds.
func (x *exchange) awaitBody() error {
	awaited := x.listedWaits
	if x.domainName != "" {
		awaited = x.routedWaits
	}
	ctx, endWait := awaited.begin(x.stream.Context(), x.request.client)
	defer endWait()
	x.opts.Metrics.Awaited.Add(1)
	defer x.opts.Metrics.Awaited.Add(-1)

	receiver := newReceiver(ctx)
	size, err := receiver.nextSize(ctx)
	if err != nil {
		return err
	}
	if size > maxMessageSize {
		return x.answerBody(nil)
	}
	release, err := x.throttle.admit(ctx, x.request.client, size)
	if err != nil {
		return err
	}
	defer release()
	message, err := receiver.receive(ctx, size)
	if err != nil {
		return err
	}
	if message.GetRequestBody() == nil {
		return nil // The request has gone on without a body.
	}
	return x.answerBody(message.GetRequestBody())
}

// answerBody sends the fields of a body. A nil body stands for one that was too large to receive.
func (x *exchange) answerBody(body *extproc.HttpBody) error {
	size := len(body.GetBody())
	if body == nil {
		size = maxMessageSize
	}
	if x.refusesSize(size) {
		return errTooLarge
	}
	selected := x.selectFields()
	var found map[string]string
	x.throttle.run(len(body.GetBody()), func() {
		found = selected.metadata(x.request.read(body, selected.wanted()))
	})
	return x.stream.Send(bodyResponse(found))
}

// refusesSize reports whether a body of this size gets 413. Envoy gives that answer itself if it buffers from the
// start, as it does for listed fields. After a mode override, it may pass the body on or stall instead.
func (x *exchange) refusesSize(size int) bool {
	return x.domainName != "" && size > payload.MaxBodySize
}
