package script

import "time"

// Transaction is a list of operations that run as one, in order. Either all of its charges are
// made, or none is.
type Transaction struct {
	Ops []*Op
	// Age is how long the transaction has waited to be sent. A cost that is recorded late counts
	// from when it was reported.
	Age time.Duration

	// Err is set if the transaction failed. The outcomes of its operations then mean nothing.
	Err error
}

// Op is one operation on one key.
type Op struct {
	Key Key
	Params
	// Receipt is the text that KeepReceipt stores, and that TakeReceipt returns.
	Receipt string

	Outcome
}

// Action is what an operation does.
type Action uint8

const (
	// Charge needs room for Need hits, and adds Cost if the transaction commits. With a Cost of 0 it only looks.
	Charge Action = iota
	// Record adds Cost whether or not there is room.
	Record
	// Refund gives back the latest Cost hits.
	Refund
	// Release gives back Cost hits of the charge that was to expire at ChargedExpiry.
	Release

	// The other actions must be alone in their transaction.

	// KeepReceipt stores Receipt until ChargedExpiry, and for an hour at most.
	KeepReceipt
	// TakeReceipt deletes a receipt and returns it. Receipt is empty if there was none.
	TakeReceipt
	// Probe writes and deletes its key, to show that the store can count.
	Probe
)

var actionNames = [...]string{
	Charge: "charge", Record: "record", Refund: "refund", Release: "release",
	KeepReceipt: "keep_receipt", TakeReceipt: "take_receipt", Probe: "probe",
}

// Params say what an operation does to its key. Most operations of a batch have the same few, and
// each distinct value is sent once.
type Params struct {
	Limit Limit
	// Need and Cost must be below 2^63.
	Need uint64
	Cost uint64
	// ChargedExpiry is the Expiry of an earlier Outcome.
	ChargedExpiry uint64
	Action        Action
	// Optional lets the transaction commit even if this Charge has no room. It is then left out.
	Optional bool
	// Provisional keeps the transaction from committing if this Charge would leave its counter more
	// than half full. The charge may be given back, and must not crowd out other calls until then.
	Provisional bool
	// Calendar makes the hits expire when the calendar window ends.
	Calendar bool
	// Denied says that a Record is the cost of a denied call, which must not extend the client's wait.
	Denied bool
	// Override says that the limit came with the request. It cannot speed up the refill of tokens
	// that a slower limit has taken from the same bucket.
	Override bool
	// WantExpiry asks for Outcome.Expiry.
	WantExpiry bool
}

// Status is what became of an operation.
type Status uint8

// The script uses the same numbers.
const (
	// NotCommitted is for an operation that has room, in a transaction that charged nothing.
	NotCommitted Status = iota
	// Committed is for an operation that has room, in a transaction that made its charges.
	Committed
	// Over is for a Charge that has no room.
	Over
	unreachable

	statuses = 4
)

// Outcome is the result of an operation.
type Outcome struct {
	// Used is the counter's hits after the transaction.
	Used uint64
	// Wait is the time until an operation that is Over would fit. For any other, it is the time
	// until the counter's next hit expires, or 0 if it is empty.
	Wait time.Duration
	// Expiry is when the hits that were added expire, in Unix milliseconds of the store's clock.
	Expiry uint64
	Status Status
	// Damaged says that the key held something that is not a counter, and was reset.
	Damaged bool
}
