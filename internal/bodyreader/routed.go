package bodyreader

import (
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/payload"
)

// processRouted handles a stream whose fields follow from the routes of a domain.
func (s Server) processRouted(stream extproc.ExternalProcessor_ProcessServer, domainName string) error {
	message, err := stream.Recv()
	if err != nil {
		return err
	}
	var r request
	headers := message.GetRequestHeaders()
	response := r.handle(message)
	var domain *descriptors.Domain
	if tree := s.Tree(); tree != nil {
		domain = tree.Domain(domainName)
	}
	if domain == nil {
		return stream.Send(response)
	}
	pseudo := map[string]string{}
	for _, h := range headers.GetHeaders().GetHeaders() {
		pseudo[h.GetKey()] = headerValue(h)
	}
	fields := domain.BodyFieldsFor(pseudo[":method"], pseudo[":authority"], pseudo[":path"])
	if len(fields) > 0 && !headers.GetEndOfStream() {
		response.ModeOverride = &filterv3.ProcessingMode{RequestBodyMode: filterv3.ProcessingMode_BUFFERED, ResponseHeaderMode: filterv3.ProcessingMode_SKIP}
		if err := stream.Send(response); err != nil {
			return err
		}
		if message, err = stream.Recv(); err != nil {
			return err
		}
		response = r.handle(message)
	}
	response.DynamicMetadata = report(domain, fields, r.body)
	return stream.Send(response)
}

func report(domain *descriptors.Domain, fields []payload.Field, body payload.Body) *structpb.Struct {
	text := structpb.NewStringValue(facts.FormatReport(domain, fields, body.Read(fields)))
	inNamespace := &structpb.Struct{Fields: map[string]*structpb.Value{facts.ReportKey: text}}
	return &structpb.Struct{Fields: map[string]*structpb.Value{Namespace: structpb.NewStructValue(inNamespace)}}
}
