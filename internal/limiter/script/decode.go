package script

import (
	"errors"
	"time"
)

// ErrUnreachable is the error of a transaction that did not run, because the server could not reach
// all of its keys in one script. Its operations can be sent again, one key at a time.
var ErrUnreachable = errors.New("the keys cannot be reached in one script")

var errBadReply = errors.New("the store's reply is not what the script returns")

// Decode sets the outcome of each operation, and ErrUnreachable on transactions that did not run.
// The reply is a Redis array, in which each value is an int64 or a string.
func Decode(reply []any, transactions []*Transaction) error {
	d := decoder{rest: reply}
	for _, transaction := range transactions {
		d.readTransaction(transaction)
	}
	if len(d.rest) > 0 {
		d.readDamagedKeys(transactions)
	}
	if d.failed {
		return errBadReply
	}
	return nil
}

// decoder consumes a reply from the front.
type decoder struct {
	rest   []any
	failed bool
}

func (d *decoder) readTransaction(transaction *Transaction) {
	transaction.Err = nil
	for _, op := range transaction.Ops {
		waitAndStatus := d.number()
		op.Outcome = Outcome{Status: Status(waitAndStatus % statuses), Wait: time.Duration(waitAndStatus/statuses) * time.Millisecond}
		if op.Status == unreachable {
			transaction.Err = ErrUnreachable
			return
		}
		switch op.Action {
		case Charge, Record, Refund, Release:
			op.Used = d.number()
			if op.WantExpiry {
				op.Expiry = d.number()
			}
		case TakeReceipt:
			op.Receipt = next[string](d)
		case KeepReceipt, Probe:
		}
	}
}

// readDamagedKeys marks the first operation on each damaged key. Keys are numbered from 1, in the
// order in which they first appear.
func (d *decoder) readDamagedKeys(transactions []*Transaction) {
	var firstOps []*Op
	seen := map[Key]bool{}
	for _, transaction := range transactions {
		for _, op := range transaction.Ops {
			if !seen[op.Key] {
				seen[op.Key] = true
				firstOps = append(firstOps, op)
			}
		}
	}
	for len(d.rest) > 0 {
		number := d.number()
		if number == 0 || number > uint64(len(firstOps)) {
			d.failed = true
			return
		}
		firstOps[number-1].Damaged = true
	}
}

func (d *decoder) number() uint64 { return uint64(next[int64](d)) }

func next[T int64 | string](d *decoder) T {
	var value T
	ok := false
	if len(d.rest) > 0 {
		value, ok = d.rest[0].(T)
		d.rest = d.rest[1:]
	}
	d.failed = d.failed || !ok
	return value
}
