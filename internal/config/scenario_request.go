package config

import (
	"encoding/json"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// request decodes the fields of a step that describe an HTTP request.
func (d *decoder) request(step fields) *descriptors.WholeRequest {
	line := step.get("request")
	request, err := descriptors.ParseRequestLine(d.text(line))
	if err != nil {
		d.errorf(line.value, "%v", err)
		return &request
	}
	address := step.get("address")
	if err := request.SetAddress(d.text(address)); err != nil {
		d.errorf(address.value, "%v", err)
	}
	for _, header := range d.optionalMapping(step.get("headers")) {
		for _, value := range d.items(header) {
			request.Header.Add(header.name, d.text(value))
		}
	}
	for _, claim := range d.optionalMapping(step.get("claims")) {
		request.Claims[claim.name] = d.text(claim)
	}
	request.Body = d.requestBody(step.get("body"))
	return &request
}

// optionalMapping returns the fields of a mapping, or nil if the field is absent.
func (d *decoder) optionalMapping(f field) fields {
	if !f.present() {
		return nil
	}
	fs, _ := d.mapping(f.value, f.name)
	return fs
}

// requestBody returns text as it is, and a mapping or a list as JSON.
func (d *decoder) requestBody(f field) string {
	if !f.present() || f.value.Kind == yaml.ScalarNode {
		return d.text(f)
	}
	body, err := json.Marshal(d.freeformValue(f, 0).AsInterface())
	if err != nil {
		d.errorf(f.value, "body cannot be written as JSON; give it as text")
	}
	return string(body)
}
