package descriptors

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestParsePattern(t *testing.T) {
	for text, want := range map[string]string{
		"/": "/", "/*": "/*", "  post   /API//Login/ ": "POST /api/login", "GET Shop.Test.:8443/a/{Id}/*": "GET shop.test/a/{Id}/*",
		"orders:80/a": "orders./a", "[::1]:80/a": "[::1]/a", "/caf%C3%A9/é": "/caf%C3%A9/%C3%A9", "/v1/a:cancel": "/v1/a:cancel", "/100%": "/100%25",
		"/%3Aid.json/a%7Cb": "/%3Aid.json/a%7Cb",
	} {
		if p, err := ParsePattern(text); err != nil || p.String() != want {
			t.Errorf("%q is %q (%v), want %q", text, p.String(), err, want)
		}
	}
}

// naiveMatch turns a pattern into a regular expression. It shares no code with the index.
func naiveMatch(p Pattern, method, host string, segments []string) bool {
	parts := []string{"^"}
	for _, segment := range p.Segments {
		if segment.Param != "" {
			parts = append(parts, "/[0-9a-f]+")
		} else {
			parts = append(parts, "/"+asHex(segment.Literal))
		}
	}
	if p.Below {
		parts = append(parts, "(/.*)?")
	}
	var path strings.Builder
	for _, segment := range segments {
		path.WriteString("/" + asHex(segment))
	}
	methodFits := p.Method == "" || p.Method == method || p.Method+" "+method == "GET HEAD"
	return methodFits && (p.Host == "" || p.Host == host) && regexp.MustCompile(strings.Join(parts, "")+"$").MatchString(path.String())
}

func asHex(text string) string { return hex.EncodeToString([]byte(text)) }

// naiveRank returns a text that sorts the more specific of two matching patterns first.
func naiveRank(p Pattern, method string) string {
	var rank []byte
	add := func(isGeneral bool, specific, general byte) {
		if isGeneral {
			specific = general
		}
		rank = append(rank, specific)
	}
	for _, segment := range p.Segments {
		add(segment.Param != "", '1', '2')
	}
	add(p.Below, '0', '3')
	add(p.Host == "", '0', '1')
	add(p.Method == "", '0', '1')
	add(p.Method != method, '0', '1')
	return string(rank)
}

// compareWithNaive checks the parser, the index, Overlaps and Covers on some patterns and one request.
func compareWithNaive(t *testing.T, texts []string, method, host, path string) {
	var patterns []Pattern
	var index patternIndex[int]
	for _, text := range texts {
		p, err := ParsePattern(text)
		if err != nil {
			continue
		}
		again, err := ParsePattern(p.String())
		if err != nil || again.String() != p.String() || !slices.Equal(again.Segments, p.Segments) {
			t.Fatalf("%q is written as %q, and that is read as %q (%v)", text, p.String(), again.String(), err)
		}
		index.add(&p, len(patterns))
		patterns = append(patterns, p)
	}
	for r := range ambiguitiesOf(path).combinations() {
		line := requestLine{method: method, host: NormalizeHost(host), segments: r.appendSegments(nil, path)}
		var want []int
		for i, p := range patterns {
			if naiveMatch(p, method, line.host, line.segments) {
				want = append(want, i)
			}
		}
		slices.SortStableFunc(want, func(a, b int) int {
			return strings.Compare(naiveRank(patterns[a], method), naiveRank(patterns[b], method))
		})
		if got := index.appendMatches(nil, &line); !slices.Equal(got, want) {
			t.Fatalf("%q on %q: the index finds %v, want %v", texts, line, got, want)
		}
		for _, i := range want {
			for j := range patterns {
				matches := slices.Contains(want, j)
				if matches && !patterns[i].Overlaps(&patterns[j]) || !matches && patterns[j].Covers(&patterns[i]) {
					t.Fatalf("Overlaps or Covers is wrong about %s and %s, as %q shows", &patterns[i], &patterns[j], line)
				}
			}
		}
		if value := normalizePath(pathValue(line.segments)); !slices.ContainsFunc(line.segments, isDotSegment) && strings.Count(value, "/") != max(len(line.segments), 1) {
			t.Fatalf("the segments %q become the path %q", line.segments, value)
		}
	}
}

func TestIndexAgreesWithANaiveMatcher(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 1))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 1000 {
		var texts []string
		for range 12 {
			parts := []string{pick("", "", "GET ", "HEAD ", "POST ") + pick("", "", "a.test", "B.test:1")}
			for i := range random.IntN(4) {
				parts = append(parts, pick("a", "B", fmt.Sprintf("{p%d}", i)))
			}
			texts = append(texts, strings.Join(parts, "/")+pick("/", "/*"))
		}
		var path strings.Builder
		for range random.IntN(4) {
			path.WriteString(pick("/", "/", "/", "//", "%2f", `\`) + pick("a", "A", "b", "%62", "c", "a;x"))
		}
		compareWithNaive(t, texts, pick("GET", "HEAD", "POST"), pick("a.test", "b.test.:80", "c.test"), path.String())
	}
}

func FuzzPatterns(f *testing.F) {
	f.Add("/a/*\nGET /a/{x}\nshop.test/a/b\n/{x}/b/*", "HEAD", "Shop.test:80", "/a/B")
	f.Add("/a/%62\nPOST [::1]:1/a\n/é", "POST", "[::1]", "//a;x%2F%62\\#c")
	f.Fuzz(func(t *testing.T, patterns, method, host, path string) {
		if len(patterns) > 400 || len(path) > 100 || method == "" {
			return
		}
		compareWithNaive(t, strings.Split(patterns, "\n"), method, host, path)
	})
}
