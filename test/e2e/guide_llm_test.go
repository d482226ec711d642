package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"rls/internal/testenv"
)

// startModel starts an application that reports a request's body as the tokens that it used. On /stream it sends a
// running total of 7 and some text, and the last total only once it has received from finish.
func startModel(t *testing.T, finish <-chan struct{}) string {
	const usage = `{"usage":{"total_tokens":%s}}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tokens, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/stream" {
			w.Header().Set("Content-Type", "application/json; charset=utf-8")
			fmt.Fprintf(w, usage, tokens)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		fmt.Fprintf(w, "data: "+usage+"\n\ndata: %s\n\n", "7", `{"text":"Hello","usage":null}`)
		_ = http.NewResponseController(w).Flush() // Without it, the test gets no first event and fails.
		select {
		case <-finish:
			fmt.Fprintf(w, "data: "+usage+"\n\ndata: [DONE]\n\n", tokens)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// eventStream is a response whose first event has arrived.
type eventStream struct {
	conn net.Conn
	rest io.Reader
}

// openStream waits for a free slot, because Envoy releases one only after its response has ended.
func openStream(v visitor, tokens string) (stream eventStream) {
	v.Helper()
	testenv.Await(v, "a stream to be admitted", func() bool {
		conn := v.open("POST /stream", tokens)
		v.Cleanup(func() { conn.Close() })
		response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // The connection is closed.
		testenv.Must(v, err)
		stream = eventStream{conn: conn, rest: response.Body}
		return response.StatusCode == http.StatusOK
	})
	_, err := io.ReadFull(stream.rest, make([]byte, len("data: ")))
	testenv.Must(v, err)
	return stream
}

// pasteAtTopOfFilters indents a list of filters, and puts it before those of a bootstrap.
func pasteAtTopOfFilters(t *testing.T, bootstrap, filters string) string {
	match := regexp.MustCompile(`http_filters:(\n *)`).FindStringSubmatch(bootstrap)
	if match == nil {
		t.Fatalf("there are no http_filters in:\n%s", bootstrap)
	}
	return strings.Replace(bootstrap, match[0], match[0]+strings.ReplaceAll(filters, "\n", match[1]), 1)
}

func TestLLMBudgetGuide(t *testing.T) {
	onEachEnvoy(t, func(t *testing.T, program string) {
		finish := make(chan struct{})
		g := newGuide(t, "docs/llm-budget.md", startModel(t, finish))
		g.follow("rls envoy")
		g.write("envoy.yaml", pasteAtTopOfFilters(t, g.read("envoy.yaml"), g.yaml("apply_on_stream_done")))
		g.start(program)
		awaitSpent := func(tokens int) {
			used := regexp.MustCompile(fmt.Sprintf(`"used": *%d\b`, tokens))
			testenv.Await(t, fmt.Sprint(tokens, " spent tokens"), func() bool {
				return used.MatchString(g.mustRun("rls counter get --json llm budget=tokens api_key=sk-demo"))
			})
		}
		demo := g.client("X-Api-Key: sk-demo")
		other := g.client("X-Api-Key: sk-other")
		g.client().send("POST /json", "1").want(t, http.StatusTooManyRequests)

		// Two open streams fill the cap of their key alone.
		abandoned := openStream(demo, "1000")
		completed := openStream(demo, "60000")
		demo.send("POST /json", "1").want(t, http.StatusTooManyRequests)
		other.send("POST /json", "1").want(t, http.StatusOK)

		// A client that hangs up pays the running total, and one that reads to the end pays the last total.
		abandoned.conn.Close()
		awaitSpent(7)
		finish <- struct{}{}
		events, err := io.ReadAll(completed.rest)
		testenv.Must(t, err)
		wantIn(t, string(events), "[DONE]")
		awaitSpent(60_007)

		// Both slots are free again.
		first := openStream(demo, "1000")
		second := openStream(demo, "1000")
		first.conn.Close()
		second.conn.Close()
		awaitSpent(60_021)

		// A response that is not streamed is charged too, and may overdraw the budget.
		testenv.Await(t, "a free slot", func() bool { return demo.send("POST /json", "50000").status == http.StatusOK })
		awaitSpent(110_021)
		if denial := demo.send("POST /json", "1").want(t, http.StatusTooManyRequests); denial.header.Get("Retry-After") == "" {
			t.Error("the denial by the budget has no Retry-After")
		}
		other.send("POST /json", "1").want(t, http.StatusOK)

		wantIn(t, g.follow("--limit tokens=500000"), "110021")
		demo.send("POST /json", "1").want(t, http.StatusOK)
	})
}
