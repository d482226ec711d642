package config

import (
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// children reads a list of descriptors into parent.
func (l *loader) children(parent *descriptors.Node, list field, settings *descriptors.Settings, depth int) {
	for _, item := range l.list(list) {
		switch l.nodes++; {
		case l.gaveUp:
			return
		case l.nodes > maxNodes:
			l.giveUp(item, "there are more than %d nodes, with aliases expanded", maxNodes)
		case depth > maxDepth:
			l.giveUp(item, "descriptors go more than %d levels deep; look for an anchor that contains itself", maxDepth)
		default:
			l.node(parent, item, settings, depth)
		}
	}
}

func (l *loader) node(parent *descriptors.Node, item *yaml.Node, above *descriptors.Settings, depth int) {
	fs, ok := l.object(item, &nodeShape)
	if !ok {
		return
	}
	n := &descriptors.Node{
		Key:            l.matchedText(fs.get("key")),
		Value:          l.matchedText(fs.get("value")),
		At:             l.at(item),
		Settings:       l.settings(fs, above),
		Metadata:       l.metadata(fs.get("metadata")),
		Exempt:         l.flag(fs.get("exempt")),
		Shadow:         l.flag(fs.get("shadow_mode")),
		Quota:          l.flag(fs.get("quota_mode")),
		ShareThreshold: l.flag(fs.get("share_threshold")),
		DetailedMetric: l.flag(fs.get("detailed_metric")),
		ValueToMetric:  l.flag(fs.get("value_to_metric")),
	}
	n.Limits = l.limits(fs, n.Settings.Algorithm)
	l.regex(fs.get("value_regex"), n)

	switch twin := parent.Add(n); {
	case n.Key == "":
		l.errorf(item, "the node has no key; add the descriptor key that Envoy sends, as in key: remote_address")
	case twin != nil:
		l.errorf(item, "%s is given twice, here and at %s; keep one node, and list several limits on it under rate_limits", nameOf(n), twin.At)
	default:
		l.vet(n, fs)
	}
	l.guards(fs.get("guards"), n)
	l.children(n, fs.get("descriptors"), n.Settings, depth+1)
}

// matchedText is text that a request must equal, where a space that cannot be seen would switch a limit off.
func (l *loader) matchedText(f field) string {
	text := l.text(f)
	if strings.ContainsAny(text, oddSpaces) {
		l.warnf(f.value, "%s is %s: %s", f.name, suggest.Quote(text), oddSpaceMend)
	}
	return text
}

// nameOf says which node is meant where there are no line numbers, as in xDS.
func nameOf(n *descriptors.Node) string {
	if n.Parent.Parent == nil {
		return suggest.Quote(n.Label())
	}
	return suggest.Quote(n.Label()) + " under " + suggest.Quote(n.Parent.Path())
}

func (l *loader) regex(f field, n *descriptors.Node) {
	expression := l.text(f)
	if expression == "" {
		return
	}
	if n.Value != "" {
		l.errorf(f.key, "a node has value or value_regex, not both; remove one")
	}
	if l.regexes[expression] == nil {
		// Alone first: "a)(b" is no expression, but would pass inside the anchors.
		compiled, err := regexp.Compile(expression)
		if err == nil {
			compiled, err = regexp.Compile(`^(?:` + expression + `)$`)
		}
		if err != nil {
			l.errorf(f.value, "value_regex is not an RE2 expression: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
		}
		l.regexes[expression] = compiled
	}
	n.Value, n.Regex = expression, l.regexes[expression]
}

// vet reports fields that cannot do what they seem to on a node that has its place in the tree.
func (l *loader) vet(n *descriptors.Node, fs fields) {
	if n.ShareThreshold && !n.CoversMany() {
		l.errorf(fs.get("share_threshold").key, "share_threshold needs a value with * in it, a CIDR range or a value_regex; remove it, or widen the value")
	}
	if n.Exempt && (len(n.Limits) > 0 || len(l.list(fs.get("descriptors"))) > 0) {
		l.errorf(fs.get("exempt").key, "nothing on or below an exempt node is ever counted; remove exempt, or its limits and descriptors")
	}
	if n.Exempt && n.Shadow {
		l.errorf(fs.get("exempt").key, "an exemption cannot be tried in shadow_mode; remove one of the two")
	}

	value := fs.get("value")
	if !value.present() {
		return
	}
	switch kind, pattern := n.Domain.KeyType(n.Key).Kind, strings.Contains(n.Value, "*"); {
	case pattern && (kind == descriptors.Path || kind == descriptors.Email) && n.Value != strings.ToLower(n.Value):
		l.warnf(value.value, "this pattern never matches, because values of type %s are read in lower case; write %s",
			kind, suggest.Quote(strings.ToLower(n.Value)))
	case kind == descriptors.IP && n.Value != "" && !pattern && !n.IsAddress():
		l.warnf(value.value, "%s is not an address or a CIDR range, so it matches only that very text", suggest.Quote(n.Value))
	}
}
