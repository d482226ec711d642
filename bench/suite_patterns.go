package main

import (
	"fmt"
	"strings"

	"rls/internal/testenv"
)

// patternForms are the kinds of pattern, each with a request that matches it. %[1]d is the pattern's number.
var patternForms = []struct{ pattern, method, host, path string }{
	{"GET /api/v1/thing%[1]d/{id}", "GET", "example.com", "/api/v1/thing%[1]d/17?page=2"},
	{"POST /api/v1/thing%[1]d/{id}/items", "POST", "example.com", "/api/v1/Thing%[1]d/17/items"},
	{"/static%[1]d/*", "GET", "example.com", "/static%[1]d/css/site.css"},
	{"/{tenant}/page%[1]d", "HEAD", "example.com", "/acme/page%[1]d"},
	{"host%[1]d.example.com/*", "GET", "host%[1]d.example.com:443", "/%[1]d"},
}

func manyPatterns(count int) string {
	var text strings.Builder
	text.WriteString("domain: bench\ndescriptors:\n")
	for i := range count {
		pattern := fmt.Sprintf(patternForms[i%len(patternForms)].pattern, i)
		fmt.Fprintf(&text, "  - {key: route, value: r%d, requests: [%q], descriptors: [{key: remote_address, rate_limit: 100/minute}]}\n", i, pattern)
	}
	return text.String()
}

// patternCalls come from 100,000 addresses, and reach every pattern equally often.
func patternCalls(count int, byHand bool) load {
	return workload{size: 100_000, call: func(i int) [][]string {
		n := i % count
		if byHand {
			return [][]string{{"route", fmt.Sprint("r", n), "remote_address", address(i)}}
		}
		form := patternForms[n%len(patternForms)]
		host := strings.ReplaceAll(form.host, "%[1]d", fmt.Sprint(n))
		return [][]string{{"rls_request", "address", "method", form.method, "host", host, "path", fmt.Sprintf(form.path, n), "remote_address", address(i)}}
	}}.overGRPC()
}

func (b *bench) patterns(s *testenv.Session) {
	heading("Many patterns, each of them hit", "Patterns", "The call has", "Decisions/s", "CPU of rls, µs", "Keys read", "Peak MiB")
	cases := []struct {
		count  int
		byHand bool
		name   string
	}{{10, true, "a descriptor"}, {10, false, "a request"}, {10_000, true, "a descriptor"}, {10_000, false, "a request"}}
	results := b.inTurns(s, len(cases), func(s *testenv.Session, i int) figures {
		c := cases[i]
		return b.measure(s, b.rls().start(s, manyPatterns(c.count), b.redis), patternCalls(c.count, c.byHand))
	})
	for i, f := range results {
		row(thousands(float64(cases[i].count)), cases[i].name, thousands(f.rate), tenths(f.cpu), fmt.Sprintf("%.2f", f.redisReads), thousands(f.residentMiB))
	}
}
