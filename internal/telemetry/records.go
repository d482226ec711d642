package telemetry

import "sync/atomic"

// Records holds the metrics of client records. They have no labels, so records add no series.
type Records struct {
	// Banned counts the calls that a ban denied.
	Banned atomic.Uint64

	state func() RecordsState
}

// RecordsState is what the service says of its records at a scrape.
type RecordsState struct {
	InStep                    bool
	Parts                     int
	Penalties, DroppedDenials uint64
}

// Watch sets the function that gives the state. Call it before the first scrape.
func (r *Records) Watch(state func() RecordsState) { r.state = state }

func (r *Records) collect(out sink) {
	if r.state == nil {
		return
	}
	state := r.state()
	out.boolGauge(desc("rls_records_up", "Whether the last poll of Redis for changed records succeeded."), state.InStep)
	out.gauge(desc("rls_record_parts", "Parts of records in memory, with those that ended recently."), float64(state.Parts))
	out.counter(desc("rls_banned_calls_total", "Calls that a ban denied."), r.Banned.Load())
	out.counter(desc("rls_penalties_total", "Bans that this replica imposed by a penalty."), state.Penalties)
	out.counter(desc("rls_penalty_dropped_denials_total", "Denials that could not be counted towards a penalty."), state.DroppedDenials)
}
