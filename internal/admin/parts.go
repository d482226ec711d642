package admin

import (
	"fmt"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"rls/internal/clients"
	"rls/internal/suggest"
)

// maxParts bounds the parts in one change or one imported record, so that Redis writes a change whole or not at all.
const maxParts = 100

// PartName names one part of a record.
type PartName struct {
	Kind clients.Kind `json:"kind"`
	Name string       `json:"name,omitempty"`
}

func nameOf(part clients.Part) PartName { return PartName{Kind: part.Kind, Name: part.Name} }

func (n PartName) String() string {
	if n.Name == "" {
		return string(n.Kind)
	}
	return string(n.Kind) + " " + n.Name
}

// NewPart is a part as a request sets it.
type NewPart struct {
	PartName
	Value string `json:"value,omitempty"`
	// Expires is a time in RFC 3339. For is a duration from now, on the service's clock. At most one is set.
	// They are pointers, so that an empty one is refused, and does not make the part last for ever.
	Expires *string `json:"expires,omitempty"`
	For     *string `json:"for,omitempty"`
	Note    string  `json:"note,omitempty"`
}

// ParseLifetime parses how long a part lasts.
func ParseLifetime(text string) (time.Duration, error) {
	lifetime, err := str2duration.ParseDuration(text)
	if err != nil || lifetime < time.Second {
		return 0, fmt.Errorf("%s is not a duration of a second or more, such as 30s, 1h or 7d", suggest.Quote(text))
	}
	return lifetime, nil
}

// parse returns the part as it would be stored. field is its place in the request.
func (p NewPart) parse(field string, now time.Time) (clients.Part, error) {
	var expires time.Time
	switch {
	case p.For != nil && p.Expires != nil:
		return clients.Part{}, badField(field+".for", "give for or expires, not both")
	case p.For != nil:
		lifetime, err := ParseLifetime(*p.For)
		if err != nil {
			return clients.Part{}, badField(field+".for", "%v", err)
		}
		expires = now.Add(lifetime)
	case p.Expires != nil:
		expires = parseExpiry(*p.Expires)
		if expires.IsZero() {
			return clients.Part{}, badField(field+".expires", "an expiry is a time with its offset, as in 2027-01-17T00:00:00Z, and not %s", suggest.Quote(*p.Expires))
		}
	}
	return clients.Part{Kind: p.Kind, Name: p.Name, Value: p.Value, Expires: expires.UTC().Truncate(time.Millisecond), Note: p.Note}, nil
}

// parseExpiry takes RFC 3339, and its spellings by databases and strftime. It returns the zero time for anything else,
// such as a time with no offset, which would be ambiguous.
func parseExpiry(text string) time.Time {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if expires, err := time.Parse(layout, text); err == nil {
			return expires
		}
	}
	return time.Time{}
}

func hasExpired(part clients.Part, now time.Time) bool {
	return !part.Expires.IsZero() && !part.Expires.After(now)
}
