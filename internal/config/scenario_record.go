package config

import (
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

// RecordStep changes the record of one client, as `rls client` does.
type RecordStep struct {
	Client     descriptors.Entry
	Ban, Unban bool
	// Attributes and Limits have the names and values that a set gives.
	Attributes, Limits []descriptors.Entry
	Anchor             string
	Exempt             bool
	// For is zero if the change does not expire.
	For time.Duration
}

var (
	setFields   = &allowedFields{what: "a step", names: []string{"set", "domain", "attr", "limit", "anchor", "exempt", "for"}}
	banFields   = &allowedFields{what: "a step", names: []string{"ban", "domain", "for"}}
	unbanFields = &allowedFields{what: "a step", names: []string{"unban", "domain"}}
)

func (d *decoder) recordStep(item *yaml.Node, fs fields) *RecordStep {
	step := &RecordStep{
		Ban:        fs.get("ban").present(),
		Unban:      fs.get("unban").present(),
		Attributes: d.namedValues(fs.get("attr")),
		Limits:     d.namedValues(fs.get("limit")),
		Anchor:     d.text(fs.get("anchor")),
		Exempt:     d.boolean(fs.get("exempt")),
	}
	allowed := setFields
	switch {
	case step.Ban:
		allowed = banFields
	case step.Unban:
		allowed = unbanFields
	case step.Attributes == nil && step.Limits == nil && step.Anchor == "" && !step.Exempt:
		d.errorf(item, "set needs attr, limit, anchor or exempt beside it, as in {set: tenant=acme, attr: {plan: pro}}")
	}
	d.strictMapping(item, allowed)

	client := fs.get(allowed.names[0])
	key, value, found := strings.Cut(d.text(client), "=")
	if !found {
		d.errorf(client.value, "%s takes one client, as in tenant=acme", client.name)
	}
	step.Client = descriptors.Entry{Key: key, Value: value}
	if f := fs.get("for"); f.present() {
		step.For = d.waitTime(f)
	}
	return step
}

// namedValues decodes a mapping, or words such as plan=pro.
func (d *decoder) namedValues(f field) []descriptors.Entry {
	if !f.present() {
		return nil
	}
	return d.descriptor(f)
}
