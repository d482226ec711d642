package config

import (
	"math"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"rls/internal/descriptors"
)

const (
	maxCount         = 1 << 53
	maxLimitsPerNode = 8
)

var unitNames = func() (names []string) {
	for _, unit := range descriptors.Units {
		names = append(names, unit.String())
	}
	return names
}()

// limits reads a node's rate_limit or rate_limits.
func (l *loader) limits(node fields, algorithm descriptors.Algorithm) []descriptors.Limit {
	one, many := node.get("rate_limit"), node.get("rate_limits")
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
		limit, ok := l.limit(item, algorithm)
		switch {
		case !ok:
		case limit.Unlimited && len(items) > 1:
			l.errorf(item, "unlimited cannot stand beside other limits; remove it")
		case slices.ContainsFunc(limits, func(other descriptors.Limit) bool { return other.Window() == limit.Window() }):
			l.errorf(item, "another limit of this node has the same window; keep the lower one")
		default:
			limits = append(limits, limit)
		}
	}
	return limits
}

func (l *loader) limit(item *yaml.Node, algorithm descriptors.Algorithm) (descriptors.Limit, bool) {
	fs, ok := l.object(item, &limitShape)
	if !ok {
		return descriptors.Limit{}, false
	}
	errorsBefore := l.errors
	unit, count, burst := fs.get("unit"), fs.get("requests_per_unit"), fs.get("burst")
	limit := descriptors.Limit{Name: l.text(fs.get("name")), Unlimited: l.flag(fs.get("unlimited")), Count: l.number(count, 0, maxCount, 0)}
	limit.Replaces = l.replaces(fs.get("replaces"), limit.Name)

	if limit.Unlimited {
		if slices.Contains(unitNames, strings.ToLower(l.text(unit))) {
			l.errorf(unit.key, "an unlimited rule has no unit; remove unit, or unlimited")
		} else if limit.Count > 0 {
			l.warnf(count.key, "requests_per_unit is ignored beside unlimited: true; remove one")
		}
		return descriptors.Limit{Unlimited: true, Name: limit.Name, Replaces: limit.Replaces}, true
	}

	if !unit.present() {
		l.errorf(item, "the limit has no unit; add one of %s", strings.Join(unitNames, ", "))
	}
	if i := slices.Index(unitNames, choose(&l.reader, unit, "", unitNames...)); i >= 0 {
		limit.Unit = descriptors.Units[i]
	}
	multiplier := fs.get("unit_multiplier")
	limit.Multiplier = uint32(l.number(multiplier, 1, math.MaxUint32, 1))
	if limit.Unit != 0 && !limit.Valid() {
		l.errorf(multiplier.value, "a window may be 10 years at most, and this is %s", limit.Period())
	}
	if !count.present() && len(fs) == countKnown(fs, &limitShape) {
		l.warnf(item, "the limit has no requests_per_unit, so it is 0 and refuses every request; write the number")
	}

	switch limit.Burst = l.number(burst, 1, maxCount, 0); {
	case limit.Burst > 0 && algorithm != descriptors.TokenBucket:
		l.errorf(burst.key, "burst goes only with algorithm: token_bucket; set that on the node, or remove burst")
	case limit.Burst > 0 && limit.Count == 0 && l.errors == errorsBefore:
		l.errorf(burst.key, "a bucket with requests_per_unit 0 would never fill again; raise it, or remove burst")
	}
	return limit, limit.Valid()
}

// countKnown lets a misspelt field be reported once, and not again as a missing one.
func countKnown(fs fields, s *shape) (n int) {
	for _, f := range fs {
		if slices.Contains(s.fields, f.name) || slices.Contains(toleratedFields, f.name) {
			n++
		}
	}
	return n
}

func (l *loader) replaces(f field, own string) (names []string) {
	for _, item := range l.list(f) {
		fs, ok := l.object(item, &replacesShape)
		switch name := l.text(fs.get("name")); {
		case !ok:
		case name == "":
			l.errorf(item, "an item of replaces needs the name of the limit that it replaces")
		case name == own:
			l.errorf(item, "a limit cannot replace its own name; name the other limit")
		default:
			names = append(names, name)
		}
	}
	return names
}

// guards refuses a limit under which a few clients could use up a budget that all share.
func (l *loader) guards(f field, n *descriptors.Node) {
	if !f.present() {
		return
	}
	fs, ok := l.object(f.value, &guardsShape)
	if ok && !fs.get("budget").present() {
		l.errorf(f.key, "guards needs a budget: the number of requests an hour that all clients share")
	}
	budget, clients := l.number(fs.get("budget"), 1, maxCount, 0), l.number(fs.get("min_clients"), 1, maxCount, 10)
	if budget == 0 {
		return
	}
	each := math.Inf(1)
	for _, limit := range n.Limits {
		if !limit.Unlimited && !n.Shadow {
			each = min(each, mostInAnHour(limit, n.Settings.Algorithm))
		}
	}
	switch {
	case math.IsInf(each, 1):
		l.errorf(f.key, "this node enforces no limit, so one client could use up the budget of %d an hour; give it one, or remove guards", budget)
	case each*float64(clients) > float64(budget):
		l.errorf(f.key, "%d clients could send %.0f in an hour, over the budget of %d; allow each at most %d an hour, or raise the budget",
			clients, each*float64(clients), budget, budget/clients)
	}
}

func mostInAnHour(limit descriptors.Limit, algorithm descriptors.Algorithm) float64 {
	count, windows := float64(limit.Count), float64(time.Hour)/float64(limit.Window())
	switch algorithm {
	case descriptors.Fixed: // an hour can straddle a boundary
		return count * (math.Ceil(windows) + 1)
	case descriptors.TokenBucket:
		return float64(limit.BucketSize()) + math.Floor(count*windows)
	default:
		return count * math.Ceil(windows)
	}
}
