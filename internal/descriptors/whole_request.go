package descriptors

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"rls/internal/payload"
	"rls/internal/suggest"
)

// WholeRequest is a request of which every part is known, as one that a person describes to a tool.
type WholeRequest struct {
	Method, Host, Target string
	Address              string
	Header               http.Header
	// Claims are those of a verified token, by their names in the limit file.
	Claims map[string]string
	Body   string
}

// defaultAddress is the client's address in a described request that names none.
const defaultAddress = "192.0.2.1"

// ParseRequestLine parses text such as "POST /login?next=1" or "https://example.com/login". The default method is GET.
func ParseRequestLine(text string) (WholeRequest, error) {
	r := WholeRequest{Method: http.MethodGet, Address: defaultAddress, Header: http.Header{}, Claims: map[string]string{}}
	words := strings.Fields(text)
	if len(words) == 2 && !strings.Contains(words[0], "/") {
		r.Method = strings.ToUpper(words[0])
		words = words[1:]
	}
	if len(words) != 1 || !strings.Contains(words[0], "/") {
		return WholeRequest{}, errors.New("write a request as a method and a path or URL, as in POST /api/login")
	}
	location := strings.TrimPrefix(strings.TrimPrefix(words[0], "http://"), "https://")
	host, target, _ := strings.Cut(location, "/")
	if err := checkPatternHost(host, target); err != nil {
		return WholeRequest{}, err
	}
	r.Host = host
	r.Target = "/" + target
	return r, nil
}

// SetAddress sets the client's address, unless the text is empty.
func (r *WholeRequest) SetAddress(text string) error {
	if text != "" && !parseAddress(text).IsValid() {
		return fmt.Errorf("%s is not an IP address", suggest.Quote(text))
	}
	r.Address = cmp.Or(text, r.Address)
	return nil
}

// In returns the request's facts, with the body read as the domain's keys need it.
func (r *WholeRequest) In(domain *Domain) *Request {
	host := cmp.Or(r.Host, r.Header.Get("Host"))
	return &Request{Method: r.Method, Host: host, Target: r.Target, Address: r.Address, Details: wholeDetails{r, domain}}
}

type wholeDetails struct {
	*WholeRequest
	domain *Domain
}

func (d wholeDetails) Lookup(source Source) Value {
	switch source.Kind {
	case FromCookie:
		return CookieValue(strings.Join(d.Header.Values("Cookie"), ";"), source.Name)
	case FromClaim:
		if len(d.Header.Values("Authorization")) > 1 {
			return Value{State: Unreadable}
		}
		return TextValue(d.Claims[source.Name])
	case FromBody:
		body := payload.NewBody(d.Header.Values("Content-Type"), d.Header.Values("Content-Encoding"))
		body.Data = []byte(d.Body)
		field := d.domain.bodyFields[d.domain.bodyFieldIndex(source.Name)].Field
		return PayloadValue(body.Read([]payload.Field{field})[0])
	default:
		if len(slices.Compact(slices.Clone(d.Header.Values(source.Name)))) > 1 {
			return Value{State: Unreadable}
		}
		return TextValue(d.Header.Get(source.Name))
	}
}
