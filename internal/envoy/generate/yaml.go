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
