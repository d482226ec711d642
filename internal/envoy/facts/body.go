package facts

import (
	"net/url"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/payload"
)

const (
	// DomainMetadata is the gRPC metadata key that names the domain whose routes the body reader follows.
	DomainMetadata = "rls-domain"
	// ReportKey is the key of the body reader's report, in its namespace of dynamic metadata.
	ReportKey = "rls_body"

	// maxValueLength bounds a report. A call that is too large fails, and by default Envoy then admits the request.
	maxValueLength = 4096
)

// FormatReport returns the body reader's report: the version of the limits by which it chose the fields, and then
// each field that it looked for, as in "3f9a&email=a%40example.com&phone=&name". A field with an empty value is
// absent, and one with no equals sign is unreadable.
func FormatReport(domain *descriptors.Domain, fields []payload.Field, values []payload.Value) string {
	var report strings.Builder
	report.WriteString(domain.Version)
	for i, value := range values {
		report.WriteString("&" + url.QueryEscape(fields[i].Name))
		if !value.Unreadable && len(value.Text) <= maxValueLength {
			report.WriteString("=" + url.QueryEscape(value.Text))
		}
	}
	return report.String()
}

// lookUpField returns a field from a report. version is that of the limits which need the field.
func lookUpField(report, version, name string) descriptors.Value {
	reportVersion, fields, _ := strings.Cut(report, "&")
	wanted := url.QueryEscape(name)
	for field := range strings.SplitSeq(fields, "&") {
		fieldName, escaped, hasValue := strings.Cut(field, "=")
		if fieldName == wanted {
			text, err := url.QueryUnescape(escaped)
			return descriptors.PayloadValue(payload.Value{Text: text, Unreadable: !hasValue || err != nil})
		}
	}
	if report != "" && reportVersion != version {
		// The limits changed between the two calls, or two replicas have different ones. The client can cause
		// neither, so its request is decided as it would have been before the field was added.
		return descriptors.Value{State: descriptors.Unavailable}
	}
	return descriptors.Value{State: descriptors.NotRead}
}
