package bodyreader

import (
	"rls/internal/descriptors"
	"rls/internal/envoy/facts"
	"rls/internal/payload"
)

// routedFields is the selection that follows from the routes of a domain.
type routedFields struct {
	// domain is nil if no limit file has the domain.
	domain *descriptors.Domain
	fields []payload.Field
}

func selectRouted(tree *descriptors.Tree, domainName string, r *request) routedFields {
	if tree == nil {
		return routedFields{}
	}
	domain := tree.Domain(domainName)
	if domain == nil {
		return routedFields{}
	}
	return routedFields{domain: domain, fields: domain.BodyFieldsFor(r.method, r.host, r.target)}
}

func (f routedFields) wanted() []payload.Field { return f.fields }

// metadata returns the report. For an unknown domain it is empty, so that any field which a rule needs is unreadable.
func (f routedFields) metadata(values []payload.Value) map[string]string {
	if f.domain == nil {
		return map[string]string{facts.ReportKey: ""}
	}
	return map[string]string{facts.ReportKey: facts.FormatReport(f.domain, f.fields, values)}
}
