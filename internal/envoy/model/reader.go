package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"rls/internal/bodyreader"
	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
)

// Reader is an ext_proc filter that calls the body reader of rls, with the settings that it has on one route.
type Reader struct {
	Service Service
	// FailsOpenAt is the position of failure_mode_allow, if that is set.
	FailsOpenAt *descriptors.Position
	// PartialBodyAt is the position of the body mode, if that shows the reader only the start of a large body.
	PartialBodyAt *descriptors.Position
	// NoAddressAt is the position of a reader that follows a domain's routes, if it is not told the client's address.
	NoAddressAt *descriptors.Position
}

// processor is an ext_proc filter with a route's overrides applied.
type processor struct {
	name       string
	own        *extprocv3.ExternalProcessor
	off        bool
	observes   bool
	mode       *extprocv3.ProcessingMode
	grpc       *corev3.GrpcService
	namespaces []string
	// fieldList and domain are the values of the gRPC metadata rls-fields and rls-domain.
	fieldList string
	domain    string
	failsOpen bool
	// failsOpenIn is the message that failsOpen comes from.
	failsOpenIn proto.Message
}

// processorOf applies a route's overrides to an ext_proc filter. Unlike the rate limit filter, ext_proc merges all
// levels, from the least specific to the most. A level that disables it discards the mode of those before.
func (r *Route) processorOf(f *httpFilter, own *extprocv3.ExternalProcessor) processor {
	base := processor{
		name:        f.name,
		own:         own,
		observes:    own.GetObservabilityMode(),
		mode:        own.GetProcessingMode(),
		grpc:        own.GetGrpcService(),
		namespaces:  own.GetMetadataOptions().GetReceivingNamespaces().GetUntyped(),
		failsOpen:   own.GetFailureModeAllow(),
		failsOpenIn: own,
	}
	p := base
	for _, perRoute := range slices.Backward(overridesOf[*extprocv3.ExtProcPerRoute](r.levels, f)) {
		p.off = perRoute.GetDisabled()
		if p.off {
			p.mode = base.mode
		}
		overrides := perRoute.GetOverrides()
		p.mode = cmp.Or(overrides.GetProcessingMode(), p.mode)
		p.grpc = cmp.Or(overrides.GetGrpcService(), p.grpc)
		p.fieldList = cmp.Or(metadataValue(overrides.GetGrpcInitialMetadata(), bodyreader.FieldsMetadata), p.fieldList)
		p.domain = cmp.Or(metadataValue(overrides.GetGrpcInitialMetadata(), facts.DomainMetadata), p.domain)
		if receiving := overrides.GetMetadataOptions().GetReceivingNamespaces(); receiving != nil {
			p.namespaces = receiving.GetUntyped()
		}
		if allow := overrides.GetFailureModeAllow(); allow != nil {
			p.failsOpen = allow.GetValue()
			p.failsOpenIn = overrides
		}
	}
	p.fieldList = cmp.Or(p.fieldList, metadataValue(p.grpc.GetInitialMetadata(), bodyreader.FieldsMetadata))
	p.domain = cmp.Or(p.domain, metadataValue(p.grpc.GetInitialMetadata(), facts.DomainMetadata))
	return p
}

// metadataValue returns the last value of a key of gRPC metadata. Envoy reads it as a format string.
func metadataValue(metadata []*corev3.HeaderValue, key string) string {
	for _, header := range slices.Backward(metadata) {
		if strings.EqualFold(header.GetKey(), key) {
			return strings.ReplaceAll(header.GetValue(), "%%", "%")
		}
	}
	return ""
}

// isReader reports whether a processor is meant to be the body reader: it has one of the reader's settings, or it calls
// the same cluster as a rate limit filter.
func (r *Route) isReader(p processor) bool {
	cluster := p.grpc.GetEnvoyGrpc().GetClusterName()
	sameCluster := func(f *httpFilter) bool {
		typed, ok := f.config.(*ratelimitv3.RateLimit)
		return ok && typed.GetRateLimitService().GetGrpcService().GetEnvoyGrpc().GetClusterName() == cluster
	}
	return p.fieldList != "" || p.domain != "" || slices.Contains(p.namespaces, bodyreader.Namespace) || cluster != "" && slices.ContainsFunc(r.filters, sameCluster)
}

