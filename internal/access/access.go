// Package access decides who may use the HTTP ports.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// Policy is the access control for one port.
type Policy struct {
	// Token, if not empty, must be presented with every request.
	Token string
	// Loopback is set if only this machine can reach the port.
	Loopback bool
}

// Trusted reports whether a request that passes Guard can be assumed to come from the operator.
func (p Policy) Trusted() bool { return p.Token != "" || p.Loopback }

// Guard requires the token, either as a bearer token or as the Basic password that a browser prompts for. It also
// rejects cross-origin requests from other sites' pages.
func (p Policy) Guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	if p.Token == "" {
		return p.RequireLocalHost(next)
	}
	want := sha256.Sum256([]byte(p.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Comparing hashes keeps the time independent of the token's length.
		got := sha256.Sum256([]byte(presentedToken(r)))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="rls: any user name, and the token as password"`)
			http.Error(w, "this needs the service's token, as in Authorization: Bearer TOKEN", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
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
			http.Error(w, "with no --token, this port answers only as localhost or by its address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
