package app

import "rls/internal/admin"

// ready reports whether the server should receive calls. By default it does not depend on Redis, because
// on_store_error can take effect only if Envoy keeps calling while Redis is down.
func (a *app) ready() bool {
	opts := a.opts.Lifecycle
	tree := a.service.Tree()
	switch {
	case opts.HealthyNeedsStore && !a.store.isUp():
		return false
	case opts.HealthyNeedsDomain:
		return tree != nil && len(tree.Domains) > 0
	default:
		return tree != nil || opts.HealthyBeforeLimits
	}
}

// state describes the process for the status page.
func (a *app) state() admin.State {
	state := admin.State{
		Version:    a.process.Version,
		ShadowMode: a.opts.Answers.ShadowMode,
		Store:      a.store.name,
		Source:     a.reloader.sourceName,
		Reload:     a.reloader.lastAttempt.Load(),
	}
	if err := a.store.limiter.Err(); err != nil {
		state.StoreError = err.Error()
	}
	return state
}
