package payload

import (
	"net/url"
	"strings"
)

func scanForm(form string, fields wantedFields) bool {
	if strings.Count(form, "&")+strings.Count(form, ";") >= maxFormFields {
		return false
	}
	// A NUL byte means UTF-16, or a key that a parser written in C would cut short.
	if strings.Contains(form, "\x00") {
		return false
	}
	var key formKey
	for pair := range strings.SplitSeq(form, "&") {
		// Some parsers also split at semicolons, so a field on either side of one is ambiguous.
		hasSemicolon := strings.Contains(pair, ";")
		for part := range strings.SplitSeq(pair, ";") {
			rawKey, rawValue, _ := strings.Cut(part, "=")
			keyText, _ := url.QueryUnescape(rawKey)
			key.parse(keyText)
			for i := range fields {
				match := key.match(fields[i].Name)
				if match == noMatch {
					continue
				}
				value, err := url.QueryUnescape(rawValue)
				if match == uncertainMatch || hasSemicolon || err != nil {
					fields[i].ambiguous = true
				}
				fields[i].record(value)
			}
		}
	}
	return true
}

// formKey is the key of a form field, split into levels. Frameworks write nesting as user.email or as user[email].
type formKey struct {
	// levels has room for one level past maxDepth, which shows whether the key goes on. Any others are dropped.
	levels [maxDepth + 1]keyLevel
	depth  int
}

type keyLevel struct {
	name     string
	afterDot bool
}

// parse replaces the key with the one in text. It drops the spaces around each level, as some parsers do.
func (k *formKey) parse(text string) {
	text = strings.TrimSpace(text)
	for k.depth = 0; text != "" && k.depth < len(k.levels); k.depth++ {
		var level keyLevel
		if text[0] == '[' {
			level.name, text, _ = strings.Cut(text[1:], "]")
		} else {
			if k.depth > 0 {
				text, level.afterDot = strings.CutPrefix(text, ".")
			}
			end := strings.IndexAny(text, ".[")
			if end < 0 {
				end = len(text)
			}
			level.name = text[:end]
			text = text[end:]
		}
		level.name = strings.TrimSpace(level.name)
		k.levels[k.depth] = level
	}
}

type keyMatch int

const (
	noMatch keyMatch = iota
	exactMatch
	// uncertainMatch means that many frameworks would find a list or an object at the name, as with email[], or a
	// list on the way to it, as with user[0][email].
	uncertainMatch
)

// match compares the key with a field's dotted name.
func (k *formKey) match(name string) keyMatch {
	depth := 0
	for wanted := range strings.SplitSeq(name, ".") {
		switch {
		case depth == k.depth:
			return noMatch
		case depth == maxDepth:
			return uncertainMatch
		case strings.EqualFold(k.levels[depth].name, wanted):
			depth++
		case depth > 0 && isIndex(k.levels[depth].name):
			return uncertainMatch
		default:
			return noMatch
		}
	}
	switch {
	case depth == k.depth:
		return exactMatch
	case k.levels[depth].afterDot:
		return noMatch // To most parsers, email.domain is a field of its own.
	default:
		return uncertainMatch
	}
}

// isIndex reports whether a level is a position in a list: a number, or nothing.
func isIndex(level string) bool { return strings.TrimLeft(level, "0123456789") == "" }
