package statsd

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// formatter writes statsd lines.
type formatter struct {
	// dogStatsd puts tags after the value. Plain statsd has no tags, so they are appended to the name as
	// .__key=value.
	dogStatsd  bool
	tags       map[string]string
	mogrifiers []mogrifier
}

// tagEscaper keeps a request's value from ending the tag that it is put in.
var tagEscaper = strings.NewReplacer(",", "_", "#", "_")

// line formats one metric. value includes the type, as in "3|c". Only the first matching mogrifier applies.
func (f formatter) line(name, value string) string {
	var tags []string
	for _, key := range slices.Sorted(maps.Keys(f.tags)) {
		if f.dogStatsd {
			tags = append(tags, key+":"+f.tags[key])
		} else {
			name += ".__" + key + "=" + f.tags[key]
		}
	}
	for _, m := range f.mogrifiers {
		groups := m.Pattern.FindStringSubmatchIndex(name)
		if groups == nil {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(m.Tags)) {
			tags = append(tags, key+":"+tagEscaper.Replace(m.expand(m.Tags[key], name, groups)))
		}
		name = m.expand(m.Name, name, groups)
		break
	}
	if len(tags) == 0 {
		return name + ":" + value
	}
	return name + ":" + value + "|#" + strings.Join(tags, ",")
}

// mogrifier is the term of envoyproxy/ratelimit for a rule that renames and tags the DogStatsD metrics
// that match a pattern. Name and the values of Tags refer to the pattern's groups as $0, $1 and so on.
type mogrifier struct {
	Pattern *regexp.Regexp    `json:"pattern"`
	Name    string            `json:"name"`
	Tags    map[string]string `json:"tags"`
}

func parseMogrifiers(text string, dogStatsd bool) ([]mogrifier, error) {
	var mogrifiers []mogrifier
	if err := json.Unmarshal([]byte(text), &mogrifiers); err != nil {
		return nil, fmt.Errorf("--statsd-mogrifiers: %w", err)
	}
	incomplete := slices.ContainsFunc(mogrifiers, func(m mogrifier) bool { return m.Pattern == nil || m.Name == "" })
	if !dogStatsd || incomplete {
		return nil, errors.New("--statsd-mogrifiers needs dogstatsd://, and each item a pattern and a name")
	}
	return mogrifiers, nil
}

var groupReference = regexp.MustCompile(`\$(\d+)`)

// expand fills in the groups that template refers to. It first rewrites $1 as ${1}, because regexp would
// read $1_x as a group named 1_x.
func (m mogrifier) expand(template, name string, groups []int) string {
	template = groupReference.ReplaceAllString(template, "$${$1}")
	return string(m.Pattern.ExpandString(nil, template, name, groups))
}
