// Package suggest finds the word that was meant, for error messages.
package suggest

import (
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

const longest = 80

var folder = strings.NewReplacer("_", "", "-", "", " ", "")

// Closest returns the choice that word is a slip for, if there is one.
func Closest(word string, choices []string) (string, bool) {
	if word == "" || len(word) > longest {
		return "", false
	}
	word = strings.ToLower(folder.Replace(word))
	best, bestDistance := "", min((len(word)+2)/3, 3)+1
	for _, choice := range choices {
		if len(choice) > longest {
			continue
		}
		folded := strings.ToLower(folder.Replace(choice))
		distance := levenshtein.ComputeDistance(word, folded)
		if len(word) >= 3 && strings.HasPrefix(folded, word) { // "min", "requests"
			distance = min(distance, 1)
		}
		if distance < bestDistance && distance < len(word) {
			best, bestDistance = choice, distance
		}
	}
	return best, best != ""
}

// Hint ends a message about a wrong word with the closest choice, or else with what the choices are.
func Hint(word string, choices []string) string {
	const mostListed = 20
	if meant, ok := Closest(word, choices); ok {
		return "; did you mean " + meant + "?"
	}
	switch {
	case len(choices) == 0:
		return ""
	case len(choices) > mostListed:
		return "; expected one of " + strings.Join(choices[:mostListed], ", ") + ", ..."
	case len(choices) == 1:
		return "; expected " + choices[0]
	}
	return "; expected one of " + strings.Join(choices, ", ")
}

// Quote quotes a user's text, and cuts it short if it is long.
func Quote(text string) string {
	if len(text) > longest {
		return strconv.Quote(text[:longest]) + "..."
	}
	return strconv.Quote(text)
}
