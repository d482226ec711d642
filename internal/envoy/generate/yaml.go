package generate

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	plainText = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_./-]*$`)
	// keyword matches the words that some YAML parser reads as a boolean, a number or null.
	keyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null|nan|inf|infinity)$`)
)

// quote returns text as a YAML string. Every escape that Go writes for valid UTF-8 means the same in YAML.
func quote(text string) string {
	if plainText.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// quoteFolded is like quote, but keeps the line breaks of text in the YAML, where each then reads as a space.
func quoteFolded(text string) string {
	lines := strings.Split(text, "\n")
	if len(lines) == 1 {
		return quote(text)
	}
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return `"` + strings.Join(lines, "\n    ") + `"`
}

// escape returns text as it is written between double quotes.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// indent puts spaces before each line.
func indent(spaces int, text string) string {
	margin := strings.Repeat(" ", spaces)
	return margin + strings.ReplaceAll(text, "\n", "\n"+margin)
}

// listItem makes a mapping an item of a list. The comments at its start stay above the dash.
func listItem(mapping string) string {
	if strings.HasPrefix(mapping, "#") {
		comment, rest, _ := strings.Cut(mapping, "\n")
		return comment + "\n" + listItem(rest)
	}
	return "- " + strings.ReplaceAll(mapping, "\n", "\n  ")
}
