package limiter

import (
	"math"
	"time"
)

// MaxCount is the largest limit that the script can count exactly.
const MaxCount = 1 << 53

// Never is the wait of a call that no amount of waiting would admit.
const Never = time.Duration(math.MaxInt64)

// Algorithm is how a counter's hits come free again.
type Algorithm uint8

// The script knows the algorithms by these numbers, and they are part of every key.
const (
	Sliding Algorithm = iota
	Fixed
	TokenBucket
)

// Limit allows Count hits in a Window.
type Limit struct {
	Algorithm Algorithm
	// Months, if not 0, makes a Fixed window that many calendar months; Window is then only a rough length.
	Months uint8
	Window time.Duration
	Count  uint64
	// Burst is the size of a TokenBucket.
	Burst uint64
}

// Capacity is the most hits that fit at one instant.
func (l Limit) Capacity() uint64 {
	if l.Algorithm == TokenBucket {
		return l.Burst
	}
	return l.Count
}

// Kind is what a check does with its cost.
type Kind uint8

const (
	// Charge needs room for the cost, and takes it only if the call is admitted.
	Charge Kind = iota
	// Look needs room for one hit, and takes nothing.
	Look
	// Spent records the cost whatever the verdict, and is over if it did not fit.
	Spent
	// Refund gives the cost back whatever the verdict, and is never over.
	Refund
)

// Role is what a check that is over means for its call.
type Role uint8

// The script knows the roles by these numbers.
const (
	// Enforced denies the call.
	Enforced Role = iota
	// Quota denies the call if all its other Quota checks are over too.
	Quota
	// Shadow denies nothing.
	Shadow
)

// Check is one limit on one counter.
type Check struct {
	Key   Key
	Limit Limit
	Cost  uint64
	Kind  Kind
	Role  Role
	// Joined puts the check in one group with the one before it. A group has one role, is over when
	// any of its checks is, and is charged as a whole or not at all.
	Joined bool
	// Volatile says that slots come back at any moment, so that a denial must not be remembered.
	Volatile bool
	// ReleaseOn, if not empty, asks for a release token. [Limiter.Release] shows it to its caller.
	ReleaseOn string
}

// Result is the outcome of a Check.
type Result struct {
	// Used is the counter's hits after the call. Spent costs and lowered limits can put it above the limit.
	Used uint64
	// Reset is the wait until the next slot comes free. It is 0 when Over, and for an empty counter.
	Reset time.Duration
	// Retry is the wait until the same check would fit, or Never. It is 0 for a Charge or Look that is not Over.
	Retry time.Duration
	Over  bool
	// Charged says that Used includes the check's cost.
	Charged bool
}

// Call is a set of checks that are decided together. Set Checks; [Limiter.Decide] sets the rest.
// A Call may be used again, which saves its allocations.
type Call struct {
	Checks []Check

	Results []Result
	Denied  bool
	// RetryAfter is how long a denied call must wait to be admitted, or Never.
	RetryAfter time.Duration
	// Token releases what an admitted call charged to checks that have ReleaseOn.
	Token string
	// Remembered says that the denial came from memory, and not from the store.
	Remembered bool

	job job
}

// plan turns the checks into the script's steps.
func (c *Call) plan() []step {
	spent := c.spentByKey()
	steps := c.job.steps[:0]
	for i := range c.Checks {
		check := &c.Checks[i]
		t := terms{limit: check.Limit, role: check.Role, stamped: check.ReleaseOn != ""}
		switch cost := clampCost(check.Cost); check.Kind {
		case Charge:
			t.need, t.take = cost, cost
		case Look:
			t.need = 1
		case Spent:
			t.spend = cost
		case Refund:
			t.refund, t.role = cost, Shadow
		}
		t.again = t.need + spent[check.Key]
		if !check.Joined && i > 0 {
			steps[i-1].endsGroup = true
		}
		steps = append(steps, step{key: check.Key, terms: t})
	}
	c.job.steps = steps
	return steps
}

// clampCost keeps a cost within what the script can read, and still above every limit.
func clampCost(cost uint64) uint64 { return min(cost, 2*MaxCount) }

func (c *Call) spentByKey() map[Key]uint64 {
	var spent map[Key]uint64
	for i := range c.Checks {
		if check := &c.Checks[i]; check.Kind == Spent {
			if spent == nil {
				spent = map[Key]uint64{}
			}
			spent[check.Key] = clampCost(spent[check.Key] + clampCost(check.Cost))
		}
	}
	return spent
}

// conclude reads the results and the verdict out of steps that have run.
func (c *Call) conclude(steps []step) {
	c.Results = c.Results[:0]
	for i := range steps {
		s := &steps[i]
		r := Result{Used: s.used, Reset: s.reset}
		if c.Checks[i].Kind != Refund {
			r.Over, r.Retry = s.over, s.retry
			if s.terms.again > s.terms.limit.Capacity() {
				r.Retry = Never
			}
		}
		c.Results = append(c.Results, r)
	}

	var anyQuota, quotaLeft bool
	quotaRetry := Never
	for from, to := range c.groups {
		switch over, retry := worst(c.Results[from:to]); steps[from].terms.role {
		case Enforced:
			c.Denied = c.Denied || over
			c.RetryAfter = max(c.RetryAfter, retry)
		case Quota:
			anyQuota, quotaLeft = true, quotaLeft || !over
			quotaRetry = min(quotaRetry, retry)
		case Shadow:
		}
	}
	if anyQuota {
		c.Denied = c.Denied || !quotaLeft
		c.RetryAfter = max(c.RetryAfter, quotaRetry)
	}
	if !c.Denied {
		c.RetryAfter = 0
	}

	for from, to := range c.groups {
		over, _ := worst(c.Results[from:to])
		for i := from; i < to; i++ {
			kind := c.Checks[i].Kind
			c.Results[i].Charged = kind == Spent || kind == Charge && !over && !c.Denied
		}
	}
}

// groups yields the bounds of each group of joined checks.
func (c *Call) groups(yield func(from, to int) bool) {
	from := 0
	for to := 1; to <= len(c.Checks); to++ {
		if to == len(c.Checks) || !c.Checks[to].Joined {
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}

func worst(group []Result) (over bool, retry time.Duration) {
	for _, r := range group {
		over, retry = over || r.Over, max(retry, r.Retry)
	}
	return over, retry
}
