package config

import (
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// nodeScope is what a node takes from the items above it in its file.
type nodeScope struct {
	settings *descriptors.Settings
	// depth is 1 for the top level.
	depth int
	// blankValue is the nearest value or value_regex field that is written but empty. Its key is nil if there is none.
	blankValue field
}

// addChildren decodes a descriptors list and adds its nodes to parent.
func (l *loader) addChildren(parent *descriptors.Node, list field, scope nodeScope) {
	for _, item := range l.list(list) {
		l.nodeCount++
		switch {
		case l.aborted:
			return
		case l.nodeCount > maxNodes:
			l.abort(item, "there are more than %d nodes, with aliases expanded", maxNodes)
		case scope.depth > descriptors.MaxDepth:
			l.abort(item, "descriptors go more than %d levels deep; look for an anchor that contains itself", descriptors.MaxDepth)
		default:
			l.addNode(parent, item, scope)
		}
	}
}

// addNode decodes one item of a descriptors list, with everything below it, and adds it to parent.
func (l *loader) addNode(parent *descriptors.Node, item *yaml.Node, scope nodeScope) {
	fs, ok := l.strictMapping(item, nodeFields)
	if !ok {
		return
	}
	n := &descriptors.Node{
		Key:            l.matchedText(fs.get("key")),
		Value:          l.matchedText(fs.get("value")),
		At:             l.position(item),
		Domain:         parent.Domain,
		Settings:       l.settings(fs, scope.settings),
		Metadata:       l.metadata(fs.get("metadata")),
		Exempt:         l.boolean(fs.get("exempt")),
		Shadow:         l.boolean(fs.get("shadow_mode")),
		Quota:          l.boolean(fs.get("quota_mode")),
		ShareThreshold: l.boolean(fs.get("share_threshold")),
		DetailedMetric: l.boolean(fs.get("detailed_metric")),
		ValueToMetric:  l.boolean(fs.get("value_to_metric")),
	}
	n.Limits = l.limits(fs, n)
	l.setRegex(fs.get("value_regex"), n)
	scope.settings = n.Settings
	scope.depth++
	if blank, found := blankValueField(n, fs); found {
		scope.blankValue = blank
	}

	existing := parent.Add(n)
	if n.Key == "" {
		l.errorf(item, "the node has no key; add the descriptor key that Envoy sends, as in key: remote_address")
	} else {
		l.checkNode(n, fs, scope)
	}
	children := fs.get("descriptors")
	if existing != nil && n.Key != "" {
		l.mergeNode(existing, n, len(l.list(children)) > 0)
		n = existing
	}
	l.addRoutes(fs.get("requests"), n)
	l.declarePenalty(fs.get("penalty"), n)
	l.declareGuard(fs.get("guards"), n)
	l.addChildren(n, children, scope)
}

// matchedText decodes text that requests are compared with. It reports special spaces, because one that cannot
// be seen would stop the text from matching and so switch a limit off. Only one between words may be meant.
func (l *loader) matchedText(f field) string {
	text := l.text(f)
	l.checkFinalLineBreak(f)
	const message = "%s is %s: " + specialSpaceHint
	if strings.Trim(text, specialSpaces) != text {
		l.errorf(f.value, message, f.name, suggest.Quote(text))
	} else if strings.ContainsAny(text, specialSpaces) {
		l.warnf(f.value, CodeSpecialSpace, message, f.name, suggest.Quote(text))
	}
	return text
}

// checkFinalLineBreak reports the line break that YAML leaves at the end of text written after | or >. Envoy sends
// none, so the text would never match.
func (l *loader) checkFinalLineBreak(f field) {
	isBlock := f.present() && f.value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	if isBlock && strings.HasSuffix(f.value.Value, "\n") {
		l.errorf(f.value, "%s ends in a line break, which no request has; write |- or >- in place of | or >", f.name)
	}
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
	l.checkFinalLineBreak(f)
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
