// Package app is a stand-in for the services that deploy/envoy.yaml protects: an application that signs its users'
// tokens, and Supabase Auth, which sends all its mail from one bucket.
package app

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// App answers every request with 200. Each App has its own signing key.
type App struct {
	public  ed25519.PublicKey
	private ed25519.PrivateKey
}

// New returns an App with a new key.
func New() *App {
	public, private, _ := ed25519.GenerateKey(nil) // crypto/rand never fails.
	return &App{public: public, private: private}
}

// JWKSPath is where Envoy fetches the public key.
const JWKSPath = "/.well-known/jwks.json"

// Token returns a signed JWT for a user. It has a wallet claim unless wallet is empty.
func (a *App) Token(user, wallet string) string {
	claims := jwt.MapClaims{"iss": "rls-demo", "sub": user, "exp": time.Now().Add(24 * time.Hour).Unix()}
	if wallet != "" {
		claims["wallet"] = wallet
	}
	// Signing fails only if the key is of the wrong type.
	token, _ := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(a.private)
	return token
}

func (a *App) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case JWKSPath:
		fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","x":%q}]}`, base64.RawURLEncoding.EncodeToString(a.public))
	case "/demo/token":
		// A real application would first check a signature that proves ownership of the wallet.
		fmt.Fprint(w, a.Token(r.FormValue("wallet"), r.FormValue("wallet")))
	default:
		fmt.Fprintln(w, "the application was called")
	}
}
