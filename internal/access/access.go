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

// Policy guards one port.
type Policy struct {
	// Token, if not empty, is required.
	Token string
	// Loopback says that only this machine can reach the port.
	Loopback bool
}

// Trusted reports whether those whom Guard lets in may be taken for the operator.
func (p Policy) Trusted() bool { return p.Token != "" || p.Loopback }

// Guard requires the token, as a bearer token or as the password that a browser asks for. It
// also keeps out other sites' pages.
func (p Policy) Guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	if p.Token == "" {
		return p.OwnHost(next)
	}
	want := sha256.Sum256([]byte(p.Token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, isBasic := r.BasicAuth()
		if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); !isBasic && strings.EqualFold(scheme, "Bearer") {
			token = rest
		}
		if got := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header().Set("WWW-Authenticate", `Basic realm="rls: any user name, and the token as password"`)
			http.Error(w, "this needs the service's token, as in Authorization: Bearer TOKEN", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// OwnHost refuses, on a loopback port with no token, a request made to another name: a site can
// point its own name at 127.0.0.1, and its page could then read the answers.
func (p Policy) OwnHost(next http.Handler) http.Handler {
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
