package supabase

import (
	"errors"
	"strings"
	"sync/atomic"
)

// Deliveries to these recipients fail. scenarios.js uses the same ones.
const (
	rejectedDomain      = "@rejected.test"
	rejectedPhonePrefix = "1999"
)

// messages counts mails and SMS.
type messages struct{ mails, sms int64 }

// outbox counts the messages that an auth server delivers.
type outbox struct{ mails, sms atomic.Int64 }

func (o *outbox) deliver(to string) error {
	switch {
	case strings.HasSuffix(to, rejectedDomain), strings.HasPrefix(to, rejectedPhonePrefix):
		return errors.New("no such recipient")
	case strings.Contains(to, "@"):
		o.mails.Add(1)
	default:
		o.sms.Add(1)
	}
	return nil
}

func (o *outbox) delivered() messages {
	return messages{mails: o.mails.Load(), sms: o.sms.Load()}
}
