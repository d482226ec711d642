package model

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"

	"rls/internal/descriptors"
)

// Presence says whether the source of an entry has a value.
type Presence int

const (
	// Always means that every request of the route has a value.
	Always Presence = iota
	// Sometimes means that it depends on the request.
	Sometimes
	// Never means that no request of the route has a value.
	Never
	// Unchecked means that it depends on a filter that the model does not know.
	Unchecked
)

// Entry is what an action yields on one route.
type Entry struct {
	Action *Action
	// Template is the entry as it is sent when the source has a value.
	descriptors.Template
	Presence Presence
	// Why explains a presence of Never or Unchecked.
	Why string
	// LiteralFormat is set if the value looks like a format string, but Envoy sends it as it is.
	LiteralFormat bool
}

// FormatFeature is the runtime key that makes Envoy expand the format strings of generic_key, header_value_match and
// query_parameter_value_match.
const FormatFeature = "envoy.reloadable_features.enable_formatter_for_ratelimit_action_descriptor_value"

const routesNotGiven = "that depends on routes that were not checked"

// formatCommand matches a command in a format string, such as %REQ(x-user):16%.
var formatCommand = regexp.MustCompile(`%[A-Z][A-Z0-9_]{2,}(\(.*?\))?(:\d+)?%`)

// DependsOnRoute reports whether the entries of d can differ between the routes that one filter sends it on.
func (d *Descriptor) DependsOnRoute() bool {
	return slices.ContainsFunc(d.Actions, func(a *Action) bool {
		return a.Source == DynamicMetadata || a.Source == RouteMetadata || a.Source == DestinationCluster
	})
}

// Entries returns an entry for each action of one of the call's descriptors.
func (c *Call) Entries(d *Descriptor) []Entry {
	entries := make([]Entry, len(d.Actions))
	for i, a := range d.Actions {
		entries[i] = c.entry(d, a)
	}
	return entries
}

// WrittenForm returns a descriptor's entries as far as they are known without a route.
func (d *Descriptor) WrittenForm() []descriptors.Template {
	form := make([]descriptors.Template, len(d.Actions))
	for i, a := range d.Actions {
		form[i].Entry = descriptors.Entry{Key: a.Key, Value: a.Value}
		form[i].Varies = a.Value == "" || formatCommand.MatchString(a.Value)
	}
	return form
}

func (c *Call) entry(d *Descriptor, a *Action) Entry {
	e := Entry{Action: a, Presence: Sometimes}
	e.Key = a.Key
	e.Varies = true
	switch a.Source {
	case Constant, Condition:
		e.setWrittenValue(c.route.runtime.mayBeOn(FormatFeature) || a.Config.GetRemoteAddressMatch() != nil)
	case ConnectionFormat:
		e.setWrittenValue(true)
		e.Presence = Always
	case Literal:
		e.setConstant(a.Value)
		e.Presence = Always
	case Address, SourceCluster:
		e.Presence = Always
	case Header:
		e.setHeaderPresence()
	case DestinationCluster:
		e.Presence = Always
		if c.route.Cluster != "" {
			e.setConstant(c.route.Cluster)
		}
	case RouteMetadata:
		e.setRouteMetadata(c.route)
	case DynamicMetadata:
		found := c.findWriter(a, d.OnStreamDone)
		if found.presence == Never && c.route.Config == unknownRoute {
			found = writing{presence: Unchecked, why: routesNotGiven}
		}
		e.Presence = found.presence
		e.Why = found.why
		if found.constant != "" {
			e.setConstant(found.constant)
		}
	}
	return e
}

func (e *Entry) setConstant(value string) {
	e.Value = value
	e.Varies = false
}

func (e *Entry) setHeaderPresence() {
	name := e.Action.Name
	switch {
	case slices.Contains([]string{":authority", ":method", ":path", ":scheme", "host"}, name):
		e.Presence = Always
	case strings.HasPrefix(name, ":") && name != ":protocol":
		e.Presence = Never
		e.Why = "the pseudo-headers of a request are :authority, :method, :path and :scheme"
	}
}

// setWrittenValue handles a value that is written in the action. A format string has no value if it expands to nothing.
func (e *Entry) setWrittenValue(expandsFormats bool) {
	text := e.Action.Value
	isFormat := formatCommand.MatchString(text)
	if !isFormat || !expandsFormats {
		e.setConstant(text)
		e.Presence = Always
		e.LiteralFormat = isFormat
	} else if formatCommand.ReplaceAllString(text, "") != "" {
		e.Presence = Always
	}
}

func (e *Entry) setRouteMetadata(route *Route) {
	a := e.Action
	value := stringAt(route.Config.GetMetadata().GetFilterMetadata()[a.Name], a.Path)
	switch {
	case value != "":
		e.setConstant(value)
		e.Presence = Always
	case route.Config.GetMatch() == nil:
		e.Presence = Unchecked
		e.Why = routesNotGiven
	default:
		e.Presence = Never
		e.Why = fmt.Sprintf("the route has no such text under metadata.filter_metadata.%s", a.Name)
	}
}

// stringAt returns the text at a path of keys, or "" if there is none.
func stringAt(metadata *structpb.Struct, path []string) string {
	value := structpb.NewStructValue(metadata)
	for _, key := range path {
		value = value.GetStructValue().GetFields()[key]
	}
	return value.GetStringValue()
}

// Form returns the descriptor that Envoy sends if the sources at the given indexes have no value, besides those that
// never have one. sent is false if Envoy drops the descriptor.
func Form(entries []Entry, absent ...int) (form []descriptors.Template, sent bool) {
	for i, e := range entries {
		switch {
		case e.Presence != Never && !slices.Contains(absent, i):
			form = append(form, e.Template)
		case e.Action.Default != "":
			form = append(form, descriptors.Template{Entry: descriptors.Entry{Key: e.Key, Value: e.Action.Default}})
		case !e.Action.Optional:
			return nil, false
		}
	}
	return form, true
}
