package config

import (
	"math"
	"time"

	"rls/internal/descriptors"
)

// defaultMinClients applies when guards has no min_clients.
const defaultMinClients = 10

// guard is a node's promise that min_clients clients cannot exceed an hourly budget that all clients share.
type guard struct {
	node            *descriptors.Node
	at              descriptors.Position
	budget, clients uint64
}

// declareGuard decodes a node's guards field. It is checked once the whole tree is known, because a rule in any
// file may replace the node's limits.
func (l *loader) declareGuard(f field, n *descriptors.Node) {
	if !f.present() {
		return
	}
	fs, ok := l.strictMapping(f.value, guardsFields)
	if ok && !fs.get("budget").present() {
		l.errorf(f.key, "guards needs a budget: the number of requests an hour that all clients share")
	}
	budget := l.number(fs.get("budget"), 1, descriptors.MaxCount, 0)
	clients := l.number(fs.get("min_clients"), 1, descriptors.MaxCount, defaultMinClients)
	if budget > 0 {
		l.guards = append(l.guards, guard{node: n, at: l.position(f.key), budget: budget, clients: clients})
	}
}

// checkGuards reports each guard whose node does not keep its promise.
func (l *loader) checkGuards() {
	replaced := l.replacedLimits()
	for _, g := range l.guards {
		l.checkGuard(g, replaced)
	}
}

func (l *loader) checkGuard(g guard, replaced map[limitName]descriptors.Position) {
	n := g.node
	perClient := math.Inf(1)
	var replacedAt *descriptors.Position
	for _, limit := range n.Limits {
		if at, isReplaced := replaced[limitName{n.Domain, limit.Name}]; isReplaced {
			replacedAt = &at
		} else if !limit.Unlimited && !n.Shadow && !limit.Shadow {
			perClient = min(perClient, maxHitsPerHour(limit, n.Settings.AlgorithmOf(&limit)))
		}
	}
	total := perClient * float64(g.clients)
	switch {
	case l.defaults.QuotaMode:
		l.errorAt(g.at, "under --quota-mode no single limit denies a call, so none can guard the budget of %d an hour; remove the flag, or guards", g.budget)
	case n.Quota:
		l.errorAt(g.at, "a quota admits a call while another quota has room, so it cannot guard the budget of %d an hour; remove quota_mode, or guards", g.budget)
	case total <= float64(g.budget):
		return
	case replacedAt != nil:
		l.errorAt(g.at, "the rule at %s replaces a limit that guards the budget of %d an hour; remove that replaces, or guards", replacedAt, g.budget)
	case math.IsInf(perClient, 1):
		l.errorAt(g.at, "this node enforces no limit, so one client could use up the budget of %d an hour; give it one, or remove guards", g.budget)
	default:
		l.errorAt(g.at, "%d clients could send %.0f in an hour, over the budget of %d; allow each at most %d an hour, or raise the budget",
			g.clients, total, g.budget, g.budget/g.clients)
	}
}

// maxHitsPerHour returns the most hits that a limit can admit on one counter in any hour.
func maxHitsPerHour(limit descriptors.Limit, algorithm descriptors.Algorithm) float64 {
	count := float64(limit.Count)
	windows := float64(time.Hour) / float64(limit.Window())
	switch algorithm {
	case descriptors.Fixed:
		// An hour that does not start on a window boundary overlaps one more window.
		return count * (math.Ceil(windows) + 1)
	case descriptors.TokenBucket:
		return float64(limit.BucketSize()) + math.Floor(count*windows)
	default:
		return count * math.Ceil(windows)
	}
}
