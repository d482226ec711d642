// Package suggest builds the "did you mean" part of error messages.
package suggest

import (
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxLength is the longest text, in bytes, that is compared or quoted in full.
const maxLength = 80

var separatorRemover = strings.NewReplacer("_", "", "-", "", " ", "")

// normalize removes differences of case and separators, so that rateLimit equals rate_limit.
func normalize(word string) string { return strings.ToLower(separatorRemover.Replace(word)) }

// Closest returns the choice of which word is most likely a misspelling, if any is close enough.
func Closest(word string, choices []string) (string, bool) {
	if word == "" || len(word) > maxLength {
		return "", false
	}
	word = normalize(word)
	// Allow one edit for every three characters, and three at most.
	maxDistance := min((len(word)+2)/3, 3)
	best := ""
	bestDistance := maxDistance + 1
	for _, choice := range choices {
		if len(choice) > maxLength {
			continue
		}
		normalized := normalize(choice)
		distance := levenshtein.ComputeDistance(word, normalized)
		if len(word) >= 3 && strings.HasPrefix(normalized, word) {
			// An abbreviation, such as "min" or "requests", counts as one edit.
			distance = min(distance, 1)
		}
		if distance < bestDistance && distance < len(word) {
			best = choice
			bestDistance = distance
		}
	}
	return best, best != ""
}

// Hint returns the ending for a message about a wrong word. It names the closest choice, or lists the choices if
// none is close.
func Hint(word string, choices []string) string {
	const maxListed = 20
	if meant, ok := Closest(word, choices); ok {
		return "; did you mean " + meant + "?"
	}
	switch {
	case len(choices) == 0:
		return ""
	case len(choices) > maxListed:
		return "; expected one of " + strings.Join(choices[:maxListed], ", ") + ", ..."
	case len(choices) == 1:
		return "; expected " + choices[0]
	}
	return "; expected one of " + strings.Join(choices, ", ")
}

// Quote quotes a user's text for a message, and truncates it if it is long.
func Quote(text string) string {
	if len(text) > maxLength {
		return strconv.Quote(text[:maxLength]) + "..."
	}
	return strconv.Quote(text)
}
