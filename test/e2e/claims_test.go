package e2e

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"rls/internal/testenv"
)

// claimLimits tell by the RateLimit-Limit header which value rls saw: 1 for none, 2 for any other, and more for
// those that are named.
const claimLimits = `
domain: site
response_headers: true
keys:
  user: {from: claim.sub}
  org: {from: claim.app.org}
  tenant: {from: "claim.https://example.com/tenant.id"}
descriptors:
  - key: route
    value: claims
    requests: [/*]
    descriptors:
      - {key: user, requests: [/user], value: none, rate_limit: 1/hour}
      - {key: user, requests: [/user], rate_limit: 2/hour}
      - {key: user, requests: [/user], value: alice, rate_limit: 30/hour}
      - {key: user, requests: [/user], value: "007", rate_limit: 31/hour}
      - {key: org, requests: [/org], value: none, rate_limit: 1/hour}
      - {key: org, requests: [/org], rate_limit: 2/hour}
      - {key: org, requests: [/org], value: "12345678901", rate_limit: 40/hour}
      - {key: tenant, requests: [/tenant], value: acme, rate_limit: 50/hour}
`

// issuer signs tokens.
type issuer struct {
	t   *testing.T
	key ed25519.PrivateKey
	// jwks holds the public key.
	jwks string
}

func newIssuer(t *testing.T) issuer {
	public, private, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	jwks := fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","x":%q}]}`, base64.RawURLEncoding.EncodeToString(public))
	return issuer{t: t, key: private, jwks: jwks}
}

func (i issuer) token(name string, value any) string {
	claims := jwt.MapClaims{"iss": "https://auth.test", "aud": "web", name: value}
	token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(i.key)
	testenv.Must(i.t, err)
	return token
}

func (i issuer) file() string {
	return testenv.WriteFile(i.t, filepath.Join(i.t.TempDir(), "jwks.json"), i.jwks)
}

func (s *site) bootstrapWithKeys(jwks string, flags ...string) string {
	return s.bootstrap(append([]string{"--jwks", jwks, "--issuer", "https://auth.test", "--audience", "web"}, flags...)...)
}

// limitFor returns the limit of the rule that a request reached.
func (s *site) limitFor(path string, headers ...string) string {
	return s.client(1, headers...).send("GET "+path, "").header.Get("RateLimit-Limit")
}

func TestClaims(t *testing.T) {
	onEachEnvoy(t, func(t *testing.T, program string) {
		auth := newIssuer(t)
		s := newSite(t, claimLimits)
		s.startChecked(program, s.bootstrapWithKeys(auth.file()))
		alice := auth.token("sub", "alice")
		org := func(value any) string { return "Bearer " + auth.token("app", map[string]any{"org": value}) }
		for name, c := range map[string]struct{ path, authorization, want string }{
			"text":               {"/user", "Bearer " + alice, "30"},
			"an odd scheme":      {"/user", "bEARER   " + alice, "30"},
			"digits as text":     {"/user", "Bearer " + auth.token("sub", "007"), "31"},
			"a whole number":     {"/org", org(12345678901), "40"},
			"the next number":    {"/org", org(12345678902), "2"},
			"a fraction":         {"/org", org(12345678901.5), "1"},
			"a boolean":          {"/org", org(true), "1"},
			"a list":             {"/org", org([]string{"a"}), "1"},
			"a URL as the name":  {"/tenant", "Bearer " + auth.token("https://example.com/tenant.id", "acme"), "50"},
			"no such claim":      {"/org", "Bearer " + alice, "1"},
			"another key":        {"/user", "Bearer " + newIssuer(t).token("sub", "alice"), "1"},
			"no token":           {"/user", "", "1"},
			"a token in the URL": {"/user?access_token=" + alice, "Basic YTpi", "1"},
		} {
			if got := s.limitFor(c.path, "Authorization: "+c.authorization); got != c.want {
				t.Errorf("%s: the request reached the limit %q, want %s", name, got, c.want)
			}
		}

		bob := auth.token("sub", "bob")
		for _, second := range []string{"\r\nAuthorization: Bearer ", "\r\nAuthorization: \xff", ",", " ", "\t", " Bearer ", "\xff"} {
			v := s.client(2, "Authorization: Bearer "+alice+second+bob)
			v.send("GET /user", "").want(t, http.StatusTooManyRequests, "claim.sub is given twice")
			v.send("GET /public", "").want(t, http.StatusOK)
		}
	})
}

func TestClaimsOfAnotherJWTFilterAreNotRead(t *testing.T) {
	auth := newIssuer(t)
	partner := newIssuer(t)
	partnerFilter := fmt.Sprintf(`- {name: partner, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication,
              providers: {partner: {local_jwks: {filename: %q}, from_headers: [name: x-partner], payload_in_metadata: claims}},
              rules: [{match: {prefix: /}, requires: {provider_name: partner}}]}}
          `, partner.file())
	onEachEnvoy(t, func(t *testing.T, program string) {
		s := newSite(t, claimLimits)
		s.startChecked(program, testenv.Replace(t, s.bootstrapWithKeys(auth.file()), "- name: rls.limits", partnerFilter+"- name: rls.limits"))
		fromPartner := "X-Partner: " + partner.token("sub", "007")
		if got := s.limitFor("/user", fromPartner); got != "1" {
			t.Errorf("with only the partner's token, the limit is %q", got)
		}
		if got := s.limitFor("/user", fromPartner, "Authorization: Bearer "+auth.token("sub", "alice")); got != "30" {
			t.Errorf("with both tokens, the limit is %q", got)
		}
	})
}

func TestKeysFromAURL(t *testing.T) {
	auth := newIssuer(t)
	keys := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, auth.jwks) })
	plain := httptest.NewServer(keys)
	defer plain.Close()
	certs := testenv.NewCertificates(t)
	secure := httptest.NewUnstartedServer(keys)
	secure.TLS = &tls.Config{Certificates: certs.ClientConfig(t).Certificates}
	secure.StartTLS()
	defer secure.Close()

	onEachEnvoy(t, func(t *testing.T, program string) {
		for name, c := range map[string]struct{ url, ca, want string }{
			"http":         {plain.URL, "", "30"},
			"https":        {secure.URL, certs.CA, "30"},
			"another CA":   {secure.URL, testenv.NewCertificates(t).CA, "1"},
			"another name": {"https://localhost:" + testenv.Port(secure.Listener.Addr().String()), certs.CA, "1"},
		} {
			t.Run(name, func(t *testing.T) {
				s := newSite(t, claimLimits)
				s.startChecked(program, s.bootstrapWithKeys(c.url+"/keys", "--jwks-ca", c.ca))
				if got := s.limitFor("/user", "Authorization: Bearer "+auth.token("sub", "alice")); got != c.want {
					t.Errorf("the request reached the limit %q, want %s", got, c.want)
				}
			})
		}
	})
}
