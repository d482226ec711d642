package config

import (
	"slices"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// mapping returns the fields of a mapping, with YAML merge keys (<<) applied. what names the mapping
// in an error message.
func (d *decoder) mapping(n *yaml.Node, what string) (fields, bool) {
	return d.collectFields(n, what, nil)
}

// collectFields is like mapping. A repeated field is an error if it is one of unrepeatable, and otherwise a warning.
func (d *decoder) collectFields(n *yaml.Node, what string, unrepeatable []string) (fields, bool) {
	n = d.visit(n)
	if n.Kind != yaml.MappingNode {
		d.errorf(n, "%s must be a mapping of name: value pairs, not %s", what, describeYAML(n))
		return nil, false
	}
	m := merger{decoder: d, unrepeatable: unrepeatable, fields: make(fields, 0, len(n.Content)/2)}
	m.merge(n, 0)
	return m.fields, !d.aborted
}

// maxLinearSearch is the number of fields above which a merger finds names through a map. Most
// mappings are small, and are searched faster than a map could be built.
const maxLinearSearch = 32

// merger collects the fields of a mapping and of the mappings that it merges.
type merger struct {
	*decoder
	unrepeatable []string
	fields       fields
	indexByName  map[string]int // nil until there are more than maxLinearSearch fields
}

// merge adds the fields of n, and then those of the mappings that n merges. A field from a mapping
// that was added earlier takes precedence.
func (m *merger) merge(n *yaml.Node, depth int) {
	if depth > descriptors.MaxDepth {
		m.abort(n, "merge keys go more than %d levels deep; look for an anchor that merges itself", descriptors.MaxDepth)
		return
	}
	var toMerge []*yaml.Node
	firstOwn := len(m.fields)
	for i := 0; i+1 < len(n.Content) && !m.aborted; i += 2 {
		key := m.visit(n.Content[i])
		value := m.visit(n.Content[i+1])
		switch {
		case key.Kind != yaml.ScalarNode:
			m.errorf(key, "a field's name must be text, not %s; quote a value that has { or [ in it", describeYAML(key))
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			toMerge = append(toMerge, value.Content...)
		case key.Tag == "!!merge":
			toMerge = append(toMerge, value)
		default:
			m.set(field{name: key.Value, key: key, value: value}, firstOwn)
		}
	}
	for _, item := range toMerge {
		other := m.visit(item)
		if other.Kind == yaml.MappingNode {
			m.merge(other, depth+1)
		} else {
			m.errorf(other, "<< takes a mapping or a list of them, not %s", describeYAML(other))
		}
	}
}

// set adds a field of the current mapping, whose fields start at the index firstOwn. A field of the
// same name before that index takes precedence. One at or after it is a duplicate, and is replaced.
func (m *merger) set(f field, firstOwn int) {
	i, found := m.find(f.name)
	if !found {
		m.add(f)
		return
	}
	if i < firstOwn {
		return
	}
	m.reportRepeat(m.fields[i], f)
	m.fields[i] = f
}

func (m *merger) reportRepeat(first, second field) {
	firstLine := m.position(first.key).Line
	isSameText := first.value.Kind == yaml.ScalarNode && first.value.Value == second.value.Value
	if !slices.Contains(m.unrepeatable, second.name) || !first.present() || isSameText {
		m.warnf(second.key, CodeRepeatedField, "%s is also on line %d, and only this last one counts; remove one", suggest.Quote(second.name), firstLine)
		return
	}
	hint := "join the two, or remove one"
	switch second.name {
	case "rate_limit", "rate", "unit", "unit_multiplier", "requests_per_unit":
		hint = "for several limits, list them under rate_limits"
	case "key", "value", "value_regex":
		hint = `give each its own node, which starts with "- "`
	case "domain":
		hint = `put a line with "---" between two domains`
	}
	m.errorf(second.key, "%s is also on line %d, and that one would be lost; %s", suggest.Quote(second.name), firstLine, hint)
}

func (m *merger) find(name string) (index int, found bool) {
	if m.indexByName != nil {
		index, found = m.indexByName[name]
		return index, found
	}
	index = slices.IndexFunc(m.fields, func(f field) bool { return f.name == name })
	return index, index >= 0
}

func (m *merger) add(f field) {
	m.fields = append(m.fields, f)
	switch {
	case m.indexByName != nil:
		m.indexByName[f.name] = len(m.fields) - 1
	case len(m.fields) > maxLinearSearch:
		m.indexByName = map[string]int{}
		for i, added := range m.fields {
			m.indexByName[added.name] = i
		}
	}
}
