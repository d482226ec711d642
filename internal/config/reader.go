package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

const (
	maxDepth = 32
	// maxWork bounds the values, and the sixteenths of their bytes, that a reading visits. Aliases
	// can make that far more than a file holds.
	maxWork = 10_000_000
)

// reader takes typed values out of YAML nodes. It reports what does not fit, and goes on with the
// zero value, so that one reading finds every mistake.
type reader struct {
	report
	source *Source
	work   int
	gaveUp bool
}

func (r *reader) at(n *yaml.Node) descriptors.Position { return r.source.position(n.Line, n.Column) }

func (r *reader) errorf(n *yaml.Node, format string, args ...any) {
	if !r.gaveUp {
		r.errorAt(r.at(n), format, args...)
	}
}

func (r *reader) warnf(n *yaml.Node, format string, args ...any) {
	if !r.gaveUp {
		r.warnAt(r.at(n), format, args...)
	}
}

// giveUp reports an error after which every node reads as null.
func (r *reader) giveUp(n *yaml.Node, format string, args ...any) {
	r.errorf(n, format, args...)
	r.gaveUp = true
}

var null = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// visit follows an alias.
func (r *reader) visit(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if r.work += 1 + len(n.Value)/16; r.work > maxWork {
		r.giveUp(n, "with its aliases expanded the file is too large; look for an anchor that is used very often")
	}
	if r.gaveUp {
		return null
	}
	return n
}

// field is a name and its value in a mapping.
type field struct {
	name       string
	key, value *yaml.Node
}

func (f field) present() bool { return f.value != nil && !isNull(f.value) }

type fields []field

// get returns a field that is not present if there is none of that name.
func (fs fields) get(name string) field {
	for _, f := range fs {
		if f.name == name {
			return f
		}
	}
	return field{name: name}
}

// mapping returns a mapping's fields, with merge keys applied. what names it in an error.
func (r *reader) mapping(n *yaml.Node, what string) (fields, bool) {
	n = r.visit(n)
	if n.Kind != yaml.MappingNode {
		r.errorf(n, "%s must be a mapping of name: value pairs, not %s", what, describe(n))
		return nil, false
	}
	m := merger{reader: r, fields: make(fields, 0, len(n.Content)/2)}
	m.merge(n, 0)
	return m.fields, !r.gaveUp
}

type merger struct {
	*reader
	fields fields
	places map[string]int // made once there are too many fields to search
}

func (m *merger) merge(n *yaml.Node, depth int) {
	if depth > maxDepth {
		m.giveUp(n, "merge keys go more than %d levels deep; look for an anchor that merges itself", maxDepth)
		return
	}
	var merged []*yaml.Node
	own := len(m.fields)
	for i := 0; i+1 < len(n.Content) && !m.gaveUp; i += 2 {
		key, value := m.visit(n.Content[i]), m.visit(n.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			m.errorf(key, "a field's name must be text, not %s; quote a value that has { or [ in it", describe(key))
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		default:
			m.set(field{key.Value, key, value}, own)
		}
	}
	for _, other := range merged {
		if other = m.visit(other); other.Kind == yaml.MappingNode {
			m.merge(other, depth+1)
		} else {
			m.errorf(other, "<< takes a mapping or a list of them, not %s", describe(other))
		}
	}
}

// set adds a field. The fields before own belong to mappings that win over this one.
func (m *merger) set(f field, own int) {
	const searchable = 32
	if m.places == nil && len(m.fields) > searchable {
		m.places = map[string]int{}
		for i, known := range m.fields {
			m.places[known.name] = i
		}
	}
	i, found := m.places[f.name]
	if m.places == nil {
		i = slices.IndexFunc(m.fields, func(known field) bool { return known.name == f.name })
		found = i >= 0
	}
	switch {
	case !found:
		if m.places != nil {
			m.places[f.name] = len(m.fields)
		}
		m.fields = append(m.fields, f)
	case i >= own:
		mend := "remove one"
		switch f.name {
		case "rate_limit":
			mend = "for several limits, list them under rate_limits"
		case "key":
			mend = `start each node with "- "`
		}
		m.warnf(f.key, "%s is also on line %d, and only this last one counts; %s", suggest.Quote(f.name), m.at(m.fields[i].key).Line, mend)
		m.fields[i] = f
	}
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "nothing"
	}
	return suggest.Quote(n.Value)
}

