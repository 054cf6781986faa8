package rejects

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/stream/broker"
)

// candidate is a record that can be read. Its entry has no copy of it.
type candidate struct {
	entry   Entry
	key     event.Key
	record  broker.Record // to be sent
	offered string        // by offeredBy and packRide
}

// newCandidate takes what a record's value was read as.
func newCandidate(entry Entry, record *decode.Event, value []byte, oneTopic bool) *candidate {
	// What we send bypasses the pipeline's mapping.
	ours := broker.RecordOf(record)
	if record.Verbatim && !oneTopic && len(value) <= broker.MaxPublishBytes {
		ours.JSON = value
	}
	if oneTopic {
		entry.Side = event.Fares // so that the records of a partition have one order
	}
	entry.Record, entry.RecordBase64, entry.Detail = "", nil, ""
	return &candidate{entry, record.Trip.Key, ours, packRide(offeredBy(record))}
}

// size returns about how much memory it holds.
func (c *candidate) size() int { return len(c.offered) + len(c.record.JSON) }

// offeredBy returns the fields of a record that could change its ride, as a published ride would show them.
func offeredBy(record *decode.Event) *event.Ride {
	ride := record.Ride
	trip := &ride.Trip
	trip.Attributes = trip.Attributes.With(ride.Fare.Attributes)
	trip.Dropoff = trip.Dropoff.InPass(event.UnknownPass)
	trip.Pickup = event.Time{}
	if trip.RideID == "" { // These are then the key, which a ride may not even show.
		trip.Medallion, trip.HackLicense = "", ""
	}
	if !record.Holds[event.Trips] {
		trip.Vendor = ""
	}
	return &ride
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
		digest := sha256.Sum256(c.record.JSON)
		repeated := seen[c.entry.Side][digest]
		if repeated {
			result.leaveOut(&c.entry, Known, "an earlier reject has the same record")
		}
		seen[c.entry.Side][digest] = true
		return repeated
	})
}
