package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

var (
	rateForm   = regexp.MustCompile(`^\s*(\d[\d_]*)\s*(?:/|\sper\s)\s*(\S.*?)\s*$`)
	windowForm = regexp.MustCompile(`^(\d*)\s*([a-zA-Z]+)$`)

	// unitAbbreviations are accepted beside the units' names.
	unitAbbreviations = map[string]descriptors.Unit{
		"s": descriptors.Second, "sec": descriptors.Second, "m": descriptors.Minute, "min": descriptors.Minute,
		"h": descriptors.Hour, "hr": descriptors.Hour, "d": descriptors.Day, "w": descriptors.Week,
		"mo": descriptors.Month, "y": descriptors.Year,
	}

	errWindowLength = errors.New("a window is a whole number of seconds, from one second to 10 years")
)

// parseRate parses the short form of a limit, such as "5/minute" or "100/15m".
func parseRate(text string) (descriptors.Limit, error) {
	parts := rateForm.FindStringSubmatch(text)
	if parts == nil {
		return descriptors.Limit{}, errors.New("write a whole number in plain digits, a slash and a window, as in 5/minute or 100/15m")
	}
	count, err := strconv.ParseUint(strings.ReplaceAll(parts[1], "_", ""), 10, 64)
	if err != nil || count > descriptors.MaxCount {
		return descriptors.Limit{}, fmt.Errorf("the number may be %d at most", uint64(descriptors.MaxCount))
	}
	limit, err := parseWindow(parts[2])
	if err == nil && !limit.Valid() {
		err = errWindowLength
	}
	limit.Count = count
	return limit, err
}

// parseWindow returns a limit that has only its unit and its multiplier.
func parseWindow(text string) (descriptors.Limit, error) {
	parts := windowForm.FindStringSubmatch(text)
	if parts == nil || parts[2] == "ms" {
		return parseDuration(text)
	}
	if parts[2] == "M" {
		return descriptors.Limit{}, errors.New("a capital M could be minutes or months; write the word out")
	}
	unit := unitByName(parts[2])
	if unit == 0 {
		return descriptors.Limit{}, fmt.Errorf("%s is not a unit%s", suggest.Quote(parts[2]), suggest.Hint(parts[2], unitNames))
	}
	if parts[1] == "" {
		return descriptors.Limit{Unit: unit, Multiplier: 1}, nil
	}
	multiplier, err := strconv.ParseUint(parts[1], 10, 32)
	if err != nil {
		return descriptors.Limit{}, errWindowLength
	}
	return descriptors.Limit{Unit: unit, Multiplier: uint32(multiplier)}, nil
}

// unitByName accepts a unit's name or abbreviation, in any case and in the plural. It returns 0 for other text.
func unitByName(name string) descriptors.Unit {
	name = strings.ToLower(name)
	if len(name) > 2 {
		name = strings.TrimSuffix(name, "s")
	}
	if i := slices.Index(unitNames, name); i >= 0 {
		return descriptors.Units[i]
	}
	return unitAbbreviations[name]
}

// parseDuration writes a window such as "1h30m" in the longest unit of which it is a multiple. It never chooses
// months or years, because those follow the calendar under the algorithm fixed.
func parseDuration(text string) (descriptors.Limit, error) {
	window, err := str2duration.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		return descriptors.Limit{}, fmt.Errorf("%s is not a window; write a unit or a duration, as in minute, 15m or 1h30m", suggest.Quote(text))
	}
	for _, unit := range []descriptors.Unit{descriptors.Week, descriptors.Day, descriptors.Hour, descriptors.Minute, descriptors.Second} {
		limit := descriptors.Limit{Unit: unit, Multiplier: 1}
		if window >= time.Second && window <= descriptors.MaxWindow && window%limit.Window() == 0 {
			limit.Multiplier = uint32(window / limit.Window())
			return limit, nil
		}
	}
	return descriptors.Limit{}, errWindowLength
}