// list returns a list's items; none, if the field is absent.
func (r *reader) list(f field) []*yaml.Node {
	if !f.present() {
		return nil
	}
	if f.value.Kind != yaml.SequenceNode {
		r.errorf(f.value, `%s must be a list, not %s; start each item with "- "`, f.name, describe(f.value))
		return nil
	}
	return f.value.Content
}

// items is list for a field that may also be a single item. It returns them as fields of that name.
func (r *reader) items(f field) fields {
	if !f.present() {
		return nil
	}
	if f.value.Kind != yaml.SequenceNode {
		return fields{f}
	}
	items := make(fields, 0, len(f.value.Content))
	for _, item := range f.value.Content {
		if item = r.visit(item); !r.gaveUp {
			items = append(items, field{f.name, f.key, item})
		}
	}
	return items
}

// text returns a scalar as it is spelled: 007 stays 007.
func (r *reader) text(f field) string {
	if !f.present() {
		return ""
	}
	text := f.value.Value
	if f.value.Kind != yaml.ScalarNode {
		r.errorf(f.value, "%s must be text, not %s; put it in quotes", f.name, describe(f.value))
	} else if f.value.Tag == "!!binary" && f.value.Decode(&text) != nil {
		r.errorf(f.value, "%s is not valid base64", f.name)
	}
	return text
}

func (r *reader) flag(f field) bool {
	if !f.present() {
		return false
	}
	value, ok := parseFlag(f.value.Value)
	if !ok {
		r.errorf(f.value, "%s must be true or false, not %s", f.name, describe(f.value))
	}
	return value
}

// parseFlag also takes yes, no, on and off, as the YAML 1.1 parser of envoyproxy/ratelimit does.
func parseFlag(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on":
		return true, true
	case "false", "no", "n", "off":
		return false, true
	}
	return false, false
}

var (
	octal      = regexp.MustCompile(`^0[0-7]+$`)
	rateAsText = regexp.MustCompile(`^\d+ *(/|per\b)`)
)

// number returns a whole number from least to most, or otherwise if the field is absent or wrong.
func (r *reader) number(f field, least, most, otherwise uint64) uint64 {
	if !f.present() {
		return otherwise
	}
	text := strings.TrimPrefix(strings.TrimSpace(f.value.Value), "+")
	n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 0, 64)
	switch {
	case err != nil || n < least || n > most:
		mend := ""
		if f.name == "requests_per_unit" {
			mend = countMend(text)
		}
		r.errorf(f.value, "%s must be a whole number from %d to %d, not %s%s", f.name, least, most, describe(f.value), mend)
		return otherwise
	case n >= 8 && octal.MatchString(text):
		r.warnf(f.value, "YAML reads %s as the octal number %d; remove the leading zero", text, n)
	}
	return n
}

func countMend(text string) string {
	switch {
	case rateAsText.MatchString(text):
		return "; give the number here and the period as unit"
	case strings.HasPrefix(text, "-"):
		return "; for no limit, write unlimited: true"
	case strings.HasPrefix(text, "0.") || strings.HasPrefix(text, "."):
		return "; for less than one per unit, lengthen the window with unit_multiplier"
	}
	return "; write digits only"
}

// choose returns the choice that a field names, in any case, or otherwise.
func choose[T ~string](r *reader, f field, otherwise T, choices ...T) T {
	if !f.present() {
		return otherwise
	}
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(f.value.Value), string(choice)) {
			return choice
		}
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	r.errorf(f.value, "%s cannot be %s%s", f.name, describe(f.value), suggest.Hint(f.value.Value, names))
	return otherwise
}
