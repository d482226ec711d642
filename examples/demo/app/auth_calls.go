package app

import (
	"net/http"
	"slices"
)

const minPasswordLength = 6

func (a *Auth) signUp(r authRequest) *authError {
	switch {
	case r.Email == "" && r.Phone == "":
		return nil // An anonymous sign-in sends nothing.
	case r.Password == "":
		return invalid("a password is needed")
	case len(r.Password) < minPasswordLength:
		return &authError{http.StatusUnprocessableEntity, "weak_password", "the password is too short"}
	case !r.namesOneRecipient():
		return errOneRecipient
	}
	return a.register(r)
}

var errOneRecipient = invalid("give either an e-mail address or a phone number")

func (r authRequest) namesOneRecipient() bool { return (r.Email == "") != (r.Phone == "") }

// recipient returns the user whom the request names, or nil.
func (a *Auth) recipient(r authRequest) *user {
	if r.Email != "" {
		return a.findUser(func(u *user) bool { return u.email == r.Email })
	}
	return a.findUser(func(u *user) bool { return u.phone == r.Phone })
}

// register sends a confirmation to a user who is new or unconfirmed. A new user is kept only if that succeeds.
func (a *Auth) register(r authRequest) *authError {
	u := a.recipient(r)
	if u == nil {
		u = &user{email: r.Email, phone: r.Phone}
	}
	refusal := a.sendConfirmation(u)
	if refusal == nil && !slices.Contains(a.users, u) {
		a.users = append(a.users, u)
	}
	return refusal
}

func (a *Auth) sendConfirmation(u *user) *authError {
	switch {
	case u.confirmed:
		return nil
	case u.email != "":
		return a.sendMail(&u.confirmationSent, u.email)
	default:
		return a.sendSMS(&u.confirmationSent, u.phone)
	}
}

func (a *Auth) recoverPassword(r authRequest) *authError {
	if r.Email == "" {
		return invalid("an e-mail address is needed")
	}
	u := a.recipient(r)
	if u == nil {
		return nil
	}
	return a.sendMail(&u.recoverySent, u.email)
}

func (a *Auth) magicLink(r authRequest) *authError {
	if r.Email == "" {
		return &authError{http.StatusUnprocessableEntity, "validation_failed", "an e-mail address is needed"}
	}
	return a.otp(authRequest{Email: r.Email})
}

func (a *Auth) otp(r authRequest) *authError {
	if !r.namesOneRecipient() {
		return errOneRecipient
	}
	u := a.recipient(r)
	switch {
	case u == nil || !u.confirmed:
		return a.register(r)
	case r.Email != "":
		return a.sendMail(&u.recoverySent, u.email)
	default:
		return a.sendSMS(&u.confirmationSent, u.phone)
	}
}

// resend finds the user by either field, and the type alone decides whether a mail or an SMS goes out.
func (a *Auth) resend(r authRequest) *authError {
	switch {
	case !slices.Contains([]string{"signup", "sms", "email_change", "phone_change"}, r.Type):
		return invalid("the type is not known")
	case !r.namesOneRecipient(), r.Type == "signup" && r.Email == "", r.Type == "sms" && r.Phone == "":
		return errOneRecipient
	}
	u := a.recipient(r)
	switch {
	case u == nil:
		return nil
	case r.Type == "email_change" && u.newEmail != "":
		return a.sendEmailChange(u)
	case r.Type == "phone_change" && u.newPhone != "":
		return a.sendSMS(&u.phoneChangeSent, u.newPhone)
	case r.Type == "signup" || r.Type == "sms":
		return a.sendConfirmation(u)
	}
	return nil
}

func (a *Auth) sendEmailChange(u *user) *authError {
	return a.sendMail(&u.emailChangeSent, u.email, u.newEmail)
}

// updateUser sends the mail first and the SMS second, in one transaction. If the SMS is refused, the mail has gone
// out, but Auth forgets having sent it.
func (a *Auth) updateUser(r authRequest) *authError {
	changed := *r.caller
	if r.Email != "" && r.Email != changed.email {
		changed.newEmail = r.Email
		if refusal := a.sendEmailChange(&changed); refusal != nil {
			return refusal
		}
	}
	if r.Phone != "" && r.Phone != changed.phone {
		changed.newPhone = r.Phone
		if refusal := a.sendSMS(&changed.phoneChangeSent, changed.newPhone); refusal != nil {
			return refusal
		}
	}
	*r.caller = changed
	return nil
}

func (a *Auth) reauthenticate(r authRequest) *authError {
	u := r.caller
	if u.email == "" {
		return a.sendSMS(&u.reauthenticationSent, u.phone)
	}
	return a.sendMail(&u.reauthenticationSent, u.email)
}
