package config

import (
	"math"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
	"rls/internal/suggest"
)

const maxLimitsPerNode = 8

// unitNames are the values that the unit field accepts.
var unitNames = func() (names []string) {
	for _, unit := range descriptors.Units {
		names = append(names, unit.String())
	}
	return names
}()

// limits decodes the rate_limit or rate_limits among the fields of n.
func (l *loader) limits(node fields, n *descriptors.Node) []descriptors.Limit {
	one := node.get("rate_limit")
	many := node.get("rate_limits")
	items := l.list(many)
	switch {
	case one.present() && many.present():
		l.errorf(many.key, "a node has rate_limit or rate_limits, not both; move the one into the list")
	case one.present() && one.value.Kind == yaml.SequenceNode:
		l.errorf(one.key, "rate_limit takes one limit; for a list, write rate_limits")
	case one.present():
		items = []*yaml.Node{one.value}
	case len(items) > maxLimitsPerNode:
		l.errorf(many.key, "a node may have %d limits, and this one has %d", maxLimitsPerNode, len(items))
		return nil
	}

	var limits []descriptors.Limit
	for _, item := range items {
		limit, ok := l.limit(item, n)
		if !ok {
			continue
		}
		switch {
		case limit.Unlimited && len(items) > 1:
			l.errorf(item, "unlimited cannot stand beside other limits; remove it")
		case indexOfWindow(limits, limit) >= 0:
			l.errorf(item, "another limit of this node has the same window; keep the lower one, or set shadow: true on the one to try")
		default:
			limits = append(limits, limit)
		}
	}
	return limits
}

// limit decodes one limit of n, which is a rate such as 5/minute or a mapping. It reports false if the result
// is not usable.
func (l *loader) limit(item *yaml.Node, n *descriptors.Node) (descriptors.Limit, bool) {
	if short := l.visit(item); short.Kind == yaml.ScalarNode && !isNull(short) {
		if strings.EqualFold(short.Value, "unlimited") {
			return descriptors.Limit{Unlimited: true}, true
		}
		limit := l.rate(field{name: "rate", value: short})
		return limit, limit.Valid()
	}
	fs, ok := l.strictMapping(item, limitFields)
	if !ok {
		return descriptors.Limit{}, false
	}

	errorsBefore := l.errorCount
	var limit descriptors.Limit
	switch {
	case l.boolean(fs.get("unlimited")):
		limit = l.unlimited(fs)
	case fs.get("rate").present():
		l.rejectBesideRate(fs)
		limit = l.rate(fs.get("rate"))
	default:
		limit = l.longForm(item, fs)
	}
	limit.Name = l.text(fs.get("name"))
	limit.Shadow = l.boolean(fs.get("shadow"))
	limit.Replaces = l.replaces(fs.get("replaces"), n, &limit)
	if limit.Unlimited {
		return limit, true
	}

	limit.Algorithm = choose(&l.decoder, fs.get("algorithm"), "", algorithms...)
	burst := fs.get("burst")
	limit.Burst = l.number(burst, 1, descriptors.MaxCount, 0)
	// An invalid count also decodes as 0, so 0 is reported only if the limit has no other error.
	switch {
	case limit.Burst > 0 && n.Settings.AlgorithmOf(&limit) != descriptors.TokenBucket:
		l.errorf(burst.key, "burst goes only with algorithm: token_bucket; set that here or on the node, or remove burst")
	case limit.Burst > 0 && limit.Count == 0 && l.errorCount == errorsBefore:
		l.errorf(burst.key, "a bucket with requests_per_unit 0 would never fill again; raise it, or remove burst")
	}
	return limit, limit.Valid()
}

// rate decodes the short form. The result is not valid after an error.
func (l *loader) rate(f field) descriptors.Limit {
	errorsBefore := l.errorCount
	text := l.text(f)
	limit, err := parseRate(text)
	if err == nil {
		return limit
	}
	if strings.ContainsAny(text, specialSpaces) {
		l.errorf(f.value, "%s is not a rate: %s", suggest.Quote(text), specialSpaceHint)
	} else if l.errorCount == errorsBefore {
		l.errorf(f.value, "%s is not a rate: %v", suggest.Quote(text), err)
	}
	return descriptors.Limit{}
}

func (l *loader) rejectBesideRate(fs fields) {
	for _, name := range []string{"requests_per_unit", "unit", "unit_multiplier"} {
		if f := fs.get(name); f.present() {
			l.errorf(f.key, "rate already gives the number and the window; remove %s, or rate", name)
		}
	}
}

func (l *loader) unlimited(fs fields) descriptors.Limit {
	unit := fs.get("unit")
	count := fs.get("requests_per_unit")
	hasCount := l.number(count, 0, descriptors.MaxCount, 0) > 0
	if rate := fs.get("rate"); rate.present() {
		l.errorf(rate.key, "an unlimited rule has no rate; remove rate, or unlimited")
	} else if slices.Contains(unitNames, strings.ToLower(l.text(unit))) {
		l.errorf(unit.key, "an unlimited rule has no unit; remove unit, or unlimited")
	} else if hasCount {
		l.warnf(count.key, CodeIgnoredField, "requests_per_unit is ignored beside unlimited: true; remove one")
	}
	for _, ignored := range []field{fs.get("unit_multiplier"), fs.get("burst"), fs.get("algorithm")} {
		if ignored.present() {
			l.warnf(ignored.key, CodeIgnoredField, "%s is ignored beside unlimited: true; remove one", ignored.name)
		}
	}
	return descriptors.Limit{Unlimited: true}
}

// longForm decodes a limit's requests_per_unit, unit and unit_multiplier.
func (l *loader) longForm(item *yaml.Node, fs fields) descriptors.Limit {
	unit := fs.get("unit")
	count := fs.get("requests_per_unit")
	multiplier := fs.get("unit_multiplier")
	if !unit.present() && !count.present() {
		l.errorf(item, "the limit has no rate; add one, as in rate: 5/minute")
		return descriptors.Limit{}
	}
	if !unit.present() {
		l.errorf(item, "the limit has no unit; add one of %s", strings.Join(unitNames, ", "))
	}
	limit := descriptors.Limit{
		Count:      l.number(count, 0, descriptors.MaxCount, 0),
		Unit:       l.unit(unit),
		Multiplier: uint32(l.number(multiplier, 1, math.MaxUint32, 1)),
	}
	if limit.Unit != 0 && !limit.Valid() {
		l.errorf(multiplier.value, "a window may be 10 years at most, and this is %s", limit.Period())
	}
	// An unknown field may be a misspelled requests_per_unit, and has been reported already.
	if !count.present() && !hasUnknownField(fs, limitFields) {
		l.warnf(item, CodeMissingCount, "the limit has no requests_per_unit, so it is 0 and refuses every request; write the number")
	}
	return limit
}

// unit returns 0 if the field is absent or invalid.
func (l *loader) unit(f field) descriptors.Unit {
	return unitByName(choose(&l.decoder, f, "", unitNames...))
}
