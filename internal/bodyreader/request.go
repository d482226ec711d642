package bodyreader

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"rls/internal/descriptors"
	"rls/internal/payload"
)

// request is what Envoy's first message says about an HTTP request.
type request struct {
	method, host, target string
	// client is an IPv4 address or an IPv6 /64. All the requests whose address is unknown share the zero value.
	client netip.Prefix
	// hasUntrustedHop is set if x-forwarded-for starts with another address than the one that Envoy took for the
	// client's.
	hasUntrustedHop bool
	// contentLength is 0 if the headers do not give it.
	contentLength int
	// format is an empty body, with what the headers say about how to parse it.
	format payload.Body
	// bodyMode is how Envoy sends the body. An Envoy that does not say is taken to buffer it.
	bodyMode filterv3.ProcessingMode_BodySendMode
}

func newRequest(first *extproc.ProcessingRequest) *request {
	r := &request{bodyMode: filterv3.ProcessingMode_BUFFERED}
	if config := first.GetProtocolConfig(); config != nil {
		r.bodyMode = config.GetRequestBodyMode()
	}
	var contentTypes, encodings []string
	var forwardedFor, externalAddress string
	for _, header := range first.GetRequestHeaders().GetHeaders().GetHeaders() {
		// The field that Envoy fills depends on its version.
		value := header.GetValue() + string(header.GetRawValue())
		switch strings.ToLower(header.GetKey()) {
		case ":method":
			r.method = value
		case ":authority":
			r.host = value
		case ":path":
			r.target = value
		case "content-length":
			r.contentLength, _ = strconv.Atoi(value) // Envoy has validated it.
		case "content-type":
			contentTypes = append(contentTypes, value)
		case "content-encoding":
			encodings = append(encodings, value)
		case "x-forwarded-for":
			forwardedFor = value
		case "x-envoy-external-address":
			externalAddress = value
		}
	}
	r.format = payload.NewBody(contentTypes, encodings)
	r.client = clientOf(cmp.Or(sourceAddress(first), externalAddress, forwardedFor))

	firstHop, _, hasSeveral := strings.Cut(forwardedFor, ",")
	r.hasUntrustedHop = hasSeveral && externalAddress != "" && !strings.EqualFold(strings.TrimSpace(firstHop), externalAddress)
	return r
}

// sourceAddress returns the request attribute source.address, or "" if Envoy is not set up to send it.
func sourceAddress(first *extproc.ProcessingRequest) string {
	return first.GetAttributes()["envoy.filters.http.ext_proc"].GetFields()["source.address"].GetStringValue()
}

// clientOf returns the client at an address, or at the last of a list of addresses.
func clientOf(addresses string) netip.Prefix {
	addr, err := netip.ParseAddr(descriptors.DefaultIP.Normalize(addresses))
	if err != nil {
		return netip.Prefix{}
	}
	return netip.PrefixFrom(addr, min(addr.BitLen(), descriptors.DefaultIP.IPv6Prefix)).Masked()
}

// read returns the values of fields in a body message. A nil message stands for a body that was too large to receive.
func (r *request) read(message *extproc.HttpBody, fields []payload.Field) []payload.Value {
	// A buffered body is whole even if it does not end the stream, because trailers may follow it.
	isWhole := message != nil && (message.GetEndOfStream() || r.bodyMode == filterv3.ProcessingMode_BUFFERED)
	if !isWhole {
		return slices.Repeat([]payload.Value{{Unreadable: true}}, len(fields))
	}
	body := r.format
	body.Data = message.GetBody()
	return body.Read(fields)
}
