package descriptors

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"

	"rls/internal/suggest"
)

// The values that stand in for one that a request does not clearly have.
const (
	// NoneValue stands for a value that is absent.
	NoneValue = "none"
	// UnreadableValue stands for a value that an application might read otherwise than rls does.
	UnreadableValue = "unreadable"
)

// Key holds what a domain declares about one descriptor key.
type Key struct {
	Name string
	Type KeyType
	// From is the zero Source if the key takes no value from requests.
	From Source
	// Default, if not empty, replaces a value that is absent or matches none of the key's nodes.
	Default string
	// Optional skips the rules that need the key when a request has no value for it.
	Optional bool
	// Uncounted lets the key's value choose a rule without being part of the counter.
	Uncounted bool
}

// HasSource reports whether the key takes its value from requests.
func (k *Key) HasSource() bool { return k.From.Kind != "" }

// IsAttribute reports whether the key takes its value from a client's record.
func (k *Key) IsAttribute() bool { return k.From.Kind == FromRecord }

// IsSupplied reports whether a request has a value for the key whichever rules it reaches.
func (k *Key) IsSupplied() bool { return k.HasSource() && k.From.Kind != FromParam && !k.IsAttribute() }

// undeclaredKey stands in for a key that no file declares.
var undeclaredKey Key

// SourceKind names a part of a request.
type SourceKind string

// The kinds of source.
const (
	FromAddress SourceKind = "address"
	FromMethod  SourceKind = "method"
	FromHost    SourceKind = "host"
	FromPath    SourceKind = "path"
	FromParam   SourceKind = "param"
	FromQuery   SourceKind = "query"
	FromHeader  SourceKind = "header"
	FromCookie  SourceKind = "cookie"
	FromClaim   SourceKind = "claim"
	FromBody    SourceKind = "body"
	// FromRecord is the attribute with the key's name, in the record of an entry above it.
	FromRecord SourceKind = "record"
)

// sourceForms lists the ways to write a source.
var sourceForms = []string{
	"address", "method", "host", "path", "param.NAME", "query.NAME", "header.NAME", "cookie.NAME", "claim.NAME", "body.FIELD", "record",
}

// Source is the place in a request from which a key takes its value.
type Source struct {
	Kind SourceKind
	// Name is that of the parameter, header, cookie, claim or field. A header's name is in lower case.
	Name string
}

// ParseSource parses text such as "address" or "header.x-api-key".
func ParseSource(text string) (Source, error) {
	kind, name, _ := strings.Cut(strings.TrimSpace(text), ".")
	source := Source{Kind: SourceKind(strings.ToLower(kind)), Name: name}
	switch source.Kind {
	case FromAddress, FromMethod, FromHost, FromPath, FromRecord:
		if name != "" {
			return Source{}, fmt.Errorf("%s takes no name after it", source.Kind)
		}
		return source, nil
	case FromHeader:
		source.Name = strings.ToLower(name)
	case FromParam, FromQuery, FromCookie, FromClaim, FromBody:
	default:
		return Source{}, fmt.Errorf("there is no source %s%s", suggest.Quote(kind), sourceHint(kind))
	}
	if err := source.checkName(); err != nil {
		return Source{}, err
	}
	return source, nil
}

func sourceHint(kind string) string {
	for _, form := range sourceForms {
		formKind, _, _ := strings.Cut(form, ".")
		if _, isClose := suggest.Closest(kind, []string{formKind}); isClose {
			return "; did you mean " + form + "?"
		}
	}
	return "; write one of " + strings.Join(sourceForms, ", ")
}

func (s Source) checkName() error {
	isSpecial := func(c rune) bool { return c <= ' ' || strings.ContainsRune("\"'\\,[]\x7f", c) }
	switch {
	case s.Name == "":
		return fmt.Errorf("%s needs a name after a dot, as in %[1]s.id", s.Kind)
	case s.Kind == FromHeader && s.Name == "host":
		return errors.New("the Host header is the source host")
	case s.Kind == FromHeader || s.Kind == FromCookie:
		if !httpguts.ValidHeaderFieldName(s.Name) || strings.ContainsFunc(s.Name, isSpecial) {
			return fmt.Errorf("%s cannot be the name of a %s; use letters, digits, hyphens and underscores", suggest.Quote(s.Name), s.Kind)
		}
	case strings.ContainsFunc(s.Name, isSpecial):
		return fmt.Errorf("the name %s cannot have spaces, quotes, commas, brackets or backslashes; write a nested name with dots", suggest.Quote(s.Name))
	case strings.Contains("."+s.Name+".", ".."):
		return fmt.Errorf("the name %s has a dot with nothing beside it", suggest.Quote(s.Name))
	}
	return nil
}

func (s Source) String() string {
	if s.Name == "" {
		return string(s.Kind)
	}
	return string(s.Kind) + "." + s.Name
}

// MarshalText writes the source as a limit file does.
func (s Source) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// ClaimPath returns the names that lead to a claim. Dots separate them, except in a name that is a URL, as
// some identity providers require of custom claims.
func (s Source) ClaimPath() []string {
	if strings.Contains(s.Name, "://") {
		return []string{s.Name}
	}
	return strings.Split(s.Name, ".")
}

// Input returns what a proxy has to be set up to send, for the source to have a value: a header, a claim, or the
// body as a whole. needed is false for the sources that come with every request.
func (s Source) Input() (input Source, needed bool) {
	switch s.Kind {
	case FromHeader, FromClaim:
		return s, true
	case FromCookie:
		return Source{Kind: FromHeader, Name: "cookie"}, true
	case FromBody:
		return Source{Kind: FromBody}, true
	default:
		return Source{}, false
	}
}

// IsAuthorization reports whether the source is the Authorization header.
func (s Source) IsAuthorization() bool { return s.Kind == FromHeader && s.Name == "authorization" }

// isCredential reports whether the source is one that a CORS preflight never has.
func (s Source) isCredential() bool {
	return s.Kind == FromHeader || s.Kind == FromCookie || s.Kind == FromClaim
}
