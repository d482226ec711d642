package descriptors

import (
	"slices"
	"strings"
)

// glob is a pattern cut at its stars, each of which stands for any text.
type glob []string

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

// globIndex finds the first of many patterns that matches, without trying them all: a pattern is
// filed under its literal start and end.
type globIndex struct {
	shapes []globShape
	byEnds map[[2]string][]*Node // each list in file order
}

type globShape struct{ start, end int }

func (x *globIndex) add(n *Node) {
	start, end := n.glob[0], n.glob[len(n.glob)-1]
	if shape := (globShape{len(start), len(end)}); !slices.Contains(x.shapes, shape) {
		x.shapes = append(x.shapes, shape)
	}
	if x.byEnds == nil {
		x.byEnds = map[[2]string][]*Node{}
	}
	x.byEnds[[2]string{start, end}] = append(x.byEnds[[2]string{start, end}], n)
}

func (x *globIndex) first(text string) *Node {
	var best *Node
	for _, shape := range x.shapes {
		if shape.start+shape.end > len(text) {
			continue
		}
		for _, n := range x.byEnds[[2]string{text[:shape.start], text[len(text)-shape.end:]}] {
			if n.glob.matches(text) {
				best = earlier(best, n)
				break
			}
		}
	}
	return best
}

func earlier(a, b *Node) *Node {
	if a == nil || b != nil && b.order < a.order {
		return b
	}
	return a
}
