package descriptors

import (
	"slices"
	"strings"
)

// glob is a pattern, stored as the literal parts between its stars. Each star matches any text.
type glob []string

func parseGlob(pattern string) glob { return strings.Split(pattern, "*") }

func (g glob) matches(text string) bool {
	if len(g) == 1 {
		return text == g[0]
	}
	text, ok := strings.CutPrefix(text, g[0])
	if !ok {
		return false
	}
	text, ok = strings.CutSuffix(text, g[len(g)-1])
	for _, part := range g[1 : len(g)-1] {
		if !ok {
			break
		}
		_, text, ok = strings.Cut(text, part)
	}
	return ok
}

// globIndex finds the first of many patterns that matches a text without trying them all. It groups
// the patterns by their literal prefix and suffix, so a search costs one map lookup for each distinct
// pair of prefix and suffix lengths.
type globIndex struct {
	lengths   []affixLengths
	byAffixes map[affixes][]*Node // Each list is in file order.
}

// affixes are the literal text before the first star of a pattern and after its last.
type affixes struct{ prefix, suffix string }

type affixLengths struct{ prefix, suffix int }

func (x *globIndex) add(n *Node) {
	key := affixes{prefix: n.glob[0], suffix: n.glob[len(n.glob)-1]}
	lengths := affixLengths{prefix: len(key.prefix), suffix: len(key.suffix)}
	if !slices.Contains(x.lengths, lengths) {
		x.lengths = append(x.lengths, lengths)
	}
	if x.byAffixes == nil {
		x.byAffixes = map[affixes][]*Node{}
	}
	x.byAffixes[key] = append(x.byAffixes[key], n)
}

// firstMatch returns the first node in file order whose pattern matches text, or nil.
func (x *globIndex) firstMatch(text string) *Node {
	var first *Node
	for _, lengths := range x.lengths {
		if lengths.prefix+lengths.suffix > len(text) {
			continue
		}
		key := affixes{prefix: text[:lengths.prefix], suffix: text[len(text)-lengths.suffix:]}
		for _, n := range x.byAffixes[key] {
			if n.glob.matches(text) {
				first = firstInFile(first, n)
				break
			}
		}
	}
	return first
}

// firstInFile returns whichever of two siblings was added first. Either may be nil.
func firstInFile(a, b *Node) *Node {
	if a == nil || b != nil && b.order < a.order {
		return b
	}
	return a
}
