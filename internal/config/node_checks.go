package config

import (
	"regexp"
	"strings"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

// checkNode reports a node that would not do what it seems to. The node must have been given to its parent's
// Add, because that determines how it matches.
func (l *loader) checkNode(n *descriptors.Node, fs fields, scope nodeScope) {
	l.checkConflicts(n, fs)
	l.checkReplacedSiblings(n)
	l.checkBlankValue(n, scope.blankValue)
	l.warnOfEmptyFields(fs)
	if value := fs.get("value"); value.present() {
		l.checkValue(n, value)
	}
	if n.Key == descriptors.ReleaseTokenKey && n.Parent == n.Domain.Root {
		l.errorf(fs.get("key").value, "a descriptor that starts with %s gives hits back and is never limited; choose another key", n.Key)
	}
	if n.IsTopLevel() && n.Domain.Key(n.Key).IsAttribute() {
		l.errorf(fs.get("key").value, "%s is from the record of an entry above it, so put this node below the key that names the client", suggest.Quote(n.Key))
	}
	if n.Key == descriptors.RequestKey || n.Key == descriptors.AbsentAddressKey {
		l.errorf(fs.get("key").value, "rls uses the key %s for the facts of a request; choose another", n.Key)
	}
}

// warnOfEmptyFields reports a limit or a guard that is begun and not written. A null that is spelled out is left
// alone, because generators write that for every field that they do not use.
func (l *loader) warnOfEmptyFields(fs fields) {
	for _, name := range []string{"rate_limit", "rate_limits", "guards", "penalty"} {
		if f := fs.get(name); f.key != nil && !f.present() && f.value.Value == "" {
			l.warnf(f.key, CodeIgnoredField, "%s is empty, and so has no effect; fill it in, or remove it", name)
		}
	}
}

// checkConflicts reports fields that contradict each other.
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

// blankValueField returns the value or value_regex field of a node that has neither, but where one is written.
func blankValueField(n *descriptors.Node, fs fields) (field, bool) {
	if strings.TrimSpace(n.Value) != "" {
		return field{}, false
	}
	f := fs.get("value")
	if f.key == nil {
		f = fs.get("value_regex")
	}
	return f, f.key != nil
}

// checkBlankValue reports an empty value on or above a node that lifts limits. An unset template variable leaves
// such a value, and it would lift them for every client. Elsewhere an empty value is allowed, because generators
// write it to mean any value.
func (l *loader) checkBlankValue(n *descriptors.Node, blank field) {
	if blank.key == nil {
		return
	}
	const message = "%s is empty, so the rule on line %d %s for every value; give the value, or remove this field if every value is meant"
	replaces := replacesAny(n.Limits)
	switch {
	case n.Exempt:
		l.errorf(blank.key, message, blank.name, n.At.Line, "would be an exemption")
	case replaces && n.Limits[0].Unlimited:
		l.errorf(blank.key, message, blank.name, n.At.Line, "would switch other limits off")
	case replaces:
		l.warnf(blank.key, CodeEmptyValue, message, blank.name, n.At.Line, "replaces other limits")
	}
}

// addressLike matches text that was surely meant as an address or a range, and not as a name such as "unknown".
var addressLike = regexp.MustCompile(`^\s*(\d+\.|\[?[0-9a-fA-F]*:)[0-9a-fA-F.:/,\s\]-]*$`)

// checkValue reports a value that will not match what it seems to.
func (l *loader) checkValue(n *descriptors.Node, value field) {
	keyType := n.Domain.KeyType(n.Key)
	if strings.Contains(n.Value, "*") {
		l.checkPattern(n, keyType, value)
		return
	}
	if keyType.Kind != descriptors.IP || n.Value == "" || n.IsAddress() || isStandIn(n.Value) {
		return
	}
	if addressLike.MatchString(n.Value) {
		l.errorf(value.value, "%s is not one address or CIDR range, so no client would match it; write it as in 192.0.2.1 or 192.0.2.0/24", suggest.Quote(n.Value))
	} else {
		l.warnf(value.value, CodeUnmatchableValue, "%s is not an address or a CIDR range, so it matches only that very text", suggest.Quote(n.Value))
	}
}

// isStandIn reports whether a value is one that rls puts in place of a request's.
func isStandIn(value string) bool {
	return value == descriptors.NoneValue || value == descriptors.UnreadableValue
}

// maxComparedPatterns bounds the search for hidden patterns, which can cost the square of the number of siblings.
const maxComparedPatterns = 1000

func (l *loader) checkPattern(n *descriptors.Node, keyType descriptors.KeyType, value field) {
	lowerCase := strings.ToLower(n.Value)
	switch keyType.Kind {
	case descriptors.Path:
		if normalized := keyType.Normalize(lowerCase); normalized != n.Value {
			l.errorf(value.value, "this pattern never matches, because a path is read in lower case, decoded, and with no query or final slash; write %s",
				suggest.Quote(normalized))
		}
	case descriptors.Email:
		if lowerCase != n.Value {
			l.errorf(value.value, "this pattern never matches, because an e-mail address is read in lower case; write %s", suggest.Quote(lowerCase))
		}
	case descriptors.Wallet:
		if strings.HasPrefix(lowerCase, "0x") && lowerCase != n.Value {
			l.warnf(value.value, CodeUnmatchableValue, "this pattern matches no address of 40 hex digits, because those are read in lower case; write %s",
				suggest.Quote(lowerCase))
		}
	case descriptors.Phone:
		if strings.Trim(n.Value, "0123456789*") != "" {
			l.errorf(value.value, "this pattern never matches, because a phone number is read as its digits alone; write it as in 44*")
		}
	case descriptors.IP, descriptors.Secret, descriptors.Text:
	}
	if len(n.Parent.Children) > maxComparedPatterns {
		return
	}
	if wider := n.HiddenBy(); wider != nil {
		l.warnf(value.value, CodeShadowedRule, "%s at %s comes first and matches all that this pattern does; put this node before it",
			suggest.Quote(wider.Value), wider.At)
	}
}
