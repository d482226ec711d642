// Package app is a stand-in for what deploy/envoy.yaml protects: an application that signs its
// members' tokens, and an auth server that sends all mail from one bucket.
package app

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// App answers every request with 200. Its signing key is made when it is.
type App struct {
	public  ed25519.PublicKey
	private ed25519.PrivateKey
}

// New returns an App with a new key.
func New() *App {
	public, private, _ := ed25519.GenerateKey(nil) // crypto/rand does not fail
	return &App{public, private}
}

// JWKSPath is where Envoy finds the key.
const JWKSPath = "/.well-known/jwks.json"

// Token signs in a user who has a wallet, unless that is empty.
func (a *App) Token(user, wallet string) string {
	claims := jwt.MapClaims{"iss": "rls-demo", "sub": user, "exp": time.Now().Add(24 * time.Hour).Unix()}
	if wallet != "" {
		claims["wallet"] = wallet
	}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(a.private) // fails only on a key of another kind
	return token
}

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case JWKSPath:
		fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","x":%q}]}`, base64.RawURLEncoding.EncodeToString(a.public))
	case "/demo/token": // a real application checks a signature first
		fmt.Fprint(w, a.Token(r.FormValue("wallet"), r.FormValue("wallet")))
	default:
		fmt.Fprintln(w, "the application was called")
	}
}

// Auth sends mail, as Supabase Auth does, until its one bucket is empty. Then it refuses everybody.
type Auth struct {
	Bucket int64
	sent   atomic.Int64
}

func (a *Auth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body struct{ Email string }
	switch err := json.NewDecoder(r.Body).Decode(&body); {
	case r.Method != http.MethodGet && (err != nil || body.Email != "" && !strings.Contains(body.Email, "@")):
		http.Error(w, "that is no e-mail address", http.StatusUnprocessableEntity)
	case body.Email == "" && !strings.HasSuffix(r.URL.Path, "/reauthenticate"):
		fmt.Fprintln(w, "no mail was needed")
	case a.sent.Add(1) > a.Bucket:
		http.Error(w, "the mail bucket is empty", http.StatusTooManyRequests)
	default:
		fmt.Fprintln(w, "mail was sent")
	}
}
