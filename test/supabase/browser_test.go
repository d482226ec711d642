//go:build supabase

package supabase

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"rls/internal/testenv"
)

const page = `<!doctype html>
<script src="/node_modules/@supabase/supabase-js/dist/umd/supabase.js"></script>
<script type="module">
  import { run } from "/scenarios.js";
  window.outcomes = JSON.stringify(await run(supabase.createClient, %s));
</script>`

// runInBrowser runs a scenario in Chromium, on a page whose origin is not the gateway's.
func runInBrowser(t *testing.T, gatewayURL, scenario string) outcomes {
	t.Helper()
	options := client{URL: gatewayURL, Key: apiKey(t, "anon")}.options(t, scenario)
	site := http.NewServeMux()
	site.Handle("/", http.FileServer(http.Dir(".")))
	site.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, page, options) })
	siteURL := serve(t, site)

	tab := openTab(t)
	testenv.Must(t, chromedp.Do(tab, chromedp.Navigate(siteURL)))
	var text string
	testenv.Await(t, "the scenario to end", func() bool {
		var err error
		text, err = chromedp.Run(tab, chromedp.Evaluate[string](`window.outcomes ?? ""`))
		testenv.Must(t, err)
		return text != ""
	})
	var got outcomes
	testenv.Must(t, json.Unmarshal([]byte(text), &got))
	return got
}

func openTab(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Tool(t, "chromium")),
		chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	browser, closeBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(closeBrowser)
	tab, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	return tab
}

func TestBrowserOnAnotherOriginSeesTheRefusal(t *testing.T) {
	auth := startAuth(t, authSettings{})

	// The control has no CORS of its own, and Auth's does not allow the header apikey.
	const failedToFetch = "0 AuthRetryableFetchError"
	runInBrowser(t, startUnlimitedEdge(t, auth), "oneSignUp").want(t, outcomes{failedToFetch: 1})

	runInBrowser(t, startEdge(t, auth).url, "everyKindOfMail").want(t, outcomes{succeeded: 5, mailRefused: 1})
	wantMails(t, auth, 6)
}
