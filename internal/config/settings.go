package config

import (
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no database of time zones.

	"golang.org/x/net/http/httpguts"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

var (
	algorithms = []descriptors.Algorithm{descriptors.Sliding, descriptors.Fixed, descriptors.TokenBucket}
	policies   = []descriptors.Policy{descriptors.PolicyError, descriptors.PolicyAllow, descriptors.PolicyDeny, descriptors.PolicyLocal}
	costs      = []descriptors.Cost{descriptors.Postpaid, descriptors.Prepaid, descriptors.Calendar}
)

// settings applies the inheritable fields in fs on top of the inherited settings. If fs sets none, it returns the
// same pointer, so most nodes share one Settings.
func (l *loader) settings(fs fields, inherited *descriptors.Settings) *descriptors.Settings {
	if !slices.ContainsFunc(fs, func(f field) bool { return slices.Contains(inheritedNames, f.name) }) {
		return inherited
	}
	s := *inherited
	s.Algorithm = choose(&l.decoder, fs.get("algorithm"), s.Algorithm, algorithms...)
	s.OnStoreError = choose(&l.decoder, fs.get("on_store_error"), s.OnStoreError, policies...)
	s.Cost = choose(&l.decoder, fs.get("cost"), s.Cost, costs...)
	if f := fs.get("timezone"); f.present() {
		s.Timezone = l.timezone(f)
	}
	if f := fs.get("response_headers"); f.present() {
		s.ResponseHeaders = l.boolean(f)
	}
	if f := fs.get("retry_after"); f.present() {
		s.RetryAfter = l.boolean(f)
	}
	if f := fs.get("deny_response"); f.present() {
		s.DenyResponse = l.denyResponse(f)
	}
	if f := fs.get("release_on"); f.present() {
		s.ReleaseOn = l.releaseOn(f)
	}
	return &s
}

// timezone returns the same Zone for the same name, so that equal limits compare as equal.
func (l *loader) timezone(f field) descriptors.Zone {
	name := strings.TrimSpace(l.text(f))
	if zone, cached := l.zoneCache[name]; cached || strings.EqualFold(name, "UTC") {
		return zone
	}
	location, err := time.LoadLocation(name)
	// The local zone is refused, because replicas and the machine that checks the file may have different ones.
	if err != nil || name == "" || name == "Local" {
		l.errorf(f.value, "timezone must be a name from the IANA database, as in Europe/Berlin or UTC, not %s", describeYAML(f.value))
		return descriptors.Zone{}
	}
	zone := descriptors.Zone{Location: location}
	l.zoneCache[name] = zone
	l.zonePositions[zone] = l.position(f.key)
	return zone
}

// warnOfUnusedZones reports a time zone that no limit follows, since its author expects a reset at midnight.
func (l *loader) warnOfUnusedZones(tree *descriptors.Tree) {
	if len(l.zonePositions) == 0 {
		return
	}
	for _, rule := range tree.Rules {
		for i := range rule.Limits {
			if rule.Settings.ZoneOf(&rule.Limits[i]) != nil {
				delete(l.zonePositions, rule.Settings.Timezone)
			}
		}
	}
	for _, at := range l.zonePositions {
		l.warnAt(at, CodeIgnoredField, "timezone applies only to days, weeks, months and years under algorithm: fixed, and no such limit is here")
	}
}

var releaseStatus = regexp.MustCompile(`^[1-5](xx|\d\d)$`)

// releaseOn returns the statuses sorted and without duplicates, so that equal lists have equal text.
func (l *loader) releaseOn(f field) descriptors.ReleaseOn {
	var statuses []string
	for _, item := range l.items(f) {
		status := strings.ToLower(item.value.Value)
		if !releaseStatus.MatchString(status) && status != string(descriptors.ReleaseAlways) {
			l.errorf(item.value, "release_on lists statuses and classes, as in [404, 5xx], or any; %s is neither", describeYAML(item.value))
		}
		statuses = append(statuses, status)
	}
	if slices.Contains(statuses, string(descriptors.ReleaseAlways)) {
		return descriptors.ReleaseAlways
	}
	slices.Sort(statuses)
	return descriptors.ReleaseOn(strings.Join(slices.Compact(statuses), ","))
}

// reservedHeaders may not appear in deny_response. Envoy appends our headers instead of replacing its own, and a
// second copy of one of these would break the response.
var reservedHeaders = []string{"retry-after", "content-length", "transfer-encoding", "connection", "host"}

// denyResponse returns nil if the field sets neither a body nor headers, which cancels an inherited response.
func (l *loader) denyResponse(f field) *descriptors.DenyResponse {
	fs, _ := l.strictMapping(f.value, denyResponseFields)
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

// template decodes text that may contain variables such as ${limit}, and reports unknown ones.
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
