package rejects

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// candidate is a record that can be read. Its entry has no copy of it.
type candidate struct {
	entry Entry
	key   event.Key
	value []byte
}

// half returns a ride that has only the record's fields.
func (c *candidate) half() (ride event.Ride) {
	// The record has been read before, so this cannot fail.
	if c.entry.Side == event.Trips {
		_ = ride.Trip.UnmarshalJSON(c.value)
	} else {
		_ = ride.Fare.UnmarshalJSON(c.value)
	}
	return ride
}

// restoreOrder puts the records of each partition in the order in which they were sent. A fare that waited
// for a day is rejected after a malformed correction of it, and must not be retried after that.
func restoreOrder(batch []candidate) {
	places := map[event.Lane][]int{}
	for i := range batch {
		lane := batch[i].entry.lane()
		places[lane] = append(places[lane], i)
	}
	for _, ofLane := range places {
		sorted := make([]candidate, len(ofLane))
		for i, place := range ofLane {
			sorted[i] = batch[place]
		}
		slices.SortStableFunc(sorted, func(a, b candidate) int { return cmp.Compare(a.entry.Offset, b.entry.Offset) })
		for i, place := range ofLane {
			batch[place] = sorted[i]
		}
	}
}

// withoutRepeats keeps one of each record. A record that an earlier retry sent in vain has two rejects.
func withoutRepeats(batch []candidate, result *Result) []candidate {
	seen := [2]map[[sha256.Size]byte]bool{{}, {}}
	return slices.DeleteFunc(batch, func(c candidate) bool {
		digest := sha256.Sum256(c.value)
		repeated := seen[c.entry.Side][digest]
		if repeated {
			result.leaveOut(&c.entry, Known, "an earlier reject has the same record")
		}
		seen[c.entry.Side][digest] = true
		return repeated
	})
}
