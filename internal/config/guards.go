package config

import (
	"math"
	"time"

	"rls/internal/descriptors"
)

// defaultMinClients applies when guards has no min_clients.
const defaultMinClients = 10

// checkGuards reports an error if the node's limits would let min_clients clients exceed the hourly budget that
// all clients share.
func (l *loader) checkGuards(f field, n *descriptors.Node) {
	if !f.present() {
		return
	}
	fs, ok := l.strictMapping(f.value, guardsFields)
	if ok && !fs.get("budget").present() {
		l.errorf(f.key, "guards needs a budget: the number of requests an hour that all clients share")
	}
	budget := l.number(fs.get("budget"), 1, descriptors.MaxCount, 0)
	clients := l.number(fs.get("min_clients"), 1, descriptors.MaxCount, defaultMinClients)
	if budget == 0 {
		return
	}
	perClient := math.Inf(1)
	for _, limit := range n.Limits {
		if !limit.Unlimited && !n.Shadow {
			perClient = min(perClient, maxHitsPerHour(limit, n.Settings.Algorithm))
		}
	}
	switch {
	case math.IsInf(perClient, 1):
		l.errorf(f.key, "this node enforces no limit, so one client could use up the budget of %d an hour; give it one, or remove guards", budget)
	case perClient*float64(clients) > float64(budget):
		l.errorf(f.key, "%d clients could send %.0f in an hour, over the budget of %d; allow each at most %d an hour, or raise the budget",
			clients, perClient*float64(clients), budget, budget/clients)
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
