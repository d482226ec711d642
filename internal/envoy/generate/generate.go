// Package generate writes Envoy's side of a domain's limits: filters that tell rls about every request, in the
// descriptor that package facts defines. The output depends on the headers and claims that the limits use, and on
// nothing else in them, so that routes and rules can change without a change in Envoy.
//
// The output is for people to read, so it comes from templates that have comments. Any text from a user goes
// through quote, and never into a comment.
package generate

import (
	"embed"
	"fmt"
	"strings"
	"text/template"

	"rls/internal/descriptors"
)

// Format is a kind of output.
type Format string

const (
	// Bootstrap is a complete configuration, with one listener and one upstream.
	Bootstrap Format = "bootstrap"
	// Filters is the HTTP filters and the clusters, to paste into an existing configuration.
	Filters Format = "filters"
	// Istio is an EnvoyFilter.
	Istio Format = "istio"
)

//go:embed templates
var templateFiles embed.FS

// Render returns the configuration for a domain. Its errors name the flags of `rls envoy`.
func Render(domain *descriptors.Domain, opts Options) (string, error) {
	p, err := newPlan(domain, opts)
	if err != nil {
		return "", err
	}
	templates := template.New("")
	include := func(name string, data any) (string, error) {
		var text strings.Builder
		err := templates.ExecuteTemplate(&text, name, data)
		return strings.TrimSpace(text.String()), err
	}
	templates.Funcs(template.FuncMap{"include": include, "indent": indent, "item": listItem, "quote": quote})
	if _, err := templates.ParseFS(templateFiles, "templates/*"); err != nil {
		return "", fmt.Errorf("parsing the templates: %w", err)
	}
	text, err := include(string(p.Format)+".tmpl", p)
	return text + "\n", err
}
