package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rls/internal/testenv"
)

// manyRules is a file of n rules for single tenants, and one for the key marker with the given limit.
func manyRules(n, marker int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "domain: bench\ndescriptors:\n  - {key: marker, rate_limit: {unit: minute, requests_per_unit: %d}}\n", marker)
	for i := range n {
		fmt.Fprintf(&text, "  - key: tenant\n    value: tenant-%d\n    rate_limit:\n      unit: minute\n      requests_per_unit: %d\n", i, 100_000_000+i)
	}
	return text.String()
}

func (b *bench) rules(s *testenv.Session) {
	sizes := []int{10, 2000, 20_000, 100_000}
	contenders := b.contenders[:min(len(b.contenders), 2)]
	heading("Many rules, each of them hit", "Rules", "Service", "Decisions/s", "Reload s", "Worst call in it, ms", "Scrape ms", "Scrape MB", "Peak MiB")
	for _, n := range sizes {
		calls := workload{size: n, call: func(i int) [][]string { return [][]string{{"tenant", fmt.Sprint("tenant-", i)}} }}.overGRPC()
		for _, c := range contenders {
			s.Scope(func(s *testenv.Session) {
				metrics := testenv.FreeAddr(s)
				r := c.start(s, manyRules(n, 1), b.redis, "USE_PROMETHEUS=true", "PROMETHEUS_ADDR="+metrics)
				send(s, r, calls)
				busy := b.measure(s, r, calls)
				reload, worst := b.reload(s, r, manyRules(n, 0), calls)
				var page string
				testenv.Await(s, "the metrics", func() bool { // the reference shows them after a flush
					time.Sleep(time.Second)
					page = get(s, "http://"+metrics+"/metrics")
					return strings.Count(page, "\nratelimit_service_rate_limit_total_hits{") >= n
				})
				scrape := median(func() { get(s, "http://"+metrics+"/metrics") })
				row(thousands(float64(n)), c.name, thousands(busy.rate), fmt.Sprintf("%.2f", reload.Seconds()), milliseconds(worst),
					scrape, tenths(float64(len(page))/1e6), thousands(peakResidentMiB(s, r.PID())))
			})
		}
	}

	heading("The tools of rls, in ms", "Rules", "`rls check`", "`rls explain`", "`rls test`, 100 tests", "A page of rules", "The same, filtered and sorted")
	for _, n := range sizes {
		s.Scope(func(s *testenv.Session) {
			r := b.rls().start(s, manyRules(n, 1), b.redis)
			tests := testenv.WriteFile(s, filepath.Join(s.TempDir(), "limits_test.yaml"), "config: "+r.file+"\ntests:\n"+
				strings.Repeat("  - {name: one, steps: [{call: marker=a}, {call: marker=a, expect: denied}, wait: 1m, {call: tenant=tenant-1, times: 100}]}\n", 100))
			command := func(args ...string) string {
				return median(func() { testenv.Must(s, exec.CommandContext(context.Background(), b.RLS, args...).Run()) })
			}
			page := func(query string) string { return median(func() { get(s, "http://"+r.Admin+"/v1/rules"+query) }) }
			row(thousands(float64(n)), command("check", r.file), command("explain", "--config", r.file, "bench", "tenant=tenant-1"),
				command("test", tests), page(""), page("?filter=tenant-1&order=denied"))
		})
	}
}

// reload returns the time from saving a file until its marker denies, and the slowest of 2,000 calls a second meanwhile.
func (b *bench) reload(s *testenv.Session, r running, next string, calls load) (took time.Duration, worst float64) {
	staged := testenv.WriteFile(s, filepath.Join(filepath.Dir(filepath.Dir(r.file)), "staged"), next)
	done := make(chan struct{})
	time.AfterFunc(b.WarmUp, func() {
		defer close(done)
		start := time.Now()
		testenv.Must(s, os.Rename(staged, r.file))
		testenv.Await(s, "the reload", func() bool { return ask(s, r.Service, "marker") == http.StatusTooManyRequests })
		took = time.Since(start)
	})
	worst = b.measure(s, r, calls.at(2000)).worst
	<-done
	return took, worst
}

func median(run func()) string {
	var times []time.Duration
	for range 3 {
		start := time.Now()
		run()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return tenths(float64(times[1]) / float64(time.Millisecond))
}

var plainClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableCompression: true}}

func fetch(s *testenv.Session, method, url, body string) (status int, text string) {
	request, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	testenv.Must(s, err)
	response, err := plainClient.Do(request)
	testenv.Must(s, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	testenv.Must(s, err)
	return response.StatusCode, string(content)
}

func get(s *testenv.Session, url string) string {
	_, text := fetch(s, http.MethodGet, url, "")
	return text
}

// ask makes one call over /json, for a descriptor of one entry, and returns the status.
func ask(s *testenv.Session, r *testenv.Service, key string) int {
	status, _ := fetch(s, http.MethodPost, "http://"+r.HTTP+"/json",
		fmt.Sprintf(`{"domain":"bench","descriptors":[{"entries":[{"key":%q,"value":"%d"}]}]}`, key, time.Now().UnixNano()))
	return status
}
