package main

import (
	"iter"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
)

// events yields those of one ride at a time, which are sent together.
type events = iter.Seq[[]synthetic.Event]

// A form gives the events in which a ride is sent.
type form func(*event.Ride) []synthetic.Event

// next yields so many more rides, each in a form.
func next(source func() event.Ride, rides int, as form) events {
	return func(yield func([]synthetic.Event) bool) {
		for range rides {
			if !yield(as(new(source()))) {
				return
			}
		}
	}
}

// generated returns a source that gives the same rides each time that it is made.
func generated(rides int) func() event.Ride { return synthetic.NewFleet(1, rides, firstPickup).Next }

// passingForReal takes the generator's mark off a ride, so that it teaches the model as a live one does.
func passingForReal(ride event.Ride) event.Ride {
	const asLong = "C0FFEE000"
	ride.Trip.Medallion = asLong + strings.TrimPrefix(ride.Trip.Medallion, event.SyntheticPrefix)
	ride.Fare.Key = ride.Trip.Key
	return ride
}

func asTrip(ride *event.Ride) []synthetic.Event {
	return []synthetic.Event{{Side: event.Trips, Ride: ride}}
}
func asFare(ride *event.Ride) []synthetic.Event {
	return []synthetic.Event{{Side: event.Fares, Ride: ride}}
}

func asWhole(ride *event.Ride) []synthetic.Event { return append(asTrip(ride), asFare(ride)...) }

// withoutTip returns a ride as it is when the meter stops.
func withoutTip(ride *event.Ride) *event.Ride {
	open := *ride
	open.Fare.Payment = ""
	open.Fare.Tip = event.Money{}
	open.Fare.Total = event.Money{}
	return &open
}

// heldFares keeps fares to send later. They are packed, so that millions take little memory and give
// the garbage collector, which shares the cores with what is measured, nothing to follow.
type heldFares struct {
	packed []byte
	starts []int
}

// holdFare is a form that sends the trip, and keeps the fare.
func (h *heldFares) holdFare(ride *event.Ride) []synthetic.Event {
	h.starts = append(h.starts, len(h.packed))
	h.packed = event.FareColumns.Pack(h.packed, &ride.Fare)
	return asTrip(ride)
}

// source gives rides that have only a fare and a key. The order turns a count into the number of a fare.
func (h *heldFares) source(order func(count int) int) func() event.Ride {
	count := 0
	return func() (ride event.Ride) {
		number, end := order(count), len(h.packed)
		count++
		if number+1 < len(h.starts) {
			end = h.starts[number+1]
		}
		event.FareColumns.Unpack(string(h.packed[h.starts[number]:end]), &ride.Fare)
		ride.Trip.Key = ride.Fare.Key
		return ride
	}
}
