package operators

import "github.com/tipstream/tipstream/event"

// SetPacked is [Packer.Set] for a caller that has the ride's id and the packed half already.
func (r *Record) SetPacked(side event.Side, ride *event.Ride, id event.ID, half string) {
	key := &ride.Trip.Key
	if side == event.Fares {
		key, r.tipped, r.tipOnly = &ride.Fare.Key, ride.Fare.Tip.Valid, !ride.Fare.Amount.Valid
	}
	r.id, r.pickup, r.packed = id, keyedPickup(key), half
}
