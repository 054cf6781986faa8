package batch

import (
	"context"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
)

// Rides calls visit with each ride as its files give it: whole rows in the order of their files,
// then trips joined with their fares in order of pickup. A half that has no partner, or repeats
// another, is a bad row. Whole rows need no join, so their repeats stay.
func Rides(ctx context.Context, inputs *ingest.Inputs, visit func(*event.Ride) error) error {
	sorted, err := inputs.SortHalves(ctx, visit)
	if err != nil {
		return err
	}
	defer sorted.Close()
	if err := sorted.CheckPairs(); err != nil {
		return err
	}

	times := exactTimes{}
	join := newJoin(inputs, func(joined *event.Prediction) error {
		times.restore(joined)
		return visit(&joined.Ride)
	})
	for row, err := range sorted.Rows() {
		if err != nil {
			return err
		}
		times.note(row)
		if err := join.add(row); err != nil {
			return err
		}
	}
	return join.flush()
}

// exactTimes holds the times of the trips that say which pass of the repeated autumn hour they
// are in. A prediction leaves that to its id, but a ride has none and must go on saying it.
type exactTimes map[event.ID]struct{ pickup, dropoff event.Time }

func (e exactTimes) note(row *ingest.Row) {
	trip := &row.Trip
	if !row.Holds[event.Trips] || !namesItsPass(trip.Pickup) && !namesItsPass(trip.Dropoff) {
		return
	}
	id := trip.ID()
	if _, noted := e[id]; !noted {
		e[id] = struct{ pickup, dropoff event.Time }{trip.Pickup, trip.Dropoff}
	}
}

func (e exactTimes) restore(joined *event.Prediction) {
	if times, noted := e[joined.ID]; noted {
		joined.Trip.Pickup, joined.Trip.Dropoff = times.pickup, times.dropoff
		delete(e, joined.ID)
	}
}

func namesItsPass(t event.Time) bool { return t != t.InPass(event.UnknownPass) }
