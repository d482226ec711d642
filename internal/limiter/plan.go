package limiter

import (
	"slices"

	"rls/internal/limiter/script"
)

// maxCost is above every limit, and low enough that a few costs can be added without overflow.
const maxCost = 2 * script.MaxCount

// item is the state of one check during an attempt.
type item struct {
	// index is that of the check in its call.
	index  int
	check  *Check
	result *Result
	op     script.Op
	shard  shard

	// cost is what the check must be charged, or for a Refund what it gives back.
	cost uint64
	// spent is the total of the call's Spent checks on this counter. cost includes it.
	spent uint64

	// answered says that the store has given a result.
	answered bool
	// applied says that the store has charged or refunded the cost, and that it has not been given back.
	applied bool
	// unconfirmed says that the store may have applied the cost, so it must not be sent again.
	unconfirmed bool
	// owed says that the verdict wants the cost charged.
	owed bool
	// expiry is when the applied hits expire.
	expiry uint64
}

// needsCharge reports whether the item has a cost that the store has yet to take.
func (it *item) needsCharge() bool {
	return it.op.Action == script.Charge && it.cost > 0 && !it.applied
}

// spending is what a call's Spent checks on one counter come to.
type spending struct {
	total    uint64
	calendar bool
}

// plan makes an item and a result for each check.
//
// The spent costs on one counter add up, and come before its other checks. So each check on that
// counter needs room for their total as well as for its own cost.
func (a *attempt) plan() {
	a.items = slices.Grow(a.items[:0], len(a.checks))[:len(a.checks)]
	a.Results = slices.Grow(a.Results[:0], len(a.checks))[:len(a.checks)]
	spendings := a.addUpCosts()
	onlyQuotas := allQuotas(a.checks)
	for i := range a.items {
		it := &a.items[i]
		it.op.Key = it.check.Key
		it.op.Limit = it.check.Limit
		it.op.Override = it.check.Override
		if it.check.Kind == Refund {
			it.op.Action = script.Refund
		} else {
			it.planCharge(spendings[it.check.Key])
			it.op.Optional = isOptional(a.checks, i, onlyQuotas)
		}
		*it.result = it.resultWithoutStore()
	}
}

// addUpCosts resets the items, and returns the spending on each counter that has any. A refund first
// cancels the spent costs that come before it in the call.
func (a *attempt) addUpCosts() map[Key]spending {
	var spendings map[Key]spending
	for i := range a.checks {
		check := &a.checks[i]
		cost := min(check.Cost, maxCost)
		sum := spendings[check.Key]
		switch {
		case check.Kind == Spent:
			if spendings == nil {
				spendings = map[Key]spending{}
			}
			sum.total = min(sum.total+cost, maxCost)
			sum.calendar = sum.calendar || check.Calendar
			spendings[check.Key] = sum
		case check.Kind == Refund && sum.total > 0:
			cancelled := min(sum.total, cost)
			sum.total -= cancelled
			cost -= cancelled
			spendings[check.Key] = sum
		}
		a.items[i] = item{index: i, check: check, result: &a.Results[i], cost: cost}
	}
	return spendings
}

func (it *item) planCharge(spent spending) {
	it.spent = spent.total
	it.op.Calendar = spent.calendar
	switch it.check.Kind {
	case Charge:
		it.cost += spent.total
		it.op.Need = it.cost
	case Spent:
		it.cost = spent.total
		it.op.Need = it.cost
	default:
		it.cost = 0
		it.op.Need = spent.total + 1
		it.op.Calendar = it.check.Calendar
	}
}

// neverFits reports whether the check is over even on an empty counter.
func (it *item) neverFits() bool { return it.op.Need > it.check.Limit.Capacity() }

// resultWithoutStore is all that is known before the store has answered.
func (it *item) resultWithoutStore() Result {
	if it.neverFits() {
		return Result{Over: true, Retry: Never}
	}
	return Result{Unknown: true}
}

// readOutcome updates the item after its operation has run.
func (it *item) readOutcome() {
	outcome := &it.op.Outcome
	it.answered = true
	*it.result = Result{Used: outcome.Used, Over: outcome.Status == script.Over}
	it.readWait(outcome)
	if outcome.Status == script.Committed && it.op.Cost > 0 || it.op.Action == script.Refund {
		it.applied = true
		it.expiry = outcome.Expiry
	}
}

func (it *item) readWait(outcome *script.Outcome) {
	switch {
	case it.neverFits():
		it.result.Retry = Never
	case outcome.Status == script.Over:
		it.result.Retry = outcome.Wait
	case !it.result.Over:
		it.result.Reset = outcome.Wait
	}
}
