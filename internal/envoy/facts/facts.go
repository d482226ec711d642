// Package facts defines the one descriptor in which Envoy tells rls about a request. `rls envoy` writes the actions
// that make it, `rls check` recognizes them, the body reader fills in its body entry, and the service reads it.
//
//	rls_request       The inputs that this Envoy sends, with spaces between: "address body claim.sub header.x-api-key"
//	method, host      As the client sent them
//	path              With its query
//	remote_address    The client's address
//	header.NAME       The first value of a header
//	headers.NAME      All its values, with commas between
//	claim.NAME        A claim of a verified token. If the entry comes twice, the first counts
//	several_tokens    "true" if the Authorization header may hold more than one token
//	body              The body reader's report
//
// Envoy leaves out an entry that has no value. Configurations outlive releases, so these names must not change.
package facts

import (
	"strings"

	"rls/internal/descriptors"
)

// The keys of the descriptor's entries.
const (
	InputsKey        = descriptors.RequestKey
	MethodKey        = "method"
	HostKey          = "host"
	PathKey          = "path"
	AddressKey       = descriptors.AddressKey
	HeaderPrefix     = "header."
	AllHeadersPrefix = "headers."
	ClaimPrefix      = "claim."
	SeveralTokensKey = "several_tokens"
	BodyKey          = "body"
)

// TokenKey is the name of the release token in the dynamic metadata of an answer to the descriptor. It differs from
// that of other answers, because before Envoy 1.39 all rate limit filters write to one namespace.
const TokenKey = "rls_release_token"

// FormatInputs returns the value of the first entry. It starts with the address, because Envoy refuses an empty value.
func FormatInputs(inputs []descriptors.Source) string {
	words := []string{string(descriptors.FromAddress)}
	for _, input := range inputs {
		words = append(words, input.String())
	}
	return strings.Join(words, " ")
}

// ListsInput reports whether the value of the first entry names an input.
func ListsInput(list string, input descriptors.Source) bool {
	for word := range strings.SplitSeq(list, " ") {
		kind, name, _ := strings.Cut(word, ".")
		if kind == string(input.Kind) && name == input.Name {
			return true
		}
	}
	return false
}

// IsDescriptor reports whether the entries are those of a request's facts.
func IsDescriptor(entries []descriptors.Entry) bool {
	return len(entries) > 0 && entries[0].Key == InputsKey
}

// Reader reads the descriptor. Its zero value is ready to use, and it can be used again.
type Reader struct {
	entries []descriptors.Entry
	version string
	request descriptors.Request
}

// Read returns the request that the entries describe. It is valid until the next call.
func (r *Reader) Read(domain *descriptors.Domain, entries []descriptors.Entry) *descriptors.Request {
	r.entries = entries
	r.version = domain.Version
	r.request = descriptors.Request{
		Method:  r.value("", MethodKey),
		Host:    r.value("", HostKey),
		Target:  r.value("", PathKey),
		Address: r.value("", AddressKey),
		Details: r,
	}
	return &r.request
}

// value returns the value of the first entry whose key is prefix followed by name, or "".
func (r *Reader) value(prefix, name string) string {
	for _, e := range r.entries {
		if rest, found := strings.CutPrefix(e.Key, prefix); found && rest == name {
			return e.Value
		}
	}
	return ""
}

// Lookup returns the value of a header, cookie, claim or body field.
func (r *Reader) Lookup(source descriptors.Source) descriptors.Value {
	input, _ := source.Input()
	if !ListsInput(r.entries[0].Value, input) {
		return descriptors.Value{State: descriptors.Unavailable}
	}
	switch source.Kind {
	case descriptors.FromBody:
		return lookUpField(r.value("", BodyKey), r.version, source.Name)
	case descriptors.FromClaim:
		if r.value("", SeveralTokensKey) == "true" {
			return descriptors.Value{State: descriptors.Unreadable}
		}
		return descriptors.TextValue(r.value(ClaimPrefix, source.Name))
	case descriptors.FromCookie:
		first, others := r.header(input.Name)
		if others != "" {
			first += ";" + strings.ReplaceAll(others, ",", ";")
		}
		return descriptors.CookieValue(first, source.Name)
	default:
		first, others := r.header(source.Name)
		if others != "" && others != strings.Repeat(","+first, len(others)/(len(first)+1)) {
			return descriptors.Value{State: descriptors.Unreadable}
		}
		return descriptors.TextValue(first)
	}
}

// header returns the first value of a header, and its other values, each after a comma.
func (r *Reader) header(name string) (first, others string) {
	first = r.value(HeaderPrefix, name)
	return first, strings.TrimPrefix(r.value(AllHeadersPrefix, name), first)
}
