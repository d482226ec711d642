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

// apply puts an update's limits in force, if it has any, and keeps the current limits otherwise. Either way
// it reports the outcome in the metrics, on the status page and in the log.
func (r *reloader) apply(update config.Update) {
	if update.Tree != nil {
		r.service.SetTree(update.Tree)
		r.metrics.CountLoad(update.Version)
		r.logLoad(update)
	}
	// An update by xDS can have both limits and errors, since each resource is refused alone.
	errs := update.Problems.Errors()
	attempt := &admin.Reload{Time: time.Now(), Applied: len(errs) == 0, Problems: update.Problems}
	if !attempt.Applied {
		attempt.Refusal = r.describeRefusal(update)
		r.metrics.CountRefusedLoad()
		r.log.Error(attempt.Refusal, "problems", errs.String())
	}
	r.lastAttempt.Store(attempt)
}

func (r *reloader) logLoad(update config.Update) {
	tree := update.Tree
	warnings := update.Problems.Warnings()
	for _, warning := range warnings[:min(len(warnings), maxLoggedWarnings)] {
		r.log.Warn(warning.Message, "at", warning.Position.String())
	}
	r.log.Info("limits loaded", "from", r.sourceName, "domains", len(tree.Domains), "rules", len(tree.Rules), "version", update.Version)
	if len(tree.Rules) == 0 && len(tree.Pending) == 0 {
		r.log.Warn("there are no rules, so every request is admitted", "from", r.sourceName)
	}
}

// describeRefusal says what the errors of an update mean for calls.
func (r *reloader) describeRefusal(update config.Update) string {
	switch {
	case r.service.Tree() == nil:
		return "there are no limits yet, so every call fails until this is fixed"
	case update.Tree == nil:
		return "the limits were not changed; the last good ones stay in force"
	case len(update.Tree.Pending) > 0:
		return "some resources were refused and have never been loaded, so calls for their domains fail until this is fixed"
	default:
		return "some resources were refused; their last good versions, if they have any, stay in force"
	}
}
