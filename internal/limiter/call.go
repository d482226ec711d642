package limiter

import (
	"math"
	"time"

	"rls/internal/limiter/script"
)

// These types are the script's. Callers of this package need not know that.
type (
	// Key names a counter.
	Key = script.Key
	// Limit allows a number of hits in a window.
	Limit = script.Limit
)

// The algorithms of a Limit.
const (
	Sliding     = script.Sliding
	Fixed       = script.Fixed
	TokenBucket = script.TokenBucket
)

// Never is the wait of a call that no amount of waiting would admit.
const Never = time.Duration(math.MaxInt64)

// Kind is what a check does with its cost.
type Kind uint8

const (
	// Charge needs room for the cost, and takes it only if the call is admitted.
	Charge Kind = iota
	// Look needs room for one hit, and takes nothing.
	Look
	// Spent needs room for the cost, and records it whatever the verdict. In a denied call the cost
	// expires with the counter's newest hit, so that trying again does not extend the wait.
	Spent
	// Refund gives the cost back whatever the verdict, and is never over.
	Refund
)

// Role is what it means for a call that a check is over.
type Role uint8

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
	// Calendar makes a Spent cost expire when the calendar window ends. It also makes a Look at an empty counter
	// report that time as its Reset. A token bucket ignores it.
	Calendar bool
	// InFlight says that the counter counts requests in flight. Its hits come back at any moment, so
	// its denials are not cached, and a hit whose release token cannot be delivered is given back.
	InFlight bool
	// Override says that the limit came with the request. On a token bucket, its rate does not
	// refill the tokens that a slower limit has taken.
	Override bool
	// Local says that the check is counted in this process, if its call is decided locally.
	Local bool
	// ReleaseOn, if not empty, asks for a release token. [Limiter.Release] passes it to its caller.
	ReleaseOn string
}

// Call is a set of checks that are decided together. A Call may be used again, which saves its allocations.
type Call struct {
	// Checks is replaced by a copy if Decide gives up on the store, which still needs the original.
	Checks []Check
	// DeniedOnError says that the caller denies the request if Decide fails, so that all its charges
	// must be given back. Otherwise a call that the store admits in full, but too late, keeps them,
	// since the request may have gone through.
	DeniedOnError bool
	// LocalOnError asks for a local decision if the store gives none. The checks that are not Local, and
	// that the store has not answered, then deny nothing and are not counted.
	LocalOnError bool

	// Verdict is set by [Limiter.Decide].
	Verdict
}

// Verdict is the outcome of a Call.
type Verdict struct {
	// Results has one item for each check.
	Results []Result
	Denied  bool
	// RetryAfter is how long a denied call must wait to be admitted, or Never.
	RetryAfter time.Duration
	// Token releases what an admitted call charged to the checks that have ReleaseOn.
	Token string
	// HoldsSlot says that there is a Token, and that the call has an InFlight check.
	HoldsSlot bool
	// Cached says that the denial came from the denial cache, and not from the store.
	Cached bool
	// StoreErr is why the call was decided locally, or nil if it was not.
	StoreErr error
}

// Degraded reports whether the call was decided locally.
func (v *Verdict) Degraded() bool { return v.StoreErr != nil }

// Result is the outcome of a Check.
type Result struct {
	// Used is the counter's hits after the call. Spent costs and lowered limits can put it above the limit.
	Used uint64
	// Reset is the wait until the counter's next hit expires. It is 0 when Over, and for an empty counter
	// unless Check.Calendar is set.
	Reset time.Duration
	// Retry is the wait until the same check would fit, or Never. It is 0 if it would fit now.
	Retry time.Duration
	Over  bool
	// Charged says that Used includes the check's cost.
	Charged bool
	// Unknown says that the store did not answer for this check, in a call that was decided without it.
	Unknown bool
}
