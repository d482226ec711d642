package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"rls/internal/testenv"
)

// apiDocument holds requests and answers against the OpenAPI document that a service serves.
type apiDocument struct {
	t        *testing.T
	compiler *jsonschema.Compiler
	// untried has the calls that have not succeeded yet, as "METHOD path".
	untried map[string]bool
}

func fetchAPIDocument(t *testing.T, addr string) apiDocument {
	text := get(addr, "/v1/openapi.json").want(t, http.StatusOK).body
	whole, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	testenv.Must(t, err)
	d := apiDocument{t: t, compiler: jsonschema.NewCompiler(), untried: map[string]bool{}}
	d.compiler.AssertFormat()
	testenv.Must(t, d.compiler.AddResource("urn:api", whole))
	var outline struct{ Paths map[string]map[string]any }
	testenv.Must(t, json.Unmarshal([]byte(text), &outline))
	for path, operations := range outline.Paths {
		for method := range operations {
			d.untried[strings.ToUpper(method)+" "+path] = true
		}
	}
	return d
}

// validate holds each line of text against the schema of a media type, in the request or response at a JSON pointer.
func (d apiDocument) validate(pointer, mediaType, text string) {
	d.t.Helper()
	schema, err := d.compiler.Compile(fmt.Sprintf("urn:api#%s/content/%s/schema", pointer, escapePointer(mediaType)))
	testenv.Must(d.t, err)
	if mediaType == "application/json" {
		text = strings.ReplaceAll(text, "\n", "")
	}
	for line := range strings.Lines(text) {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(line))
		testenv.Must(d.t, err)
		if err := schema.Validate(value); err != nil {
			d.t.Errorf("%s\ndoes not fit %s: %v", line, pointer, err)
		}
	}
}

func escapePointer(name string) string { return strings.ReplaceAll(name, "/", "~1") }

// call makes a call such as "GET /v1/status", and checks the answer. If that is a success, it checks the request too.
func (d apiDocument) call(addr, line, body string, headers ...string) reply {
	d.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	path, _, _ := strings.Cut(target, "?")
	answer := fetch(method, "http://"+addr+target, body, headers...)
	if answer.status != http.StatusOK {
		d.validate("/components/responses/Error", answer.header.Get("Content-Type"), answer.body)
		return answer
	}
	delete(d.untried, method+" "+path)
	operation := "/paths/" + escapePointer(path) + "/" + strings.ToLower(method)
	d.validate(operation+"/responses/200", answer.header.Get("Content-Type"), answer.body)
	if path == "/v1/clients/import" {
		d.validate(operation+"/requestBody", "application/jsonl", body)
	} else if body != "" {
		d.validate(operation+"/requestBody", "application/json", body)
	}
	return answer
}

func TestAdminAPIFitsItsDocument(t *testing.T) {
	s := serve(t, commandLimits(t))
	d := fetchAPIDocument(t, s.Admin)
	const acme = `{"domain":"edge","key":"tenant","value":"acme"`
	const descriptor = `{"domain":"edge","entries":[{"key":"tenant","value":"acme"}]}`
	for range 6 {
		askJSON(s.HTTP, request("edge", "route=login remote_address=192.0.2.1", "rout=x"))
	}
	for _, c := range []struct {
		line, body string
		status     int
		inAnswer   string
	}{
		{"POST /v1/clients/import", testenv.ReadFile(t, commandsDir+"/records.jsonl"), 200, `"expired_records":1`},
		{"POST /v1/clients/change", acme + `,"set":[{"kind":"limit","name":"monthly","value":"5","for":"7d"},{"kind":"ban"}],"note":"n"}`, 200, `"banned":true`},
		{"POST /v1/clients/show", acme + "}", 200, `"remaining":5`},
		{"GET /v1/clients?limit=1&banned=true", "", 200, `"next"`},
		{"GET /v1/clients/export", "", 200, `{"exported":3}`},
		{"POST /v1/counters/inspect", descriptor, 200, `"more"`},
		{"POST /v1/counters/reset", descriptor, 200, `"banned":true`},
		{"POST /v1/explain", descriptor, 200, `"records"`},
		{"POST /v1/explain", `{"entries":[{"key":"rout","value":"x"}]}`, 200, `"unmatched"`},
		{"POST /v1/explain", `{"request":{"url":"/v1/a","headers":{"x-tenant":["acme"]}}}`, 200, `"banned":true`},
		{"POST /v1/clients/change", acme + `,"remove":[{"kind":"ban"},{"kind":"penalty"}]}`, 200, `"banned":false`},
		{"GET /v1/status", "", 200, `"domains":["edge"]`},
		{"GET /v1/rules", "", 200, `"levels"`},
		{"GET /v1/openapi.json", "", 200, `"openapi"`},

		{"POST /v1/clients/show", `{"domain":"edg","key":"tenant","value":"a"}`, 400, `"field":"domain"`},
		{"POST /v1/clients/show", `{"domain":"edge","key":"tenat","value":"a"}`, 400, `"field":"key"`},
		{"POST /v1/clients/show", `{"domain":"edge","key":"remote_address","value":"a"}`, 400, `"field":"value"`},
		{"POST /v1/clients/show", `{"domain":5}`, 400, `"field":"domain"`},
		{"POST /v1/clients/show", acme + "}{}", 400, "more text"},
		{"POST /v1/clients/show", strings.Repeat(" ", 1<<20+1), 413, "bytes"},
		{"POST /v1/clients/change", acme + "}", 400, `"field":"set"`},
		{"POST /v1/clients/change", acme + `,"set":[{"kind":"ban","until":"x"}]}`, 400, `"field":"until"`},
		{"POST /v1/clients/change", acme + `,"set":[{"kind":"ban","expires":"2001-01-01T00:00:00Z"}]}`, 400, `"field":"set[0].expires"`},
		{"POST /v1/clients/change", acme + `,"set":[{"kind":"ban"}],"remove":[{"kind":"ban"}]}`, 400, "twice"},
		{"POST /v1/clients/change", acme + `,"remove":[{"kind":"bam"}]}`, 400, `"field":"remove[0]"`},
		{"POST /v1/clients/import", "\n{", 400, `"line":2`},
		{"POST /v1/clients/import?chek=true", "", 400, "did you mean"},
		{"GET /v1/clients?limit=1001", "", 400, `"field":"limit"`},
		{"GET /v1/clients?after=x", "", 400, `"field":"after"`},
		{"POST /v1/counters/inspect", `{"domain":"edge"}`, 400, `"field":"entries"`},
		{"POST /v1/explain", `{"request":{"url":"/","address":"x"}}`, 400, `"field":"request.address"`},
		{"GET /v1/clients/change", "", 405, "POST"},
		{"GET /v1/client", "", 404, "openapi.json"},
	} {
		d.call(s.Admin, c.line, c.body).want(t, c.status, c.inAnswer)
	}
	if len(d.untried) > 0 {
		t.Errorf("the document has calls that were not tried: %v", d.untried)
	}

	for _, header := range []string{"Host: rebound.test", "Origin: http://other.test", "Sec-Fetch-Site: cross-site"} {
		d.call(s.Admin, "POST /v1/clients/change", acme+`,"remove_all":true}`, header).want(t, http.StatusForbidden)
		d.call(s.Admin, "POST /v1/clients/import", acme+`,"parts":[{"kind":"exempt"}]}`, header).want(t, http.StatusForbidden)
	}
	d.call(s.Admin, "GET /v1/clients/export", "", "Host: rebound.test").want(t, http.StatusForbidden)
}
