package operators

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

// Predict returns what a pipeline would publish for a live ride. It needs no key,
// but without a whole one there is no id.
func Predict(ride *event.Ride, reference *atlas.Atlas, scorer *model.Model) event.Prediction {
	p := event.Prediction{Ride: *ride, Replay: event.BoolOf(false), Settled: event.BoolOf(ride.Fare.Tip.Valid)}
	p.Revision = event.IntOf(0)
	if p.Trip.Check() == nil {
		p.ID = p.Trip.ID()
	}
	Enrich(&p, reference)
	scorer.Score(&p)
	asReadings(&p.Trip)
	return p
}

// asReadings makes a trip's times leave as the clocks showed them. The id tells the
// passes of a repeated hour apart.
func asReadings(trip *event.Trip) {
	trip.Pickup, trip.Dropoff = trip.Pickup.InPass(event.UnknownPass), trip.Dropoff.InPass(event.UnknownPass)
}
