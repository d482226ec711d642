package check

import (
	"cmp"
	"slices"
	"strings"

	"rls/internal/bodyreader"
	"rls/internal/config"
	"rls/internal/descriptors"
)

// action is what one of Envoy's rate limit actions adds to a descriptor.
type action struct {
	descriptors.Template
	at *config.Value
	// header is the request header that the value comes from, in lower case.
	header string
	// input names what a client can leave out, if anything. The entry is then skipped if optional
	// is set, and otherwise the whole descriptor is dropped.
	input    string
	optional bool
	// gate is set on the body reader's has_ entries, which are meant to drop a descriptor.
	gate string
	// address is set where the value is the client's address as Envoy sees it.
	address bool
}

var matchKeys = map[string]string{
	"generic_key": "generic_key", "header_value_match": "header_match",
	"query_parameter_value_match": "query_match", "remote_address_match": "remote_address_match",
}

func readAction(v *config.Value) action {
	a := action{at: v}
	a.Varies = true
	for kind, defaultKey := range matchKeys {
		if body := v.Get(kind); body != nil {
			a.Key, a.Value = cmp.Or(body.Get("descriptor_key").Text(), defaultKey), body.Get("descriptor_value").Text()
			a.Varies = strings.Count(a.Value, "%") >= 2 // a format string
			return a
		}
	}
	for _, kind := range []string{"remote_address", "masked_remote_address", "source_cluster", "destination_cluster"} {
		if v.Get(kind) != nil {
			a.Key, a.address = kind, strings.HasSuffix(kind, "address")
			return a
		}
	}
	if len(v.Parts()) == 0 {
		return a
	}

	body := v.Parts()[0]
	a.Key, a.optional = body.Get("descriptor_key").Text(), body.Get("skip_if_absent").Is(true)
	switch body {
	case v.Get("request_headers"):
		if a.header = strings.ToLower(body.Get("header_name").Text()); !strings.HasPrefix(a.header, ":") {
			a.input = "the header " + a.header
		}
	case v.Get("query_parameters"):
		a.input = "the query parameter " + body.Get("query_parameter_name").Text()
	case v.Get("metadata"), v.Get("dynamic_metadata"):
		a.readMetadata(body)
	case v.Get("extension"):
		a.Key = cmp.Or(body.Get("typed_config", "descriptor_key").Text(), body.Get("name").Text())
		if expression := body.Get("typed_config", "text").Text(); strings.Contains(expression, "request.headers[") {
			a.input, a.optional = "a header of "+expression, body.Get("typed_config", "skip_if_error").Is(true)
		}
	}
	return a
}

func (a *action) readMetadata(body *config.Value) {
	var path []string
	for _, segment := range body.Get("metadata_key", "path").Parts() {
		path = append(path, segment.Get("key").Text())
	}
	namespace, name := body.Get("metadata_key", "key").Text(), strings.Join(path, ".")
	switch field, isGate := strings.CutPrefix(name, "has_"); {
	case body.Get("default_value").Text() != "" || body.Get("source").Text() == "ROUTE_ENTRY":
	case namespace == bodyreader.Namespace && isGate:
		a.gate, a.Value, a.Varies = metadataInput(namespace, field), "true", false
	default:
		a.input = metadataInput(namespace, name)
	}
}

func metadataInput(namespace, name string) string {
	return "what sets the metadata " + namespace + ":" + name
}

// descriptor is one item of rate_limits.
type descriptor struct {
	*config.Value
	actions []action
}

func readDescriptor(v *config.Value) descriptor {
	d := descriptor{Value: v}
	for _, item := range v.Get("actions").Parts() {
		d.actions = append(d.actions, readAction(item))
	}
	return d
}

// form is the descriptor as it is sent when the action at index without is skipped; -1 skips none.
func (d descriptor) form(without int) []descriptors.Template {
	var form []descriptors.Template
	for i, a := range d.actions {
		if i != without {
			form = append(form, a.Template)
		}
	}
	return form
}

func (d descriptor) has(key string) bool {
	return slices.ContainsFunc(d.actions, func(a action) bool { return a.Key == key })
}

func (d descriptor) String() string {
	parts := make([]string, len(d.actions))
	for i, a := range d.actions {
		if parts[i] = a.Key; !a.Varies {
			parts[i] += "=" + a.Value
		}
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// catchesAbsent reports whether the descriptor is sent exactly when a header is missing.
func (d descriptor) catchesAbsent(header string) bool {
	for _, a := range d.actions {
		match := a.at.Get("header_value_match")
		for _, matcher := range match.Get("headers").Parts() {
			negated := match.Get("expect_match").Is(false) || matcher.Get("invert_match").Is(true) || matcher.Get("present_match").Is(false)
			if negated && strings.EqualFold(matcher.Get("name").Text(), header) {
				return true
			}
		}
	}
	return false
}
