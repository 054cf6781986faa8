package operators

import (
	"slices"

	"github.com/tipstream/tipstream/event"
)

// On one topic of whole rides, a fare carries its trip. The record has one outcome, which is the fare's.
// The ledger counts the trip too, if it is the ride's first.

// carriedTrip returns the trip that a ride would have after a record.
func (j *join) carriedTrip(e *entry, r *Record) string {
	switch {
	case r.trip == "", r.tipOnly && !e.has(event.Trips): // That trip would have to wait, with no record of its own.
		return e.halves[event.Trips]
	case !e.has(event.Trips):
		return r.trip
	}
	merged, _ := j.merge(e, event.Trips, &Record{packed: r.trip})
	return merged
}

// takeTrip gives a ride what carriedTrip has returned.
func (j *join) takeTrip(e *entry, r *Record, trip string) {
	if trip != "" && !e.has(event.Trips) {
		e.waits[event.Trips] = wait{since: r.Arrived}
		j.ledger.Trips.Read++
		j.countWaiting(&e.waits[event.Trips], 1)
	}
	e.halves[event.Trips] = trip
}

var wholeRideColumns = slices.Concat(event.RideColumns, event.OwnColumns)

// inOurShape returns a record that was sound as JSON.
func (r *Record) inOurShape(side event.Side) []byte {
	if r.trip == "" {
		return halfJSON(side, r.packed)
	}
	var ride event.Ride
	unpackHalf(&ride, event.Trips, r.trip)
	unpackHalf(&ride, event.Fares, r.packed)
	return wholeRideColumns.AppendSparseJSON(nil, &ride)
}

// overtakes reports whether a lane's first record comes after one that the partition's other lane has yet to read.
func (j *join) overtakes(l *lane) bool {
	if !j.OneTopic {
		return false
	}
	other := j.lane(event.Lane{Side: l.Side.Other(), Partition: l.Partition})
	return other != nil && other.offset < l.offset
}
