package clients

import (
	"context"
	"strconv"
	"time"
)

// Offense is a client that has earned a penalty.
type Offense struct {
	Client Client
	// Bans are the durations of a first penalty and of its repeats.
	Bans []time.Duration
	Note string
}

// HasPenalty reports whether a client is serving a penalty.
func (r *Registry) HasPenalty(client Client) bool {
	return r.table.get(client).get(Penalty, "").inForce(r.opts.Clock)
}

// Penalize bans the clients that are not serving a penalty already, and returns what it has written. A client whose
// last penalty ended within a day gets the next duration.
func (r *Registry) Penalize(ctx context.Context, offenses []Offense) ([]Change, error) {
	now := r.opts.Clock()
	var changes []Change
	indexes := map[Client]int{}
	for _, offense := range offenses {
		last := r.table.get(offense.Client).get(Penalty, "")
		if last.inForce(r.opts.Clock) {
			continue
		}
		before := 0
		if last.isSet() && now.Sub(last.endedAt()) <= repeatWindow {
			before, _ = strconv.Atoi(last.value()) // A damaged number starts the row again.
		}
		duration := offense.Bans[min(max(before, 0), len(offense.Bans)-1)]
		part := Part{Kind: Penalty, Value: strconv.Itoa(before + 1), Expires: now.Add(duration), Note: offense.Note}
		if i, isRepeated := indexes[offense.Client]; !isRepeated {
			indexes[offense.Client] = len(changes)
			changes = append(changes, Change{Client: offense.Client, Part: part})
		} else if part.Expires.After(changes[i].Part.Expires) {
			changes[i].Part = part
		}
	}
	if changes == nil {
		return nil, nil
	}
	return changes, r.write(ctx, changes)
}
