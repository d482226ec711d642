package app

import "rls/internal/admin"

// ready reports whether the server should receive calls.
//
// A server whose store has never worked, or that has never had all of its limits and records, is not ready, so that the
// mistake stops a rollout. A later outage does not make it unready by default, because on_store_error can
// take effect only if Envoy keeps calling.
func (a *app) ready() bool {
	opts := a.opts.Lifecycle
	tree := a.service.Tree()
	switch {
	case !a.limiter.HasWorked(), !a.clients.Ready(), opts.HealthyNeedsStore && a.limiter.Err() != nil:
		return false
	case opts.HealthyNeedsDomain && (tree == nil || len(tree.Domains) == 0):
		return false
	default:
		hasAllLimits := tree != nil && len(tree.Pending) == 0
		return hasAllLimits || opts.HealthyBeforeLimits
	}
}

// state describes the process for the status page.
func (a *app) state() admin.State {
	stats := a.limiter.Stats()
	state := admin.State{
		Version:    a.process.Version,
		ShadowMode: a.opts.Answers.ShadowMode,
		Store:      stats.Store,
		StoreMode:  string(stats.Mode),
		Source:     a.reloader.sourceName,
		Reload:     a.reloader.lastAttempt.Load(),
	}
	if err := a.limiter.Err(); err != nil {
		state.StoreError = err.Error()
	}
	return state
}
