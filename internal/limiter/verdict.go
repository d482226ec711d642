package limiter

import (
	"iter"
	"time"
)

// This file owns the verdict: what a check's role means, and what a call owes.

// judge sets Denied and RetryAfter from which of the Results are over.
func (v *Verdict) judge(checks []Check) {
	var denied, hasQuota, quotaHasRoom bool
	var enforcedRetry time.Duration
	quotaRetry := Never
	for from, to := range groups(checks) {
		over, retry := summarize(v.Results[from:to])
		switch roleOf(&checks[from]) {
		case Enforced:
			denied = denied || over
			enforcedRetry = max(enforcedRetry, retry)
		case Quota:
			hasQuota = true
			quotaHasRoom = quotaHasRoom || !over
			quotaRetry = min(quotaRetry, retry)
		case Shadow:
		}
	}

	v.Denied = denied || hasQuota && !quotaHasRoom
	switch {
	case !v.Denied:
		v.RetryAfter = 0
	case hasQuota:
		v.RetryAfter = max(enforcedRetry, quotaRetry)
	default:
		v.RetryAfter = enforcedRetry
	}
}

// roleOf makes a refund a shadow, so that it neither denies a call nor counts as a quota with room.
func roleOf(check *Check) Role {
	if check.Kind == Refund {
		return Shadow
	}
	return check.Role
}

// payers yields the index of each check that must pay its cost: in an admitted call, those of the
// groups that have room.
func (v *Verdict) payers(checks []Check) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from, to := range groups(checks) {
			if over, _ := summarize(v.Results[from:to]); over || v.Denied {
				continue
			}
			for i := from; i < to; i++ {
				if !yield(i) {
					return
				}
			}
		}
	}
}

// countsAsDenied reports whether a spent cost is recorded as that of a denied call. A shadow check
// counts as if it were enforced.
func (v *Verdict) countsAsDenied(check *Check, paid bool) bool {
	return v.Denied || check.Role == Shadow && !paid
}

// isOptional reports whether the store may skip this check when it is over, and still charge the
// others. Telling the store so saves a second round trip.
func isOptional(checks []Check, i int, onlyQuotas bool) bool {
	alone := !checks[i].Joined && (i+1 == len(checks) || !checks[i+1].Joined)
	return alone && (checks[i].Role == Shadow || onlyQuotas)
}

func allQuotas(checks []Check) bool {
	for i := range checks {
		if checks[i].Role != Quota {
			return false
		}
	}
	return true
}

// groups yields the bounds of each group of joined checks.
func groups(checks []Check) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		from := 0
		for to := 1; to <= len(checks); to++ {
			if to < len(checks) && checks[to].Joined {
				continue
			}
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}

// summarize returns whether any result of a group is over, and their longest wait.
func summarize(group []Result) (over bool, retry time.Duration) {
	for i := range group {
		over = over || group[i].Over
		retry = max(retry, group[i].Retry)
	}
	return over, retry
}
