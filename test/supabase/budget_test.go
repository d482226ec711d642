//go:build supabase

package supabase

import (
	"testing"
	"time"
)

// result is what comes of a scenario in which one client does all it can.
type result struct {
	calls     outcomes
	delivered messages
	// left is what remains in Auth's buckets for everybody else.
	left messages
}

type budgetCase struct {
	scenario string
	settings authSettings
	authEnv  []string
	// limits are changes to config/limits.yaml.
	limits              []string
	withoutRLS, withRLS result
}

// noInterval stands for a client that waits out Auth's minute between two messages to one user. An hour has room
// for 60 of those.
var noInterval = authSettings{interval: time.Nanosecond}

// enableOptionalLines makes the edits that limits.yaml suggests for notification mails and for phones as a second factor.
var enableOptionalLines = []string{
	"# - {match:", "- {match:",
	"# new_password:", "new_password:",
	"PUT /auth/v1/user, if: recipient_hash", "PUT /auth/v1/user, if: [recipient_hash, new_password]",
}

var notificationsOn = []string{
	"GOTRUE_MAILER_NOTIFICATIONS_PASSWORD_CHANGED_ENABLED=true",
	"GOTRUE_MAILER_NOTIFICATIONS_MFA_FACTOR_UNENROLLED_ENABLED=true",
}

// supabase-js gives no code for these.
const (
	serverFailed   = "500 AuthRetryableFetchError"
	serverTimedOut = "504 AuthRetryableFetchError"
)

var budgetCases = []budgetCase{
	{
		scenario:   "slowMails",
		withoutRLS: result{outcomes{serverTimedOut: 30, mailRefused: 6}, messages{mails: 30}, messages{0, 30}},
		withRLS:    result{outcomes{serverTimedOut: 5, mailRefused: 31}, messages{mails: 5}, messages{25, 30}},
	},
	{
		scenario:   "signUps",
		withoutRLS: result{outcomes{succeeded: 30, mailRefused: 6}, messages{mails: 30}, messages{0, 30}},
		withRLS:    result{outcomes{succeeded: 5, mailRefused: 31}, messages{mails: 5}, messages{25, 30}},
	},
	{
		scenario:   "everyKindOfMail",
		withoutRLS: result{outcomes{succeeded: 6}, messages{mails: 7}, messages{24, 30}},
		withRLS:    result{outcomes{succeeded: 5, mailRefused: 1}, messages{mails: 6}, messages{25, 30}},
	},
	{
		scenario: "oneRecipient", settings: noInterval,
		withoutRLS: result{outcomes{succeeded: 30, mailRefused: 6}, messages{mails: 30}, messages{0, 30}},
		withRLS:    result{outcomes{succeeded: 1, mailRefused: 35}, messages{mails: 1}, messages{29, 30}},
	},
	{
		scenario:   "changesOfEmailAndPhone",
		withoutRLS: result{outcomes{smsRefused: 30, mailRefused: 6}, messages{mails: 60, sms: 1}, messages{0, 29}},
		withRLS:    result{outcomes{smsRefused: 36}, messages{mails: 8, sms: 1}, messages{26, 29}},
	},
	{
		scenario:   "rejectedMails",
		withoutRLS: result{outcomes{serverFailed: 30, mailRefused: 6}, messages{}, messages{0, 30}},
		withRLS:    result{outcomes{serverFailed: 5, mailRefused: 31}, messages{}, messages{25, 30}},
	},
	{
		scenario: "resendsByPhone", settings: noInterval,
		withoutRLS: result{outcomes{succeeded: 29, mailRefused: 7}, messages{mails: 60}, messages{0, 30}},
		// Here too the minute for a recipient is left out, so that the limit for the client is what counts.
		limits:  []string{"{key: phone, rate_limit: 1/60s}", "{key: phone, rate_limit: 60/hour}"},
		withRLS: result{outcomes{succeeded: 4, mailRefused: 32}, messages{mails: 10}, messages{25, 30}},
	},
	{
		scenario:   "smsCodes",
		withoutRLS: result{outcomes{succeeded: 30, smsRefused: 6}, messages{sms: 30}, messages{30, 0}},
		withRLS:    result{outcomes{succeeded: 5, smsRefused: 31}, messages{sms: 5}, messages{30, 25}},
	},
	{
		scenario:   "rejectedSMS",
		withoutRLS: result{outcomes{"422 unknown": 30, smsRefused: 6}, messages{}, messages{30, 0}},
		withRLS:    result{outcomes{"422 unknown": 5, smsRefused: 31}, messages{}, messages{30, 25}},
	},
	{
		scenario: "passwordChanges", authEnv: notificationsOn, limits: enableOptionalLines,
		withoutRLS: result{outcomes{succeeded: 36}, messages{mails: 30}, messages{0, 30}},
		withRLS:    result{outcomes{succeeded: 5, mailRefused: 31}, messages{mails: 5}, messages{25, 30}},
	},
	{
		scenario: "factorRemovals", authEnv: notificationsOn, limits: enableOptionalLines,
		withoutRLS: result{outcomes{succeeded: 36}, messages{mails: 30}, messages{0, 30}},
		withRLS:    result{outcomes{succeeded: 2, mailRefused: 34}, messages{mails: 2}, messages{28, 30}},
	},
	{
		scenario: "phoneChallenges", limits: enableOptionalLines,
		authEnv:    []string{"GOTRUE_MFA_PHONE_ENROLL_ENABLED=true", "GOTRUE_MFA_PHONE_VERIFY_ENABLED=true", "GOTRUE_MFA_PHONE_MAX_FREQUENCY=1ns"},
		withoutRLS: result{outcomes{succeeded: 36}, messages{sms: 36}, messages{30, 30}},
		withRLS:    result{outcomes{succeeded: 5, smsRefused: 31}, messages{sms: 5}, messages{30, 30}},
	},
}

