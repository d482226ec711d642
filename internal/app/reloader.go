package app

import (
	"log/slog"
	"sync/atomic"
	"time"

	"rls/internal/admin"
	"rls/internal/config"
	"rls/internal/service"
	"rls/internal/telemetry"
)

// maxLoggedWarnings bounds how many of a load's warnings are logged. The status page gets all of them.
const maxLoggedWarnings = 10

// reloader receives the updates of a limitSource.
type reloader struct {
	service    *service.Service
	metrics    *telemetry.Metrics
	log        *slog.Logger
	sourceName string

	lastAttempt atomic.Pointer[admin.Reload]
}

// apply puts a valid update in force, and keeps the current limits otherwise. Either way it reports the
// outcome in the metrics, on the status page and in the log.
func (r *reloader) apply(update config.Update) {
	valid := update.Tree != nil
	if valid {
		r.service.SetTree(update.Tree)
	}
	r.metrics.CountLoad(update.Version, valid)
	r.lastAttempt.Store(&admin.Reload{Time: time.Now(), Applied: valid, Problems: update.Problems})
	r.logOutcome(update)
}

func (r *reloader) logOutcome(update config.Update) {
	tree := update.Tree
	if tree == nil {
		r.log.Error("the limits were not changed; the last good ones stay in force", "problems", update.Problems.Errors().String())
		return
	}
	for _, warning := range update.Problems[:min(len(update.Problems), maxLoggedWarnings)] {
		r.log.Warn(warning.Message, "at", warning.Position.String())
	}
	r.log.Info("limits loaded", "from", r.sourceName, "domains", len(tree.Domains), "rules", len(tree.Rules), "version", update.Version)
	if len(tree.Rules) == 0 {
		r.log.Warn("there are no rules, so every request is admitted", "from", r.sourceName)
	}
}
