package bodyreader

import (
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
)

// headerValue reads both fields, because the one that Envoy fills depends on its version.
func headerValue(h *corev3.HeaderValue) string { return h.GetValue() + string(h.GetRawValue()) }

// hasUntrustedHop reports whether x-forwarded-for starts with another address than the one that Envoy took for
// the client's.
func hasUntrustedHop(headers *extproc.HttpHeaders) bool {
	var forwardedFor, client string
	for _, h := range headers.GetHeaders().GetHeaders() {
		switch h.GetKey() {
		case "x-forwarded-for":
			forwardedFor = headerValue(h)
		case "x-envoy-external-address":
			client = headerValue(h)
		}
	}
	first, _, hasSeveral := strings.Cut(forwardedFor, ",")
	return hasSeveral && client != "" && !strings.EqualFold(strings.TrimSpace(first), client)
}
