//go:build supabase

package supabase

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// A mail to slowDomain arrives, but the mail server never confirms it.
const slowDomain = "@slow.test"

// startMailServer runs an SMTP server that delivers to the outbox, and returns its address.
func startMailServer(t *testing.T, sent *outbox) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serveSMTP(conn, sent)
		}
	}()
	return listener.Addr().String()
}

// serveSMTP serves one connection until the client closes it. A failed write shows in the next read.
func serveSMTP(conn net.Conn, sent *outbox) {
	defer conn.Close()
	reply := func(line string) { fmt.Fprint(conn, line, "\r\n") }
	text := textproto.NewConn(conn)
	var recipient string
	reply("220 ready")
	for {
		command, err := text.ReadLine()
		if err != nil {
			return
		}
		switch {
		case strings.HasPrefix(command, "RCPT TO:"):
			recipient = strings.Trim(strings.TrimPrefix(command, "RCPT TO:"), "<>")
			reply("250 ok")
		case command == "DATA":
			reply("354 go on")
			if _, err := text.ReadDotBytes(); err != nil {
				return
			}
			if err := sent.deliver(recipient); err != nil {
				reply("550 " + err.Error())
			} else if !strings.HasSuffix(recipient, slowDomain) {
				reply("250 delivered")
			}
		case command == "QUIT":
			reply("221 bye")
		default:
			reply("250 ok")
		}
	}
}

// startSMSHook runs a Send SMS hook that delivers to the outbox, and returns its URL. It reports a failure with the
// status that Auth gives when one of its own providers fails.
func startSMSHook(t *testing.T, sent *outbox) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event struct{ SMS struct{ Phone string } }
		err := json.NewDecoder(r.Body).Decode(&event)
		if err == nil {
			err = sent.deliver(event.SMS.Phone)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			fmt.Fprintf(w, `{"error":{"http_code":422,"message":%q}}`, err)
			return
		}
		fmt.Fprint(w, "{}")
	}))
	t.Cleanup(server.Close)
	return server.URL
}
