package config

import (
	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// maxWork bounds the time and memory spent on decoding. Each visited value costs one unit, plus one
// for every 16 bytes of its text. Bounding the file's size is not enough, because aliases can make
// the decoder visit far more than the file holds.
const maxWork = 10_000_000

// decoder extracts typed values from YAML nodes. When a value is wrong, it records a problem and
// continues with the zero value, so that one pass finds every mistake.
type decoder struct {
	report
	source  *Source // the file that positions refer to
	work    int     // the units of maxWork spent so far
	aborted bool
}

func (d *decoder) position(n *yaml.Node) descriptors.Position {
	return d.source.position(n.Line, n.Column)
}

func (d *decoder) errorf(n *yaml.Node, format string, args ...any) {
	if !d.aborted {
		d.errorAt(d.position(n), format, args...)
	}
}

func (d *decoder) warnf(n *yaml.Node, code Code, format string, args ...any) {
	if !d.aborted {
		d.warnAt(d.position(n), code, format, args...)
	}
}

// abort reports an error and stops the decoding. From then on every node decodes as null and no further problems
// are recorded, so callers unwind without special checks.
func (d *decoder) abort(n *yaml.Node, format string, args ...any) {
	d.abortAt(d.position(n), format, args...)
}

func (d *decoder) abortAt(at descriptors.Position, format string, args ...any) {
	if !d.aborted {
		d.errorAt(at, format, args...)
	}
	d.aborted = true
}

var null = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// visit counts a node against maxWork and returns it, or its target if it is an alias.
func (d *decoder) visit(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.work += 1 + len(n.Value)/16
	if d.work > maxWork {
		d.abort(n, "with its aliases expanded the file is too large; look for an anchor that is used very often")
	}
	if d.aborted {
		return null
	}
	return n
}

// field is a name and its value in a mapping.
type field struct {
	name       string
	key, value *yaml.Node
}

// present reports whether the field exists and is not null.
func (f field) present() bool { return f.value != nil && !isNull(f.value) }

type fields []field

// get returns the field of that name. If there is none, the result is a field that is not present.
func (fs fields) get(name string) field {
	for _, f := range fs {
		if f.name == name {
			return f
		}
	}
	return field{name: name}
}

// describeYAML names a node's content for an error message.
func describeYAML(n *yaml.Node) string {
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

// list returns the items of a list, or nil if the field is absent.
func (d *decoder) list(f field) []*yaml.Node {
	if !f.present() {
		return nil
	}
	if f.value.Kind != yaml.SequenceNode {
		d.errorf(f.value, `%s must be a list, not %s; start each item with "- "`, f.name, describeYAML(f.value))
		return nil
	}
	return f.value.Content
}

// items is like list, but also accepts a single value in place of a list. It returns each item as a field with the
// name of f.
func (d *decoder) items(f field) fields {
	if !f.present() {
		return nil
	}
	if f.value.Kind != yaml.SequenceNode {
		return fields{f}
	}
	items := make(fields, 0, len(f.value.Content))
	for _, item := range f.value.Content {
		value := d.visit(item)
		if !d.aborted {
			items = append(items, field{name: f.name, key: f.key, value: value})
		}
	}
	return items
}
