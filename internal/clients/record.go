// Package clients keeps the records of clients: their attributes, overrides, anchors, exemptions and bans.
//
// Every replica holds all records in memory, so a decision never waits for one, and they apply while Redis is down.
//
// # How replicas stay in step
//
// A record is a set of parts. Each part is one field of a hash in Redis, with a revision that is higher than any
// earlier one of that part. A removed part stays for a while as a tombstone. Two copies are merged by keeping the
// higher revision of each part, so the order of merging does not matter, and changes to different parts never conflict.
//
// Each write is also appended to a stream, which the replicas poll. A replica that cannot find its place in the stream
// has missed changes, or Redis has lost some. It then reads the whole hash, and writes back what it has and Redis
// lacks. README.md has the stored form.
package clients

import (
	"time"
)

// Client is one entry in one domain. Its value is in the form that [descriptors.KeyType.ParseClient] returns.
type Client struct {
	Domain string `json:"domain"`
	Key    string `json:"key"`
	Value  string `json:"value"`
}

func (c Client) String() string { return c.Key + "=" + c.Value }

// Kind is a kind of part.
type Kind string

// The kinds. Their names are part of the stored form.
const (
	// Attribute gives the key Name, which is from a record, its Value.
	Attribute Kind = "attribute"
	// Override gives the limit Name the number Value.
	Override Kind = "limit"
	// Anchor makes fixed windows count from Value, a time in RFC 3339.
	Anchor Kind = "anchor"
	Exempt Kind = "exempt"
	Ban    Kind = "ban"
	// Penalty is a ban that a rule imposed. Value is its number in a row, counted from 1.
	Penalty Kind = "penalty"
)

// Kinds lists the kinds of part.
var Kinds = []Kind{Attribute, Override, Anchor, Exempt, Ban, Penalty}

// HasName reports whether a record can have several parts of this kind, each with its own name.
func (k Kind) HasName() bool { return k == Attribute || k == Override }

// IsBan reports whether a part of this kind denies the client's calls.
func (k Kind) IsBan() bool { return k == Ban || k == Penalty }

// Part is one setting in a record.
type Part struct {
	Kind  Kind   `json:"kind"`
	Name  string `json:"name,omitempty"`
	Value string `json:"value,omitempty"`
	// Expires is zero if the part stays until it is removed. It is kept to the millisecond, in UTC.
	Expires time.Time `json:"expires,omitzero"`
	Note    string    `json:"note,omitempty"`
}

// Record is the parts of one client that are in force.
type Record struct {
	Client
	Parts []Part `json:"parts"`
}

// Change sets one part of a record, or removes the part of that kind and name.
type Change struct {
	Client Client
	Part   Part
	Remove bool
	// IsPrecaution marks the removal of a part that this replica does not have, though another might. It is not logged.
	IsPrecaution bool
}
