//go:build supabase

package supabase

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"rls/internal/testenv"
)

const (
	memberPassword = "the member's password"
	testSecret     = "a secret that only these tests use"
	// defaultBucket is the size of each of Auth's buckets unless it is configured.
	defaultBucket = 30
)

// apiKey returns the key of a role, such as anon or service_role.
func apiKey(t *testing.T, role string) string {
	key, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"role": role}).SignedString([]byte(testSecret))
	testenv.Must(t, err)
	return key
}

// authCommand runs in an empty directory, because Auth would read a .env file.
func authCommand(o testenv.Owner, subcommand, databaseURL string, env ...string) testenv.Command {
	required := []string{
		"GOTRUE_DB_DRIVER=postgres",
		"DATABASE_URL=" + databaseURL,
		"GOTRUE_JWT_SECRET=" + testSecret,
		"GOTRUE_SITE_URL=http://127.0.0.1",
		"API_EXTERNAL_URL=http://127.0.0.1",
	}
	return testenv.Command{Path: *authBinary, Args: []string{subcommand}, Env: slices.Concat(required, env), Dir: o.TempDir()}
}

func migrate(o testenv.Owner) {
	run(o, authCommand(o, "migrate", database.url(templateDatabase)))
}

// startAuth runs the real Auth on a database that holds only the member. env is added to its variables.
func startAuth(t *testing.T, settings authSettings, env ...string) authServer {
	t.Helper()
	addr := testenv.FreeAddr(t)
	server := authServer{url: "http://" + addr, outbox: new(outbox)}
	variables := []string{
		"GOTRUE_API_HOST=127.0.0.1",
		"PORT=" + testenv.Port(addr),
		"GOTRUE_JWT_AUD=authenticated",
		"GOTRUE_MAILER_AUTOCONFIRM=false",
		"GOTRUE_SMTP_HOST=127.0.0.1",
		"GOTRUE_SMTP_PORT=" + testenv.Port(startMailServer(t, server.outbox)),
		"GOTRUE_SMTP_ADMIN_EMAIL=auth@example.test",
		"GOTRUE_EXTERNAL_ANONYMOUS_USERS_ENABLED=true",
		"GOTRUE_EXTERNAL_PHONE_ENABLED=true",
		"GOTRUE_HOOK_SEND_SMS_ENABLED=true",
		"GOTRUE_HOOK_SEND_SMS_URI=" + startSMSHook(t, server.outbox),
		"GOTRUE_HOOK_SEND_SMS_SECRETS=v1,whsec_" + base64.StdEncoding.EncodeToString([]byte(testSecret)),
	}
	if settings.bucket != 0 {
		variables = append(variables, fmt.Sprint("GOTRUE_RATE_LIMIT_EMAIL_SENT=", settings.bucket), fmt.Sprint("GOTRUE_RATE_LIMIT_SMS_SENT=", settings.bucket))
	}
	if settings.interval != 0 {
		variables = append(variables, fmt.Sprint("GOTRUE_SMTP_MAX_FREQUENCY=", settings.interval), fmt.Sprint("GOTRUE_SMS_MAX_FREQUENCY=", settings.interval))
	}
	process := testenv.Start(t, authCommand(t, "serve", database.copyTemplate(t), slices.Concat(variables, env)...))
	process.AwaitPort(addr)
	server.memberToken = addMember(t, server)
	return server
}

// addMember creates the member, which sends no mail, and returns an access token.
func addMember(t *testing.T, server authServer) string {
	t.Helper()
	credentials := fmt.Sprintf(`"email":%q,"password":%q`, memberEmail, memberPassword)
	account := fmt.Sprintf(`{%s,"phone":%q,"email_confirm":true,"phone_confirm":true}`, credentials, memberPhone)
	server.check(t, call{line: "POST /admin/users", token: apiKey(t, "service_role"), body: account, status: http.StatusOK})

	body := server.check(t, call{line: "POST /token?grant_type=password", body: "{" + credentials + "}", status: http.StatusOK})
	var session struct {
		AccessToken string `json:"access_token"`
	}
	testenv.Must(t, json.Unmarshal(body, &session))
	return session.AccessToken
}

func TestContractOfAuth(t *testing.T) {
	checkContract(t, func(t *testing.T, settings authSettings) authServer { return startAuth(t, settings) })
}
