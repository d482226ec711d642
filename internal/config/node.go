package config

import (
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// addChildren decodes a descriptors list and adds its nodes to parent. depth is 1 for the top level.
func (l *loader) addChildren(parent *descriptors.Node, list field, settings *descriptors.Settings, depth int) {
	for _, item := range l.list(list) {
		l.nodeCount++
		switch {
		case l.aborted:
			return
		case l.nodeCount > maxNodes:
			l.abort(item, "there are more than %d nodes, with aliases expanded", maxNodes)
		case depth > descriptors.MaxDepth:
			l.abort(item, "descriptors go more than %d levels deep; look for an anchor that contains itself", descriptors.MaxDepth)
		default:
			l.addNode(parent, item, settings, depth)
		}
	}
}

// addNode decodes one item of a descriptors list, with everything below it, and adds it to parent.
func (l *loader) addNode(parent *descriptors.Node, item *yaml.Node, inherited *descriptors.Settings, depth int) {
	fs, ok := l.strictMapping(item, nodeFields)
	if !ok {
		return
	}
	n := &descriptors.Node{
		Key:            l.matchedText(fs.get("key")),
		Value:          l.matchedText(fs.get("value")),
		At:             l.position(item),
		Settings:       l.settings(fs, inherited),
		Metadata:       l.metadata(fs.get("metadata")),
		Exempt:         l.boolean(fs.get("exempt")),
		Shadow:         l.boolean(fs.get("shadow_mode")),
		Quota:          l.boolean(fs.get("quota_mode")),
		ShareThreshold: l.boolean(fs.get("share_threshold")),
		DetailedMetric: l.boolean(fs.get("detailed_metric")),
		ValueToMetric:  l.boolean(fs.get("value_to_metric")),
	}
	n.Limits = l.limits(fs, n.Settings.Algorithm)
	l.setRegex(fs.get("value_regex"), n)

	duplicate := parent.Add(n)
	switch {
	case n.Key == "":
		l.errorf(item, "the node has no key; add the descriptor key that Envoy sends, as in key: remote_address")
	case duplicate != nil:
		l.errorf(item, "%s is given twice, here and at %s; keep one node, and list several limits on it under rate_limits", describeNode(n), duplicate.At)
	default:
		l.checkConflicts(n, fs)
		l.checkValue(n, fs.get("value"))
	}
	l.checkGuards(fs.get("guards"), n)
	l.addChildren(n, fs.get("descriptors"), n.Settings, depth+1)
}

// matchedText decodes text that requests are compared with. It warns about special spaces, because one that cannot
// be seen would stop the text from matching and so switch a limit off.
func (l *loader) matchedText(f field) string {
	text := l.text(f)
	if strings.ContainsAny(text, specialSpaces) {
		l.warnf(f.value, CodeSpecialSpace, "%s is %s: %s", f.name, suggest.Quote(text), specialSpaceHint)
	}
	return text
}

// describeNode names a node in a message, so that it can be found in a source without line numbers, such as xDS.
func describeNode(n *descriptors.Node) string {
	if n.Parent.Parent == nil {
		return suggest.Quote(n.Label())
	}
	return suggest.Quote(n.Label()) + " under " + suggest.Quote(n.Parent.Path())
}

// setRegex compiles the value_regex field, if there is one, and stores it in n.
func (l *loader) setRegex(f field, n *descriptors.Node) {
	expression := l.text(f)
	if expression == "" {
		return
	}
	if n.Value != "" {
		l.errorf(f.key, "a node has value or value_regex, not both; remove one")
	}
	if l.regexCache[expression] == nil {
		compiled, err := compileAnchored(expression)
		if err != nil {
			l.errorf(f.value, "value_regex is not an RE2 expression: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
		}
		l.regexCache[expression] = compiled
	}
	n.Value = expression
	n.Regex = l.regexCache[expression]
}

// compileAnchored compiles an expression that must match a whole value.
func compileAnchored(expression string) (*regexp.Regexp, error) {
	// Check the expression alone first. "a)(b" is invalid, but would compile inside the group below.
	if _, err := regexp.Compile(expression); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?:` + expression + `)$`)
}

// checkConflicts reports fields that contradict each other. The node must have been added to the tree, because
// that determines how it matches.
func (l *loader) checkConflicts(n *descriptors.Node, fs fields) {
	if n.ShareThreshold && !n.CoversMany() {
		l.errorf(fs.get("share_threshold").key, "share_threshold needs a value with * in it, a CIDR range or a value_regex; remove it, or widen the value")
	}
	if n.Exempt && (len(n.Limits) > 0 || len(l.list(fs.get("descriptors"))) > 0) {
		l.errorf(fs.get("exempt").key, "nothing on or below an exempt node is ever counted; remove exempt, or its limits and descriptors")
	}
	if n.Exempt && n.Shadow {
		l.errorf(fs.get("exempt").key, "an exemption cannot be tried in shadow_mode; remove one of the two")
	}
}

// checkValue warns about a value that will not match what it seems to, given the type of its key.
func (l *loader) checkValue(n *descriptors.Node, value field) {
	if !value.present() {
		return
	}
	kind := n.Domain.KeyType(n.Key).Kind
	isPattern := strings.Contains(n.Value, "*")
	switch {
	case isPattern && (kind == descriptors.Path || kind == descriptors.Email) && n.Value != strings.ToLower(n.Value):
		l.warnf(value.value, CodeUnmatchableValue, "this pattern never matches, because values of type %s are read in lower case; write %s",
			kind, suggest.Quote(strings.ToLower(n.Value)))
	case kind == descriptors.IP && n.Value != "" && !isPattern && !n.IsAddress():
		l.warnf(value.value, CodeUnmatchableValue, "%s is not an address or a CIDR range, so it matches only that very text", suggest.Quote(n.Value))
	}
}
