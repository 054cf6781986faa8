package operators

import (
	"github.com/tipstream/tipstream/event"
)

// On one topic of whole rides, a fare carries its trip. The record has one outcome, which is the fare's.
// The ledger counts the trip too, if it is the ride's first.

// carriedTrip returns the trip that a ride would have after a record.
func (j *join) carriedTrip(e *entry, r *Record) string {
	switch {
	case r.trip == "":
		return e.halves[event.Trips]
	case !e.has(event.Trips):
		return r.trip
	}
	merged, _ := j.merge(e, event.Trips, &Record{packed: r.trip})
	return merged
}

// takeTrip gives a ride what carriedTrip has returned for the record at a position.
func (j *join) takeTrip(e *entry, at event.Position, r *Record, trip string) {
	if trip == "" || e.has(event.Trips) {
		e.halves[event.Trips] = trip
		return
	}
	at.Side = event.Trips
	j.ledger.Trips.Read++
	if outcome, givenUp := j.published.take(at); givenUp {
		j.count(event.Trips, 0, outcome)
		return
	}
	e.halves[event.Trips], e.waits[event.Trips] = trip, wait{at: at, since: r.Arrived}
	j.countWaiting(&e.waits[event.Trips], 1)
	if r.tipOnly { // Both wait for the amount.
		e.waits[event.Trips].since = j.rides.push(waitingTrips, e.rideKey, r.Arrived)
	}
}

// inOurShape returns a record that was sound as JSON.
func (r *Record) inOurShape(side event.Side) []byte {
	if r.trip == "" {
		return halfJSON(side, r.packed)
	}
	var ride event.Ride
	unpackHalf(&ride, event.Trips, r.trip)
	unpackHalf(&ride, event.Fares, r.packed)
	return ride.AppendWhole(nil)
}

// overtakes reports whether a lane's first record comes after one that the partition's other lane has yet to read.
func (j *join) overtakes(l *lane) bool {
	if !j.OneTopic {
		return false
	}
	other := j.lane(event.Lane{Side: l.Side.Other(), Partition: l.Partition})
	return other != nil && other.offset < l.offset
}