func TestOneClientCannotEmptyABucket(t *testing.T) {
	for _, c := range budgetCases {
		t.Run(c.scenario+" without rls", func(t *testing.T) {
			t.Parallel()
			auth := startAuth(t, c.settings, c.authEnv...)
			checkResult(t, auth, visitor(t, startUnlimitedEdge(t, auth), 1).run(t, c.scenario), c.withoutRLS)
		})
		t.Run(c.scenario+" with rls", func(t *testing.T) {
			t.Parallel()
			auth := startAuth(t, c.settings, c.authEnv...)
			checkResult(t, auth, visitor(t, startEdge(t, auth, c.limits...).url, 1).run(t, c.scenario), c.withRLS)
		})
	}
}

func checkResult(t *testing.T, auth authServer, calls outcomes, want result) {
	t.Helper()
	delivered := auth.outbox.delivered()
	left := auth.drain(t)
	t.Logf("calls %v, delivered %+v, left in the buckets %+v", calls, delivered, left)
	calls.want(t, want.calls)
	if delivered != want.delivered {
		t.Errorf("delivered %+v, want %+v", delivered, want.delivered)
	}
	if left != want.left {
		t.Errorf("the buckets have %+v left, want %+v", left, want.left)
	}
}

// checkOthersStillGetMail checks a gateway with rls, for clients that call it from addresses of their own.
func checkOthersStillGetMail(t *testing.T, auth authServer, gatewayURL string) {
	t.Helper()
	flooder := visitor(t, gatewayURL, 1)
	flooder.run(t, "signUps").want(t, outcomes{succeeded: 5, mailRefused: 31})
	flooder.Headers = map[string]string{"X-Forwarded-For": "192.0.2.7"}
	flooder.run(t, "oneSignUp").want(t, outcomes{mailRefused: 1})
	visitor(t, gatewayURL, 2).run(t, "oneSignUp").want(t, outcomes{succeeded: 1})
	wantMails(t, auth, 6)
}

func wantMails(t *testing.T, auth authServer, want int64) {
	t.Helper()
	if got := auth.outbox.delivered().mails; got != want {
		t.Errorf("%d mails arrived, want %d", got, want)
	}
}

func TestOthersStillGetMail(t *testing.T) {
	auth := startAuth(t, authSettings{})
	checkOthersStillGetMail(t, auth, startEdge(t, auth).url)
}

func TestWeakPasswordCostsNothing(t *testing.T) {
	auth := startAuth(t, authSettings{})
	e := startEdge(t, auth)
	user := visitor(t, e.url, 1)
	user.run(t, "weakPassword").want(t, outcomes{"422 weak_password": 1})
	e.awaitReleases(t, 2)
	user.run(t, "signUps").want(t, outcomes{succeeded: 5, mailRefused: 31})
	wantMails(t, auth, 5)
}

// The changes are those of "Calls from a server" in docs/email.md.
func TestServerCanNameItsVisitors(t *testing.T) {
	auth := startAuth(t, authSettings{})
	const perRecipient = "      - {key: recipient_hash, rate_limit: 1/60s}\n"
	e := startEdge(t, auth,
		"  phone: {", "  visitor: {type: ip, from: header.x-visitor-address}\n  phone: {",
		perRecipient, "      - {key: remote_address, value: 127.0.1.9, rate_limit: unlimited, descriptors: [{key: visitor, rate_limit: 5/hour}]}\n"+perRecipient)
	forVisitor := func(c client, address string) client {
		c.Headers = map[string]string{"X-Visitor-Address": address}
		return c
	}

	server := visitor(t, e.url, 9)
	forVisitor(server, "192.0.2.1").run(t, "signUps").want(t, outcomes{succeeded: 5, mailRefused: 31})
	forVisitor(server, "192.0.2.2").run(t, "oneSignUp").want(t, outcomes{succeeded: 1})

	// From any other address the header means nothing, and all who call through that address are one client.
	stranger := visitor(t, e.url, 1)
	forVisitor(stranger, "192.0.2.3").run(t, "signUps").want(t, outcomes{succeeded: 5, mailRefused: 31})
	forVisitor(stranger, "192.0.2.4").run(t, "signUps").want(t, outcomes{mailRefused: 36})
	wantMails(t, auth, 11)
}

// Auth spends from the bucket before it checks an address, and answers 400 if the check fails.
func TestAddressesThatAuthFindsInvalidCount(t *testing.T) {
	// The check refuses the domains of the scenario by their ending, with no DNS query.
	auth := startAuth(t, authSettings{}, "GOTRUE_MAILER_EMAIL_VALIDATION_EXTENDED=true")
	const invalid = "400 email_address_invalid"
	visitor(t, startEdge(t, auth).url, 1).run(t, "signUps").want(t, outcomes{invalid: 5, mailRefused: 31})
	visitor(t, startUnlimitedEdge(t, auth), 2).run(t, "signUps").want(t, outcomes{invalid: defaultBucket - 5, mailRefused: 11})
}

// Only the holder of the service key can invite, so invitations are left unlimited. They do use the same bucket.
func TestInvitationsAreNotCounted(t *testing.T) {
	auth := startAuth(t, authSettings{})
	admin := visitor(t, startEdge(t, auth).url, 1)
	admin.Key = apiKey(t, "service_role")
	admin.run(t, "invitations").want(t, outcomes{succeeded: defaultBucket, mailRefused: 6})
	wantMails(t, auth, defaultBucket)
}
