package app

import (
	"context"
	"time"

	"rls/internal/clients"
	"rls/internal/penalty"
	"rls/internal/store"
)

// firstLoadWait is how long the ports stay closed for the records. An Envoy without health checks calls a replica
// that is not ready, and would meet tenants without their plans.
const firstLoadWait = 10 * time.Second

// startRecords loads the records, and keeps them in step until stop is called.
func (a *app) startRecords(ctx context.Context, records store.ScriptRunner) (stop func()) {
	a.clients = clients.New(clients.Options{Store: records, Log: a.process.Log})
	a.penalties = penalty.New(a.limiter, a.clients, a.process.Log)
	ctx, cancel := context.WithCancel(ctx)
	go a.penalties.Run(ctx)
	tried := make(chan struct{})
	go func() {
		_ = a.clients.Sync(ctx) // Run tries again, and readiness shows the outcome.
		close(tried)
		a.clients.Run(ctx)
	}()
	if a.limiter.HasWorked() {
		select {
		case <-tried:
		case <-time.After(firstLoadWait):
		}
	}
	return cancel
}
