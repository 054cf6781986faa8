package operators

import (
	"errors"
	"fmt"

	"github.com/tipstream/tipstream/event"
)

// join pairs trips with fares, and rides with their tips. It is a state machine
// that takes one step at a time and has at most one output for each.
//
// Between steps:
//
//   - A ride is in at most one of the four tables.
//   - Every record read is counted once in the ledger, or is waiting.
//   - No table holds more than the budget, unless each entry that could
//     make room is sure to be needed.
//   - Within waiting and open, deadlines rise from oldest to newest.
//
// Time is Kafka's record time, and the clock at which a lane was seen to be
// complete. It is never the pickup time, which meters get wrong by decades.
type join struct {
	Config
	lanes    []*lane
	readable []*lane // see pick

	waiting [2]*queue[half]  // by side
	open    *queue[openRide] // predicted, and awaiting a tip
	settled *queue[bool]     // whether with a tip; kept to recognise repeats

	ledger      Ledger
	rejects     rejectWindow
	published   published
	noMedallion func(vendor string) // is told of each record that lacks one

	replaying [2]map[event.ReplayID]int           // waiting halves, by side and replay
	ended     map[event.ReplayID][]event.Position // where each finished replay ends
	abandoned []waiter                            // see abandon
	earliest  byPickup                            // see evict

	out       Output           // of the current step
	unsettled event.Prediction // out.Ride as it was, if it has just settled
	buffer    []byte
}

// half is a trip or a fare that waits for its partner.
type half struct {
	packed    string
	at        event.Position
	tip       event.Position // of a later fare whose tip was merged in, if merged
	arrived   Millis
	pickup    event.Time
	replay    event.ReplayID
	tipped    bool
	merged    bool
	misplaced bool
}

// openRide is a prediction that waits for its tip.
type openRide struct {
	packed  string
	arrived Millis
}

func newJoin(config Config) *join {
	return &join{
		Config:    config,
		waiting:   [2]*queue[half]{newQueue[half](), newQueue[half]()},
		open:      newQueue[openRide](),
		settled:   newQueue[bool](),
		published: newPublished(),
		replaying: [2]map[event.ReplayID]int{{}, {}},
		ended:     map[event.ReplayID][]event.Position{},
	}
}

// step does the most urgent thing that can be done. It is not ok if there is
// none. The output may be nil.
func (j *join) step() (out *Output, ok bool) {
	reached, ok := j.reached()
	if !ok {
		return nil, false
	}
	if out := j.expire(reached); out != nil {
		return out, true
	}
	if l := j.pick(); l != nil {
		return j.read(l), true
	}
	if j.caughtUp() && j.published.forget() {
		return nil, true
	}
	if out := j.abandon(); out != nil {
		return out, true
	}
	return j.evict()
}

// read takes the first record of a lane.
func (j *join) read(l *lane) *Output {
	r, at := l.take()
	side, account := at.Side, j.ledger.Side(at.Side)
	account.Read++
	j.rejects.countOutcome()
	if r.Misplaced {
		account.Misplaced++
	}
	if errors.Is(r.fault, event.ErrNoMedallion) {
		j.noMedallion(r.vendor)
	}
	if outcome, ok := j.published.take(at); ok {
		account.count(outcome)
		return nil
	}
	if r.fault != nil {
		return j.reject(at, causeOfMalformed(r), r.fault.Error(), r)
	}

	id := j.identify(side, r)
	if r.tipped && j.published.settlement(id) == event.TipMissed {
		return j.reject(at, tipTooLate, tipTooLate.summary, r)
	}
	h := half{packed: r.packed, at: at, arrived: r.Arrived, pickup: r.pickup, replay: r.Replay, tipped: r.tipped, misplaced: r.Misplaced}
	if j.waiting[side.Other()].get(id) != nil {
		return j.pair(id, h, j.stopWaiting(side.Other(), id))
	}
	first, open, withTip := j.waiting[side].get(id), j.open.get(id), j.settled.get(id)
	switch {
	case first == nil && open == nil && withTip == nil:
		j.wait(id, h)
		return nil
	case r.tipped && first != nil && !first.tipped:
		account.Settling++
		j.mergeTip(first, h)
		return nil
	case r.tipped && open != nil:
		account.Settling++
		return j.settle(id, r.packed)
	case r.tipped && withTip != nil && !*withTip:
		return j.reject(at, tipTooLate, tipTooLate.summary, r)
	default:
		return j.reject(at, repeated, fmt.Sprintf("ride %s already has its %s", id, side.Half()), r)
	}
}

