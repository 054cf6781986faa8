package operators

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// restoreVersion1 reads the join's part as version 1 has it: the progress as JSON, and then the tables,
// with no tags. Their rides go to the store. Its receipts have no scores.
func (p *Pipeline) restoreVersion1(body []byte) error {
	r := codec.NewReader(body)
	var progress struct {
		Ledger   Ledger           `json:"ledger"`
		Accuracy Accuracies       `json:"accuracy"`
		Offsets  []event.Position `json:"offsets"`
	}
	if err := json.Unmarshal(r.Block(), &progress); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	j := p.join
	j.ledger = progress.Ledger
	j.ledger.Trips.Waiting, j.ledger.Fares.Waiting = 0, 0 // They are counted as they are read.
	for _, accuracy := range progress.Accuracy {
		p.accuracy.Add(accuracy)
	}
	for _, start := range progress.Offsets {
		if start.Side > event.Fares || start.Partition < 0 {
			r.Damaged("an offset is in no partition of either topic")
		}
		p.AddLane(start)
	}

	j.readVersion1Waiting(r, event.Trips, event.TripColumns.CheckPacked)
	j.readVersion1Waiting(r, event.Fares, event.FareColumns.CheckPacked)
	j.readVersion1Open(r)
	j.readVersion1Settled(r)
	for range r.Entries() {
		id := readID(r)
		j.published.rides[id] = publishedRide{predicted: r.Bool(), settlement: readOutcome(r)}
	}
	j.published.readRecords(r)
	return r.End()
}

func (j *join) readVersion1Waiting(r *codec.Reader, side event.Side, check func([]byte) error) {
	for range r.Entries() {
		e := entry{rideKey: rideKey{id: readID(r)}, stage: waiting}
		e.halves[side] = checked(r, r.Block(), check)
		half := &e.waits[side]
		half.at = readPosition(r)
		tip := event.Merge{At: readPosition(r), Outcome: event.RecordSettling}
		half.since, half.replay = r.Int(), event.ReplayID(r.Int())
		if r.Bool() {
			half.noteMerge(tip)
		}
		half.misplaced = r.Bool()
		if half.at.Side != side || !e.has(side) {
			r.Damaged("a waiting " + side.Half() + " is not one")
		}
		if r.Err() != nil {
			return
		}

		var ride event.Ride
		e.pickup = unpackHalf(&ride, side, e.halves[side]).Pickup.Seconds()
		e.final = ride.Fare.Tip.Valid
		half.since = j.rides.push(queueOf(side), e.rideKey, half.since)
		j.countWaiting(half, 1)
		j.rides.put(&e)
		j.rides.spillIfFull()
	}
}

func (j *join) readVersion1Open(r *codec.Reader) {
	for range r.Entries() {
		id := readID(r)
		ride, err := event.UnpackFormat1(r.Block())
		r.Fail(err)
		j.subject = entry{rideKey: rideKey{id, ride.Trip.Pickup.Seconds()}, stage: waiting, since: r.Int()}
		if r.Err() != nil {
			return
		}

		if slices.Contains(ride.Flags, vendorMismatch) { // Of the fare's vendor, only this flag was kept.
			ride.Fare.Vendor = "not " + ride.Trip.Vendor
		}
		for _, side := range event.Sides {
			j.subject.halves[side] = string(packHalf(nil, &ride.Ride, side))
		}
		j.subject.fromFile = ride.Replay.Value
		j.remember(&ride)
		j.rides.spillIfFull()
	}
}

// readVersion1Settled keeps the ids for good, since they may be from files.
func (j *join) readVersion1Settled(r *codec.Reader) {
	for range r.Entries() {
		e := entry{rideKey: rideKey{readID(r), undatedPickup}, stage: onlyID, final: r.Bool()}
		j.rides.undated++
		j.rides.push(rideIDs, e.rideKey, 0)
		j.rides.put(&e)
		j.rides.spillIfFull()
	}
}
