package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"rls/internal/descriptors"
	"rls/internal/testenv"
)

type browser struct {
	*testing.T
	ctx context.Context // the tab
}

func openBrowser(t *testing.T) browser {
	opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, opts...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		cancel()
	})
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testenv.Must(b, chromedp.Do(b.ctx, steps...))
}

func (b browser) click(selector string) {
	b.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b browser) value(expression string) string {
	b.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	testenv.Must(b, err)
	return text
}

func (b browser) awaitText(id string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		testenv.Await(b, part+" in #"+id, func() bool { return strings.Contains(b.value("document.getElementById('"+id+"').innerText"), part) })
	}
}

func TestStatusPage(t *testing.T) {
	b, redis := openBrowser(t), startRedis(t)
	s := serve(t, shippedLimits(t), "--redis", redis.URL(), "--token", "t0ken")
	conn := connect(t, s.GRPC, nil)
	const markup = `<img/src=x/onerror="document.title='broken'"><b>`
	victim := request("edge", "route=login account=Someone@example.com")
	countAdmitted(t, conn, 20, victim)
	countAdmitted(t, conn, 22, request("edge", "route=ai user="+markup))
	mustCall(t, conn, request("edge", "route=login acount=other@example.com"))
	mustCall(t, conn, request(markup, markup+"="+markup))

	b.do(chromedp.Navigate("http://anyone:t0ken@" + s.Admin + "/"))
	b.awaitText("store", redis.Addr)
	b.awaitText("rules", "route=login", "5 per minute", "10 per 60 seconds")
	b.awaitText("denied", "account="+descriptors.HashEmail("someone@example.com")[:12], markup)
	b.awaitText("unmatched", "did you mean account?", "no file has the domain", markup)
	wantNotIn(t, b.value("document.body.innerText"), "example.com")
	if got := b.value("[document.title, document.querySelectorAll('img, b').length]"); got != "rls,0" {
		t.Errorf("a client's value became markup: %s", got)
	}
	testenv.Await(t, "the graph to show denials", func() bool {
		mustCall(t, conn, victim)
		return b.value(`[...document.querySelectorAll("path.denied")].some((path) => path.getBBox().height > 0)`) == "true"
	})

	// The client that is denied most is inspected, and unblocked.
	b.do(chromedp.SendKeys(chromedp.CSS("#entries"), "route=login\nremote_addrss=192.0.2.1"))
	b.click("#explain")
	b.awaitText("result", "did you mean remote_address?", "Nearest: route=login,remote_address")
	b.value(`document.querySelector("#denied button").click()`)
	b.awaitText("result", "5 used, 0 remaining")
	b.click("#reset")
	b.awaitText("result", "0 used, 5 remaining")
	if countAdmitted(t, conn, 6, victim) != 5 {
		t.Error("the reset did not unblock the client")
	}

	var many strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&many, "  - {key: tenant, value: t%d, rate_limit: {unit: day, requests_per_unit: 0}}\n", i)
	}
	testenv.WriteFile(t, s.file, shippedLimits(t)+many.String())
	b.awaitText("count", "5,017 rules, page 1 of 101")
	b.click("#next")
	b.awaitText("count", "page 2 of 101")
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "T4999"), chromedp.EmulateViewport(360, 700))
	b.awaitText("count", "1 rule.")
	if got := b.value("document.documentElement.scrollWidth <= innerWidth"); got != "true" {
		t.Error("the page is wider than a narrow window")
	}

	testenv.WriteFile(t, s.file, shippedLimits(t, "response_headers", "<b>headers"))
	b.awaitText("problems", `limits.yaml:4:1: unknown field "<b>headers"`)
	redis.Kill()
	_, _ = call(conn, request("edge", "route=ai user=new"))
	b.awaitText("store", "not answering")
	s.Kill()
	b.awaitText("offline", "rls is not answering")
}

func TestAnotherSitesPageCannotReadOrReset(t *testing.T) {
	b, s := openBrowser(t), serve(t, perHour(1))
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusOK)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><p id="out"></p><script type="module">
			await fetch("http://%s/v1/counters/reset", { method: "POST", mode: "no-cors", body: %q }).catch(() => {});
			out.textContent = await fetch("http://%[1]s/v1/status").then(() => "done: read", () => "done: kept out");
		</script>`, s.Admin, descriptorJSON)
	}))
	defer other.Close()
	b.do(chromedp.Navigate(other.URL))
	b.awaitText("out", "done: kept out")
	askJSON(s.HTTP, request("d", "k=a")).want(t, http.StatusTooManyRequests)
}
