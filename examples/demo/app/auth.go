package app

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Auth imitates the calls of Supabase Auth that send mail or SMS, with confirmations on. It has the real server's
// paths, statuses and error codes, and spends from its buckets at the same points. test/supabase runs one table of
// cases against both. It checks no passwords, and its buckets never refill.
type Auth struct {
	// Bucket is the number of times that all users together can be sent mail. SMS has a bucket of the same size.
	Bucket int64
	// Interval is the least time between two messages of one kind to a user. Zero means a minute.
	Interval time.Duration
	// Send delivers a message to an address or a phone number. If it is nil, every delivery succeeds.
	Send func(to string) error

	mu                  sync.Mutex
	users               []*user
	mailSpent, smsSpent int64
}

// user is an account. It is copied to roll a failed request back, so it holds no references.
type user struct {
	email, phone       string
	newEmail, newPhone string
	confirmed          bool
	accessToken        string

	confirmationSent, recoverySent, reauthenticationSent time.Time
	emailChangeSent, phoneChangeSent                     time.Time
}

// authRequest holds the parameters of all calls. Auth reads them from the body as JSON, and never from a form
// or the query.
type authRequest struct {
	Email, Phone, Password, Type string
	// caller is the signed-in user, on the routes that need one.
	caller *user
}

// authError is a refusal, in the form that Auth sends it.
type authError struct {
	Status  int    `json:"code"`
	Code    string `json:"error_code"`
	Message string `json:"msg"`
}

type authRoute struct {
	needsUser bool
	handle    func(*Auth, authRequest) *authError
}

// authRoutes holds the routes by path and method. Auth accepts a final slash on some paths only.
var authRoutes = map[string]map[string]authRoute{
	"/signup":          signUpRoutes,
	"/signup/":         signUpRoutes,
	"/recover":         {http.MethodPost: {handle: (*Auth).recoverPassword}},
	"/otp":             {http.MethodPost: {handle: (*Auth).otp}},
	"/magiclink":       {http.MethodPost: {handle: (*Auth).magicLink}},
	"/resend":          {http.MethodPost: {handle: (*Auth).resend}},
	"/user":            userRoutes,
	"/user/":           userRoutes,
	"/reauthenticate":  reauthenticateRoutes,
	"/reauthenticate/": reauthenticateRoutes,
}

var (
	signUpRoutes = map[string]authRoute{http.MethodPost: {handle: (*Auth).signUp}}
	userRoutes   = map[string]authRoute{
		http.MethodGet: {needsUser: true, handle: func(*Auth, authRequest) *authError { return nil }},
		http.MethodPut: {needsUser: true, handle: (*Auth).updateUser},
	}
	reauthenticateRoutes = map[string]authRoute{http.MethodGet: {needsUser: true, handle: (*Auth).reauthenticate}}
)

// AddUser adds a confirmed user, and returns an access token.
func (a *Auth) AddUser(email, phone string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	token := rand.Text()
	a.users = append(a.users, &user{email: email, phone: phone, confirmed: true, accessToken: token})
	return token
}

func (a *Auth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	methods, found := authRoutes[r.URL.EscapedPath()]
	if !found {
		http.NotFound(w, r)
		return
	}
	route, found := methods[r.Method]
	if !found {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	var answer any = struct{}{}
	w.Header().Set("Content-Type", "application/json")
	if refusal := a.serve(route, r); refusal != nil {
		w.WriteHeader(refusal.Status)
		answer = refusal
	}
	_ = json.NewEncoder(w).Encode(answer) // It fails only if the client has left.
}

func (a *Auth) serve(route authRoute, r *http.Request) *authError {
	const maxBodySize = 1 << 20
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxBodySize)) // A body that is cut short is not valid JSON.
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		body = nil // Auth uses up a form while it looks for redirect_to, before the call can read it.
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	var request authRequest
	if route.needsUser {
		token, hasToken := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if !hasToken {
			return &authError{http.StatusUnauthorized, "no_authorization", "a bearer token is needed"}
		}
		request.caller = a.findUser(func(u *user) bool { return u.confirmed && u.accessToken == token })
		if request.caller == nil {
			return &authError{http.StatusForbidden, "bad_jwt", "the token is not valid"}
		}
	}
	if r.Method != http.MethodGet && json.Unmarshal(body, &request) != nil {
		return &authError{http.StatusBadRequest, "bad_json", "the body is not JSON"}
	}
	request.Email = strings.ToLower(request.Email)
	request.Phone = strings.ReplaceAll(strings.TrimPrefix(request.Phone, "+"), " ", "")
	if request.Email != "" && !strings.Contains(request.Email, "@") {
		return invalid("that is no e-mail address")
	}
	return route.handle(a, request)
}

func invalid(message string) *authError {
	return &authError{http.StatusBadRequest, "validation_failed", message}
}

func (a *Auth) findUser(matches func(*user) bool) *user {
	for _, u := range a.users {
		if matches(u) {
			return u
		}
	}
	return nil
}

// sendMail spends once from the bucket, however many recipients there are. A failed delivery is not refunded.
func (a *Auth) sendMail(lastSent *time.Time, recipients ...string) *authError {
	if !a.spend(&a.mailSpent, *lastSent) {
		return &authError{http.StatusTooManyRequests, "over_email_send_rate_limit", "too soon, or the mail bucket is empty"}
	}
	for _, to := range recipients {
		if !a.deliver(to) {
			return &authError{http.StatusInternalServerError, "unexpected_failure", "the mail server refused the mail"}
		}
	}
	*lastSent = time.Now()
	return nil
}

func (a *Auth) sendSMS(lastSent *time.Time, to string) *authError {
	if !a.spend(&a.smsSpent, *lastSent) {
		return &authError{http.StatusTooManyRequests, "over_sms_send_rate_limit", "too soon, or the SMS bucket is empty"}
	}
	if !a.deliver(to) {
		return &authError{http.StatusUnprocessableEntity, "sms_send_failed", "the provider refused the SMS"}
	}
	*lastSent = time.Now()
	return nil
}

// spend takes one from a bucket, unless it is empty or the user's last message of this kind is too recent.
func (a *Auth) spend(spent *int64, lastSent time.Time) bool {
	if time.Since(lastSent) < cmp.Or(a.Interval, time.Minute) || *spent >= a.Bucket {
		return false
	}
	*spent++
	return true
}

func (a *Auth) deliver(to string) bool {
	return a.Send == nil || a.Send(to) == nil
}
