package telemetry

// LocalState is what the limiter says of on_store_error: local at a scrape.
type LocalState struct {
	// Replicas is the number that was last seen, by which limits are divided.
	Replicas uint64
	// Decided counts the calls that were decided locally, and Failed those that the local store could not take.
	Decided, Failed uint64
}

func collectLocal(out sink, state *LocalState) {
	if state == nil {
		return
	}
	out.gauge(desc("rls_replicas", "The replicas last seen, by which on_store_error: local divides a limit."), float64(state.Replicas))
	calls := desc("rls_local_calls_total",
		"Calls that were left to on_store_error: local: decided; or failed, when the local store was full or overloaded.", "result")
	out.counter(calls, state.Decided, "decided")
	out.counter(calls, state.Failed, "failed")
}
