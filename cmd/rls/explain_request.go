package main

import (
	"fmt"
	"strings"

	"rls/internal/admin"
	"rls/internal/descriptors"
)

// requestFlags describe an HTTP request.
type requestFlags struct {
	Request string   `env:"-" placeholder:"'METHOD URL'" help:"A method and a path or URL, as in 'POST /api/login'."`
	Header  []string `env:"-" sep:"none" placeholder:"'NAME: VALUE'" help:"A header. Repeat the flag for several."`
	Body    string   `env:"-" help:"The body. It is read as JSON, unless a Content-Type header says that it is a form."`
	Address string   `env:"-" help:"The client's address. The default is 192.0.2.1."`
	Claim   []string `env:"-" sep:"none" placeholder:"NAME=VALUE" help:"A claim of a verified token. Repeat the flag for several."`
}

func (f *requestFlags) hasDetails() bool {
	return f.Header != nil || f.Body != "" || f.Address != "" || f.Claim != nil
}

func (f *requestFlags) parseRequest() (descriptors.WholeRequest, error) {
	request, err := descriptors.ParseRequestLine(f.Request)
	if err != nil {
		return request, fmt.Errorf("--request: %w", err)
	}
	request.Body = f.Body
	if err := request.SetAddress(f.Address); err != nil {
		return request, fmt.Errorf("--address: %w", err)
	}
	for _, header := range f.Header {
		name, value, found := strings.Cut(header, ":")
		if !found {
			return request, fmt.Errorf("--header: %q is not 'NAME: VALUE'", header)
		}
		request.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	claims, err := descriptors.ParseEntries(f.Claim)
	if err != nil {
		return request, fmt.Errorf("--claim: %w", err)
	}
	for _, claim := range claims {
		request.Claims[claim.Key] = claim.Value
	}
	return request, nil
}

// callResult explains a request, or a descriptor that records may turn into several.
type callResult struct {
	admin.Explanation
	isRequest bool
}

func (r callResult) succeeded() bool { return r.Why == "" }

func (r callResult) printText(out *console) {
	for _, derived := range r.Descriptors {
		switch {
		case !r.isRequest:
			out.printf("%s\n", bold(r.Domain))
		case derived.Pattern == "":
			out.printf("%s, for every request\n", bold(r.Domain))
		default:
			out.printf("%s, by %s  %s\n", bold(r.Domain), derived.Pattern, faint(derived.PatternAt))
		}
		explainResult{derived.Explanation}.printOutcome(out)
		if derived.KeepsHits {
			out.printf("  release_on does not apply to this request\n")
		}
		if derived.ReplacesNothing {
			out.printf("  replaces does not apply to this request\n")
		}
	}
	for _, skipped := range r.Skipped {
		out.printf("%s %s\n", yellow("skipped:"), skipped)
	}
	if r.Refused != "" {
		out.printf("%s %s\n", red("denied, and not counted:"), r.Refused)
	}
	switch {
	case r.Why == "":
	case r.Unmatched != nil:
		explainResult{*r.Unmatched}.printText(out)
	default:
		out.printf("%s %s\n", red("no rule, so it is admitted:"), r.Why)
	}
	out.printCallStanding(r.Standing)
	out.printWarnings(r.Warnings)
}
