package telemetry

// StoreState is what the limiter says of its store at a scrape.
type StoreState struct {
	Up bool
	// Mode says which counters one script may reach.
	Mode string
	// Backlog is the spent costs, refunds and releases that are waiting for the store. Dropped counts
	// those that never reached it, and Unconfirmed those that got no reply.
	Backlog              int
	Dropped, Unconfirmed uint64
	// Released counts the counters that got hits back through a release.
	Released uint64
	// Damaged counts the keys that were unreadable, and were reset.
	Damaged uint64
	// Local is nil unless some rule has had on_store_error: local.
	Local *LocalState
}

// WatchStore sets the function that gives the store's state. Call it before the first scrape.
func (m *Metrics) WatchStore(state func() StoreState) { m.storeState = state }

// UndecidedReason is why a call was left to on_store_error.
type UndecidedReason int

const (
	// StoreFailed is for a store that is down, or gave an error.
	StoreFailed UndecidedReason = iota
	// StoreTooSlow is for a store that had not answered shortly before the caller's deadline.
	StoreTooSlow
	// Overloaded is for a call that was shed.
	Overloaded
)

var undecidedLabels = [...]string{StoreFailed: "store_error", StoreTooSlow: "timeout", Overloaded: "overload"}

// CountUndecided counts a call that was left to on_store_error.
func (m *Metrics) CountUndecided(reason UndecidedReason) {
	m.StoreErrors.Add(1)
	m.undecided[reason].Add(1)
}

// collectFailures sends the counts of calls that got no verdict.
func (c collector) collectFailures(out sink) {
	undecided := desc("rls_undecided_calls_total", "Calls that were left to on_store_error.", "reason")
	for reason, label := range undecidedLabels {
		out.counter(undecided, c.undecided[reason].Load(), label)
	}
	dropped := desc("rls_dropped_calls_total",
		"Calls that were dropped: late, when the caller had gone; unread, when it went before the call was read; overload, when too many waited.", "reason")
	out.counter(dropped, c.Late.Load(), "late")
	out.counter(dropped, c.Unread.Load(), "unread")
	out.counter(dropped, c.undecided[Overloaded].Load(), "overload")
	out.counter(desc("rls_panics_total", "Calls that ended in a panic."), c.Panics.Load())
}

func collectStore(out sink, state StoreState) {
	out.boolGauge(desc("rls_store_up", "Whether every node of the store is answering."), state.Up)
	out.gauge(desc("rls_store_info", "Which counters one script may reach: single, cluster or per_key.", "mode"), 1, state.Mode)
	out.gauge(desc("rls_backlog_updates", "Spent costs, refunds and releases that are waiting for the store."), float64(state.Backlog))
	lost := desc("rls_lost_updates_total",
		"Spent costs, refunds and releases that were lost: dropped, when the store never got them; unconfirmed, when it did not reply.", "reason")
	out.counter(lost, state.Dropped, "dropped")
	out.counter(lost, state.Unconfirmed, "unconfirmed")
	out.counter(desc("rls_released_total", "Counters that got a hit back through a release token."), state.Released)
	out.counter(desc("rls_damaged_keys_total", "Keys that held something unreadable, and were reset."), state.Damaged)
	collectLocal(out, state.Local)
}
