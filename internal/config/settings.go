package config

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

var (
	algorithms = []descriptors.Algorithm{descriptors.Sliding, descriptors.Fixed, descriptors.TokenBucket}
	policies   = []descriptors.Policy{descriptors.PolicyError, descriptors.PolicyAllow, descriptors.PolicyDeny}
	costs      = []descriptors.Cost{descriptors.Postpaid, descriptors.Prepaid}
)

// settings reads the inherited fields. A node that sets none shares those from above.
func (l *loader) settings(fs fields, above *descriptors.Settings) *descriptors.Settings {
	if !slices.ContainsFunc(fs, func(f field) bool { return slices.Contains(inherited, f.name) }) {
		return above
	}
	s := *above
	s.Algorithm = choose(&l.reader, fs.get("algorithm"), s.Algorithm, algorithms...)
	s.OnStoreError = choose(&l.reader, fs.get("on_store_error"), s.OnStoreError, policies...)
	s.Cost = choose(&l.reader, fs.get("cost"), s.Cost, costs...)
	if f := fs.get("response_headers"); f.present() {
		s.ResponseHeaders = l.flag(f)
	}
	if f := fs.get("deny_response"); f.present() {
		s.DenyResponse = l.denyResponse(f)
	}
	if f := fs.get("release_on"); f.present() {
		s.ReleaseOn = l.releaseOn(f)
	}
	return &s
}

var releaseStatus = regexp.MustCompile(`^[1-5](xx|\d\d)$`)

func (l *loader) releaseOn(f field) descriptors.ReleaseOn {
	var statuses []string
	for _, item := range l.items(f) {
		status := strings.ToLower(item.value.Value)
		if !releaseStatus.MatchString(status) && status != string(descriptors.ReleaseAlways) {
			l.errorf(item.value, "release_on lists statuses and classes, as in [404, 5xx], or any; %s is neither", describe(item.value))
		}
		statuses = append(statuses, status)
	}
	if slices.Contains(statuses, string(descriptors.ReleaseAlways)) {
		return descriptors.ReleaseAlways
	}
	slices.Sort(statuses)
	return descriptors.ReleaseOn(strings.Join(slices.Compact(statuses), ","))
}

// Envoy appends our headers, so a second copy of one of these would break the response.
var reservedHeaders = []string{"retry-after", "content-length", "transfer-encoding", "connection", "host"}

func (l *loader) denyResponse(f field) *descriptors.DenyResponse {
	fs, _ := l.object(f.value, &denyShape)
	response := &descriptors.DenyResponse{Body: l.template(fs.get("body"))}
	var headers fields
	if f := fs.get("headers"); f.present() {
		headers, _ = l.mapping(f.value, "headers")
	}
	for _, f := range headers {
		header := descriptors.Header{Name: strings.ToLower(f.name), Value: l.template(f)}
		switch {
		case !httpguts.ValidHeaderFieldName(header.Name):
			l.errorf(f.key, "%s cannot be a header's name; use letters, digits and hyphens", suggest.Quote(f.name))
		case slices.Contains(reservedHeaders, header.Name):
			l.errorf(f.key, "rls or Envoy sets %s itself; remove it", header.Name)
		case !httpguts.ValidHeaderFieldValue(header.Value):
			l.errorf(f.value, "a header's value cannot hold line breaks or control characters")
		}
		response.Headers = append(response.Headers, header)
	}
	if response.Body == "" && len(response.Headers) == 0 {
		return nil
	}
	return response
}

var variable = regexp.MustCompile(`\$\{[^}]*\}?`)

func (l *loader) template(f field) string {
	text := l.text(f)
	known := []string{descriptors.RetryAfterVariable, descriptors.LimitVariable}
	for _, used := range variable.FindAllString(text, -1) {
		if !slices.Contains(known, used) {
			l.errorf(f.value, "unknown variable %s%s", suggest.Quote(used), suggest.Hint(used, known))
		}
	}
	return text
}
