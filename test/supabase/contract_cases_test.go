package supabase

// contractCase is a series of calls to a new auth server, and their outcome.
type contractCase struct {
	name string
	// noInterval switches off Auth's minute between two messages to one user.
	noInterval bool
	calls      []call
	// delivered is what arrives, and spent is what the calls take from the buckets.
	delivered, spent messages
}

// contract is what the limits in config/limits.yaml rely on. The server has one confirmed user, the member, and
// buckets of contractBucket.
var contract = []contractCase{
	{
		name: "paths have no prefix and are case-sensitive",
		calls: []call{
			{line: "POST /auth/v1/signup", body: newSignUp, status: 404},
			{line: "POST /SIGNUP", body: newSignUp, status: 404},
			{line: "POST //signup", body: newSignUp, status: 404},
			{line: "POST /signup/x", body: newSignUp, status: 404},
			{line: "POST /otp/", body: newSignUp, status: 404},
			{line: "GET /signup", status: 405},
			{line: "HEAD /reauthenticate", token: memberToken, status: 405},
		},
	},
	{
		name: "parameters come only from a JSON body",
		calls: []call{
			{line: "POST /otp", body: "email=a@example.test", contentType: formType, status: 400, code: "bad_json"},
			{line: "POST /otp", body: `{"email":"a@example.test"}`, contentType: formType, status: 400, code: "bad_json"},
			{line: "POST /otp?email=a@example.test", body: "{}", status: 400, code: "validation_failed"},
		},
	},
	{
		name: "JSON needs no Content-Type of its own, and names ignore case",
		calls: []call{
			{line: "POST /otp", body: `{"email":"a@example.test"}`, contentType: "text/plain", status: 200},
			{line: "POST /otp", body: `{"EMAIL":"b@example.test"}`, status: 200},
			{line: "POST /otp", body: `{"email":"c@example.test","email":null}`, status: 200},
		},
		delivered: messages{mails: 3}, spent: messages{mails: 3},
	},
	{
		name: "refusals that come before the bucket",
		calls: []call{
			{line: "POST /signup", body: `{"email":"a@example.test","password":"x"}`, status: 422, code: "weak_password"},
			{line: "POST /signup", body: `{"email":"nobody","password":"long enough"}`, status: 400, code: "validation_failed"},
			{line: "POST /otp", body: `{"email":"a@example.test","phone":"15550101"}`, status: 400, code: "validation_failed"},
			{line: "POST /magiclink", body: "{}", status: 422, code: "validation_failed"},
			{line: "POST /resend", body: `{"email":"a@example.test"}`, status: 400, code: "validation_failed"},
			{line: "PUT /user", body: `{"email":"a@example.test"}`, status: 401, code: "no_authorization"},
			{line: "GET /reauthenticate", token: "forged", status: 403, code: "bad_jwt"},
		},
	},
	{
		name: "successes that send nothing",
		calls: []call{
			{line: "POST /signup", body: "{}", status: 200},
			{line: "POST /signup", body: `{"email":"member@example.test","password":"long enough"}`, status: 200},
			{line: "POST /recover", body: `{"email":"stranger@example.test"}`, status: 200},
			{line: "POST /resend", body: `{"type":"email_change","email":"member@example.test"}`, status: 200},
			{line: "PUT /user", token: memberToken, body: `{"password":"another one"}`, status: 200},
			{line: "GET /user", token: memberToken, status: 200},
		},
	},
	{
		name: "a user gets one confirmation a minute",
		calls: []call{
			{line: "POST /signup/", body: newSignUp, status: 200},
			{line: "POST /signup", body: newSignUp, status: 429, code: "over_email_send_rate_limit"},
			{line: "POST /resend", body: `{"type":"signup","email":"new@example.test"}`, status: 429, code: "over_email_send_rate_limit"},
		},
		delivered: messages{mails: 1}, spent: messages{mails: 1},
	},
	{
		name: "all mail comes from one bucket",
		calls: []call{
			{line: "POST /recover", body: `{"email":"Member@example.test"}`, status: 200},
			{line: "POST /magiclink", body: `{"email":"a@example.test"}`, status: 200},
			{line: "GET /reauthenticate", token: memberToken, status: 200},
			{line: "POST /signup", body: newSignUp, status: 429, code: "over_email_send_rate_limit"},
		},
		delivered: messages{mails: 3}, spent: messages{mails: 3},
	},
	{
		name: "a mail that the mail server rejects is spent",
		calls: []call{
			{line: "POST /otp", body: `{"email":"a@rejected.test"}`, status: 500, code: "unexpected_failure"},
			{line: "POST /otp", body: `{"email":"a@rejected.test"}`, status: 500, code: "unexpected_failure"},
		},
		spent: messages{mails: 2},
	},
	{
		name: "an SMS that the provider rejects is spent",
		calls: []call{
			{line: "POST /otp", body: `{"phone":"+1 555 0101"}`, status: 200},
			{line: "POST /otp", body: `{"phone":"15550101"}`, status: 429, code: "over_sms_send_rate_limit"},
			{line: "POST /otp", body: `{"phone":"19990101"}`, status: 422},
		},
		delivered: messages{sms: 1}, spent: messages{sms: 2},
	},
	{
		name: "a change of address sends two mails before its SMS is refused",
		calls: []call{
			{line: "PUT /user", token: memberToken, body: `{"phone":"15550101"}`, status: 200},
			{line: "PUT /user", token: memberToken, body: changeOfBoth, status: 429, code: "over_sms_send_rate_limit"},
			{line: "PUT /user", token: memberToken, body: changeOfBoth, status: 429, code: "over_sms_send_rate_limit"},
		},
		delivered: messages{mails: 4, sms: 1}, spent: messages{mails: 2, sms: 1},
	},
	{
		name:       "a resend goes by its type, whichever field names the user",
		noInterval: true,
		calls: []call{
			{line: "PUT /user", token: memberToken, body: changeOfBoth, status: 200},
			{line: "POST /resend", body: `{"type":"email_change","phone":"15550100"}`, status: 200},
			{line: "POST /resend", body: `{"type":"phone_change","email":"member@example.test"}`, status: 200},
		},
		delivered: messages{mails: 4, sms: 2}, spent: messages{mails: 2, sms: 2},
	},
}

const (
	formType     = "application/x-www-form-urlencoded"
	newSignUp    = `{"email":"new@example.test","password":"long enough"}`
	changeOfBoth = `{"email":"new@example.test","phone":"15550102"}`
)