func (j *join) knows(id event.ID) bool {
	return j.waiting[event.Trips].get(id) != nil || j.waiting[event.Fares].get(id) != nil ||
		j.open.get(id) != nil || j.settled.get(id) != nil
}

// identify returns the ride that a record belongs to. That is the one its key
// names, except in the hour that the clocks repeat: there a half with an offset
// must still meet a partner that came without one.
func (j *join) identify(side event.Side, r *Record) event.ID {
	pass := r.pickup.Pass()
	if pass != event.UnknownPass && pass != event.SecondPass || j.knows(r.id) {
		return r.id
	}
	twin := j.unpack(side, r.packed)
	if pass == event.UnknownPass {
		if twin.Pickup = twin.Pickup.InPass(event.SecondPass); j.knows(twin.ID()) {
			return twin.ID()
		}
		return r.id
	}
	twin.Pickup = twin.Pickup.InPass(event.UnknownPass)
	if partner := j.waiting[side.Other()].get(twin.ID()); partner != nil && partner.pickup.Pass() == event.UnknownPass {
		return twin.ID()
	}
	return r.id
}

// unpack replaces one half of the output's ride and returns its key.
func (j *join) unpack(side event.Side, packed string) event.Key {
	ride := &j.out.Ride
	if side == event.Trips {
		ride.Trip = event.Trip{}
		event.TripColumns.Unpack(packed, &ride.Trip)
		return ride.Trip.Key
	}
	ride.Fare = event.Fare{}
	event.FareColumns.Unpack(packed, &ride.Fare)
	return ride.Fare.Key
}

func (j *join) wait(id event.ID, h half) {
	side := h.at.Side
	h.arrived = max(h.arrived, j.waiting[side].newest().arrived)
	j.waiting[side].push(id, h)
	j.countWaiting(h.at, 1)
	if h.replay != 0 {
		j.replaying[side][h.replay]++
	}
	j.earliest.track(id, &h, j.Budget)
}

func (j *join) stopWaiting(side event.Side, id event.ID) half {
	h := j.waiting[side].remove(id)
	j.countWaiting(h.at, -1)
	if h.replay != 0 {
		if j.replaying[side][h.replay]--; j.replaying[side][h.replay] == 0 {
			delete(j.replaying[side], h.replay)
		}
	}
	return h
}

// pair makes a ride of two halves, given in either order.
func (j *join) pair(id event.ID, trip, fare half) *Output {
	if trip.at.Side == event.Fares {
		trip, fare = fare, trip
	}
	j.ledger.Trips.Joined++
	j.ledger.Fares.Joined++
	j.ledger.Predictions++

	j.out = Output{Replay: max(trip.replay, fare.replay), Arrived: max(trip.arrived, fare.arrived)}
	ride := &j.out.Ride
	event.TripColumns.Unpack(trip.packed, &ride.Trip)
	event.FareColumns.Unpack(fare.packed, &ride.Fare)
	if trip.pickup.Pass() == event.UnknownPass {
		ride.Trip.Pickup = fare.pickup
	}
	if ride.ID = id; trip.pickup.Pass() != event.OnlyPass { // They may have met under a twin's id.
		ride.ID = ride.Trip.ID()
	}
	ride.Replay, ride.Revision = event.BoolOf(j.out.Replay != 0), event.IntOf(0)
	ride.Settled = event.BoolOf(fare.tipped || fare.replay != 0 || j.published.settlement(ride.ID) == event.TipMissed)
	j.out.Receipt = event.RideReceipt(event.Predicted, ride)
	return &j.out
}

// reject counts a record that will not join, and reports it.
func (j *join) reject(at event.Position, why cause, detail string, r *Record) *Output {
	outcome := why.outcome
	j.rejects.markRejected(at.Side, why)
	j.ledger.Side(at.Side).count(outcome)
	j.out.Receipt, j.out.Replay = event.Receipt{Kind: event.Rejected, Outcome: outcome, At: at}, r.Replay
	j.out.Reject = event.Reject{Reason: event.Reason(outcome.String()), Detail: detail, Partition: int(at.Partition), Offset: at.Offset}
	value := r.Value
	if value == nil && r.fault == nil { // Only the packed half was kept.
		j.unpack(at.Side, r.packed)
		value = j.out.Ride.AppendHalf(nil, at.Side)
	}
	j.out.Reject.SetRecord(value)
	return &j.out
}
