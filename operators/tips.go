package operators

import "github.com/tipstream/tipstream/event"

// remember files a ride that has just been scored, to await its tip or to
// recognise its repeats.
func (j *join) remember(ride *event.Prediction) {
	if ride.Settled.Value {
		j.close(ride)
		return
	}
	j.buffer = ride.Pack(j.buffer[:0])
	j.open.push(ride.ID, openRide{string(j.buffer), max(j.out.Arrived, j.open.newest().arrived)})
}

// mergeTip lays a fare with a tip over the same fare that is still waiting.
func (j *join) mergeTip(fare *half, tip half) {
	j.unpack(event.Fares, fare.packed)
	event.FareColumns.Unpack(tip.packed, &j.out.Ride.Fare)
	j.out.Ride.Fare.Pickup = fare.pickup
	j.buffer = event.FareColumns.Pack(j.buffer[:0], &j.out.Ride.Fare)
	fare.packed, fare.tipped, fare.merged, fare.tip = string(j.buffer), true, true, tip.at
}

// settle closes an open ride, with the fare that brought its tip or, if that is
// empty, with none.
func (j *join) settle(id event.ID, packedFare string) *Output {
	ride := &j.out.Ride
	ride.Unpack(j.open.remove(id).packed)
	j.unsettled = *ride
	if packedFare != "" {
		event.FareColumns.Unpack(packedFare, &ride.Fare)
	}
	ride.Settled = event.BoolOf(true)
	j.close(ride)
	j.out.Receipt, j.out.Replay = event.RideReceipt(event.Settled, ride), 0
	return &j.out
}

func (j *join) close(ride *event.Prediction) {
	j.ledger.Settled++
	for j.settled.len() >= j.Budget {
		oldest, _ := j.settled.oldest()
		j.settled.remove(oldest)
	}
	j.settled.push(ride.ID, ride.Fare.Tip.Valid)
}

// expireOpen settles the oldest open ride without a tip, if the fares have been
// read past its wait or there are too many.
func (j *join) expireOpen(faresReached Millis) *Output {
	id, ride := j.open.oldest()
	if ride == nil || ride.arrived+j.TipWait.Milliseconds() >= faresReached && j.open.len() <= j.Budget {
		return nil
	}
	if j.published.settlement(id) == event.TipKnown {
		return nil // Its tip was read before the restart, and will be again.
	}
	return j.settle(id, "")
}