func (b *builder) addReaders(route *Route) {
	for _, f := range route.filters {
		typed, ok := f.config.(*extprocv3.ExternalProcessor)
		if !ok {
			continue
		}
		p := route.processorOf(f, typed)
		runs, _ := route.levels.runs(f)
		if !runs || p.off || !route.isReader(p) {
			continue
		}
		reader := &Reader{Service: b.service(p.grpc)}
		if _, err := bodyreader.ParseFields(p.fieldList); err != nil && p.fieldList != "" {
			reader.Service = Service{FaultAt: f.at, Fault: fmt.Sprintf("of a mistake in %q: %v", p.fieldList, err)}
		}
		if p.failsOpen {
			reader.FailsOpenAt = new(b.FieldAt(p.failsOpenIn, "failure_mode_allow"))
		}
		if p.mode.GetRequestBodyMode() == extprocv3.ProcessingMode_BUFFERED_PARTIAL {
			reader.PartialBodyAt = new(b.FieldAt(p.mode, "request_body_mode"))
		}
		if p.domain != "" && !slices.Contains(typed.GetRequestAttributes(), "source.address") {
			reader.NoAddressAt = new(b.At(typed))
		}
		route.Readers = append(route.Readers, reader)
	}
}

func (c *Call) processorWrites(f *httpFilter, own *extprocv3.ExternalProcessor, a *Action) writing {
	p := c.route.processorOf(f, own)
	received := slices.Contains(p.namespaces, a.Name)
	switch {
	case c.route.isReader(p):
		return p.readerWrites(a, received, c.Domain)
	case received && !p.off:
		return writing{presence: Unchecked, why: fmt.Sprintf("only %s could write it", f.describe())}
	}
	return unrelated
}

// asksFor reports whether rls-fields lists a field. A list with a mistake has none, and addReaders reports it.
func (p processor) asksFor(name string) bool {
	fields, _ := bodyreader.ParseFields(p.fieldList)
	return slices.ContainsFunc(fields, func(field bodyreader.Field) bool { return field.Name == name })
}

func (p processor) readerWrites(a *Action, received bool, domain string) writing {
	field, isGate := strings.CutPrefix(a.Path[0], bodyreader.GatePrefix)
	bodyMode := p.mode.GetRequestBodyMode()
	switch {
	case a.Name != bodyreader.Namespace && received:
		return neverBecause("the body reader writes only to the namespace %s", bodyreader.Namespace)
	case a.Name != bodyreader.Namespace:
		return unrelated
	case p.off:
		return neverBecause("an ExtProcPerRoute disables the body reader %q", p.name)
	case !received:
		return neverBecause("Envoy discards what the body reader %q writes; add %s to its metadata_options.receiving_namespaces.untyped", p.name, bodyreader.Namespace)
	case p.observes:
		return neverBecause("Envoy ignores the answers of the body reader %q; remove its observability_mode", p.name)
	case p.mode.GetRequestHeaderMode() == extprocv3.ProcessingMode_SKIP:
		return neverBecause("the request does not wait for the body reader %q; set request_header_mode: SEND", p.name)
	case slices.Equal(a.Path, []string{facts.ReportKey}):
		return p.writesReport(domain)
	case p.domain != "" && p.fieldList == "":
		// This reader follows routes, and writes only its report.
		return unrelated
	case bodyMode != extprocv3.ProcessingMode_BUFFERED && bodyMode != extprocv3.ProcessingMode_BUFFERED_PARTIAL:
		return neverBecause("the body reader %q does not get the whole body first; set request_body_mode: BUFFERED", p.name)
	case len(a.Path) > 1:
		return neverBecause("the body reader writes no nested keys; give the path a single key")
	case p.asksFor(a.Path[0]):
		return writing{presence: Sometimes}
	case isGate && p.asksFor(field):
		return writing{presence: Sometimes, constant: "true"}
	}
	return neverBecause("the body reader %q is not asked for that field; list %s in the gRPC metadata %s", p.name, field, bodyreader.FieldsMetadata)
}
