package descriptors

import (
	"net/http"
	"strings"

	"rls/internal/payload"
)

// Request holds the facts of an HTTP request, as the client sent them. Its texts may hold any bytes.
type Request struct {
	Method, Host string
	// Target is the path with its query.
	Target string
	// Address is the client's address, as the proxy determined it.
	Address string
	// Details has the headers, cookies, claims and body fields.
	Details Details
}

// Details supplies the parts of a request that a caller may or may not have.
type Details interface {
	// Lookup returns the value of a header, cookie, claim or body field.
	Lookup(Source) Value
}

// Value is what a request has in one source.
type Value struct {
	State State
	// Text is set if State is Present.
	Text string
}

// State says whether a source has a value.
type State uint8

const (
	// Absent means that the request has no value, or an empty one.
	Absent State = iota
	// Present means that the request has one clear value.
	Present
	// Unreadable means that an application might read the value otherwise than rls does.
	Unreadable
	// Unavailable means that the caller is not set up to supply the source.
	Unavailable
	// NotRead means that the caller supplies body fields, but nothing looked for this one.
	NotRead
)

// TextValue returns the Value of a source that has this text. An empty text is absent.
func TextValue(text string) Value {
	if text == "" {
		return Value{}
	}
	return Value{State: Present, Text: text}
}

// PayloadValue returns the Value of a field of a body or a query.
func PayloadValue(field payload.Value) Value {
	if field.Unreadable {
		return Value{State: Unreadable}
	}
	return TextValue(field.Text)
}

// CookieValue returns a cookie from the text of the Cookie headers. Frameworks remove the quotes around a value
// and decode its escapes, so those must not give a client a new counter.
func CookieValue(cookies, name string) Value {
	var value string
	seen := false
	for pair := range strings.SplitSeq(cookies, ";") {
		pairName, text, _ := strings.Cut(pair, "=")
		if strings.TrimSpace(pairName) != name {
			continue
		}
		text = decodeEscapes(strings.Trim(text, " \t\""))
		if seen && text != value {
			return Value{State: Unreadable}
		}
		value = text
		seen = true
	}
	return TextValue(value)
}

// NormalizeAuthorization writes "bearer  abc" as "Bearer abc". Servers take both for the same credential.
func NormalizeAuthorization(text string) string {
	end := strings.IndexAny(text, " \t")
	if end <= 0 {
		return text
	}
	return strings.ToUpper(text[:1]) + lowerCase(text[1:end]) + " " + strings.TrimSpace(text[end:])
}

// HasReadableBody reports whether the body of a request with this method is read. Envoy cannot tell from the
// headers that a GET has no body, and showing each one to the body reader would slow them all.
func HasReadableBody(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}
