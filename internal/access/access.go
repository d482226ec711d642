// Package access decides who may use the HTTP ports.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// Policy is the access control for one port.
type Policy struct {
	// Token, if not empty, must be presented with every request.
	Token string
	// AdminToken, if not empty, is accepted in place of Token, and is then the only proof of being the operator.
	AdminToken string
	// Loopback is set if only this machine can reach the port.
	Loopback bool
}

// Trusted reports whether every request that passes Guard can be assumed to come from the operator.
func (p Policy) Trusted() bool { return p.AdminToken == "" && (p.Token != "" || p.Loopback) }

// IsOperator reports whether a request that has passed Guard comes from the operator.
func (p Policy) IsOperator(r *http.Request) bool { return p.Trusted() || presents(r, p.AdminToken) }

// Guard requires the token, either as a bearer token or as the Basic password that a browser prompts for. It also
// rejects cross-origin requests from other sites' pages.
func (p Policy) Guard(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Refuse(w, r, http.StatusForbidden, "a page of another site may not call this service")
	}))
	next = protection.Handler(next)
	if p.Token == "" {
		return p.RequireLocalHost(next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !presents(r, p.Token) && !presents(r, p.AdminToken) {
			w.Header().Set("WWW-Authenticate", `Basic realm="rls: any user name, and the token as password"`)
			Refuse(w, r, http.StatusUnauthorized, "this needs the service's token for this port, as in Authorization: Bearer TOKEN")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Refuse answers with an error, which is JSON under /v1 and plain text elsewhere.
func Refuse(w http.ResponseWriter, r *http.Request, status int, message string) {
	if !strings.HasPrefix(r.URL.Path, "/v1/") {
		http.Error(w, message, status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": message}) // Encode fails only if the client has disconnected.
}

// presents reports whether a request has a token. No request has the empty one.
func presents(r *http.Request, token string) bool {
	if token == "" {
		return false
	}
	// Comparing hashes keeps the time independent of the token's length.
	want := sha256.Sum256([]byte(token))
	got := sha256.Sum256([]byte(presentedToken(r)))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// presentedToken returns a request's Basic password or bearer token, or "" if it has neither.
func presentedToken(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// RequireLocalHost protects a loopback port that has no token against DNS rebinding, by rejecting any Host other than
// localhost or an IP address. Otherwise a web site could point its own name at 127.0.0.1, and its pages could then
// read the responses.
func (p Policy) RequireLocalHost(next http.Handler) http.Handler {
	if !p.Loopback || p.Token != "" {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		if _, err := netip.ParseAddr(host); err != nil && !strings.EqualFold(host, "localhost") {
			Refuse(w, r, http.StatusForbidden, "with no --token, this port answers only as localhost or by its address")
			return
		}
		next.ServeHTTP(w, r)
	})
}
