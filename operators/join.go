package operators

import (
	"errors"

	"github.com/tipstream/tipstream/event"
)

// join pairs trips with fares, and applies later records to their rides. It is a state machine
// that takes one step at a time and has at most one output for each.
//
// Between steps:
//
//   - A ride has one entry, and a timer in the queue of each thing that it waits for.
//   - Every record read is counted once in the ledger, or is waiting.
//   - Within each queue, times rise from oldest to newest.
//
// Time is Kafka's record time, and the clock at which a lane was seen to be
// complete. It is never the pickup time, which meters get wrong by decades.
type join struct {
	Config
	lanes   []*lane
	survey  survey
	outages outages
	rides   *table

	ledger         Ledger
	replays        replays
	rejects        rejectWindow
	published      published
	forgottenEarly int64
	forgottenIDs   int64
	lostRecords    int64               // see forgetRecordsFrom
	noMedallion    func(vendor string) // is told of each record that lacks one

	// These are of the current step.
	out     *Output
	subject entry             // of the ride in out
	before  *event.Prediction // that ride as it was, unless it has just joined

	buffer []byte
	texts  arena
}

func newJoin(config Config, store Store) *join {
	return &join{Config: config, rides: newTable(store, config.Budget), replays: newReplays(), published: newPublished()}
}

// step does the most urgent thing that can be done. It is not ok if there is
// none. The output is nil, or else that of the result.
func (j *join) step(into *result) (out *Output, ok bool) {
	j.out, j.before = &into.out, &into.before
	j.rides.spillIfFull()
	j.surveyLanes()
	if j.survey.awaitsBatch {
		return nil, false
	}
	reached := j.survey.reached
	if out, ok := j.pairReunited(); ok {
		return out, true
	}
	if out, ok := j.expire(reached); ok {
		return out, true
	}
	if j.forget(reached) {
		return nil, true
	}
	if l := j.pick(); l != nil {
		return j.read(l), true
	}
	if j.caughtUp() && !j.published.empty() {
		return j.finishRecovery(), true
	}
	return j.abandon()
}

// read takes the first record of a lane.
func (j *join) read(l *lane) *Output {
	r, at := j.take(l)
	side, account := at.Side, j.ledger.Side(at.Side)
	account.Read++
	j.rejects.countOutcome()
	if r.Misplaced {
		account.Misplaced++
	}
	if r.skipped {
		account.Skipped++
		return nil
	}
	if errors.Is(r.fault, event.ErrNoMedallion) {
		j.noMedallion(r.vendor)
	}
	if outcome, ok := j.published.take(at); ok {
		j.recount(side, r, outcome)
		return nil
	}
	if r.fault != nil {
		return j.reject(at, causeOfMalformed(r), r.fault.Error(), r)
	}

	switch e := j.identify(side, r); {
	case e.stage == onlyID:
		return j.rejectForForgotten(&e, at, r)
	case e.has(side):
		return j.change(&e, at, r)
	default:
		return j.addHalf(&e, at, r)
	}
}

// identify returns the entry of the ride that a record belongs to. That is the one its key
// names, except in the hour that the clocks repeat: there a half with an offset
// must still meet a partner that came without one.
func (j *join) identify(side event.Side, r *Record) entry {
	named := j.rides.get(rideKey{r.id, r.pickup.Seconds()})
	pass := r.pickup.Pass()
	if pass != event.UnknownPass && pass != event.SecondPass || named.stage != absent {
		return named
	}
	key := keyOf(side, r.packed)
	if pass == event.UnknownPass {
		key.Pickup = key.Pickup.InPass(event.SecondPass)
		if twin := j.rides.get(rideKey{key.ID(), named.pickup}); twin.stage != absent {
			return twin
		}
		return named
	}
	key.Pickup = key.Pickup.InPass(event.UnknownPass)
	twin := j.rides.get(rideKey{key.ID(), named.pickup})
	other := side.Other()
	if twin.stage == waiting && twin.has(other) && keyOf(other, twin.halves[other]).Pickup.Pass() == event.UnknownPass {
		return twin
	}
	return named
}

// unpackHalf lays a packed half over a ride, and returns that half's key.
func unpackHalf(ride *event.Ride, side event.Side, packed string) *event.Key {
	if side == event.Trips {
		event.TripColumns.Unpack(packed, &ride.Trip)
		return &ride.Trip.Key
	}
	event.FareColumns.Unpack(packed, &ride.Fare)
	return &ride.Fare.Key
}

func packHalf(b []byte, ride *event.Ride, side event.Side) []byte {
	if side == event.Trips {
		return event.TripColumns.Pack(b, &ride.Trip)
	}
	return event.FareColumns.Pack(b, &ride.Fare)
}

func keyOf(side event.Side, packed string) event.Key { return *unpackHalf(&event.Ride{}, side, packed) }

// halfJSON returns a packed half as it would travel on Kafka.
func halfJSON(side event.Side, packed string) []byte {
	var ride event.Ride
	unpackHalf(&ride, side, packed)
	return ride.AppendHalf(nil, side)
}

// addHalf gives a ride its first trip or its first fare.
func (j *join) addHalf(e *entry, at event.Position, r *Record) *Output {
	side := at.Side
	e.stage, e.halves[side] = waiting, r.packed
	e.waits[side] = wait{at: at, since: r.Arrived, replay: r.Replay, misplaced: r.Misplaced}
	if side == event.Fares {
		e.tipOnly, e.final = r.tipOnly, r.tipped || r.tipOnly
	}
	if identity := r.identity(); identity != r.packed {
		e.seen = e.seen.with(side, identity) // The half alone would not show a repeat.
	}
	j.countWaiting(&e.waits[side], 1)
	j.takeTrip(e, at, r, j.carriedTrip(e, r))
	if e.whole() {
		return j.pair(e)
	}
	e.waits[side].since = j.rides.push(queueOf(side), e.rideKey, r.Arrived)
	j.rides.put(e)
	return nil
}

func (j *join) countWaiting(half *wait, change int) {
	j.ledger.Side(half.at.Side).Waiting += int64(change)
	j.replays.countWaiting(half.replay, half.at.Side, change)
}

// pair makes a ride of an entry that has both its halves.
func (j *join) pair(e *entry) *Output {
	trip, fare := &e.waits[event.Trips], &e.waits[event.Fares]
	j.countWaiting(trip, -1)
	j.countWaiting(fare, -1)
	j.ledger.Trips.Joined++
	j.ledger.Fares.Joined++
	j.ledger.Predictions++
	replay, arrived := max(trip.replay, fare.replay), max(trip.since, fare.since)
	j.replays.countNew(replay)
	settles := e.final || fare.replay != 0

	e.waits, e.final, e.fromFile, e.since = [2]wait{}, false, replay != 0, arrived
	out := j.announce(event.Predicted, e, settles)
	out.Replay, out.Arrived = replay, arrived
	if trip := &out.Ride.Trip; trip.Pickup.Pass() != event.OnlyPass && trip.ID() != e.id { // They met under a twin's id.
		j.rides.remove(e)
		j.subject.id, j.subject.counted, out.Ride.ID = trip.ID(), share{}, trip.ID()
	}
	return out
}

// announce makes a ride the step's output. The pipeline enriches and scores it, and then calls remember.
func (j *join) announce(kind event.OutputKind, e *entry, settles bool) *Output {
	j.subject = *e
	*j.out = Output{}
	j.out.Kind = kind
	ride := &j.out.Ride
	e.unpack(ride)
	ride.Settled.Value = ride.Settled.Value || settles
	if kind != event.Predicted && ride.Settled.Value {
		j.out.score = e.score
	}
	return j.out
}

// unpack sets the fields of an empty prediction that come before enrichment and scoring.
func (e *entry) unpack(ride *event.Prediction) {
	for _, side := range event.Sides {
		unpackHalf(&ride.Ride, side, e.halves[side])
	}
	if keyedPickup(&ride.Trip.Key).Pass() == event.UnknownPass {
		ride.Trip.Pickup = ride.Fare.Pickup
	}
	ride.ID, ride.Revision = e.id, event.IntOf(e.revision)
	ride.Replay, ride.Settled = event.BoolOf(e.fromFile), event.BoolOf(e.stage == settled)
}

// remember stores the ride of the step's output, now that it has its score.
func (j *join) remember(ride *event.Prediction) {
	e := &j.subject
	j.buffer = event.ScoreColumns.Pack(j.buffer[:0], ride)
	scoreBytes := len(j.buffer)
	j.buffer = event.PlaceColumns.Pack(j.buffer, ride)
	both := j.texts.copyOf(j.buffer)
	e.score, e.place, e.revision = both[:scoreBytes], both[scoreBytes:], ride.Revision.Value
	switch {
	case ride.Settled.Value && e.stage != settled:
		j.ledger.Settled++
		e.stage, e.since = settled, j.rides.push(settledRides, e.rideKey, e.since)
	case e.stage == waiting:
		e.stage, e.since = open, j.rides.push(openRides, e.rideKey, e.since)
	}
	j.rides.put(e)
}

// reject counts a record that will not join, and reports it.
func (j *join) reject(at event.Position, why cause, detail string, r *Record) *Output {
	outcome := why.outcome
	j.rejects.markRejected(at.Side, why)
	j.count(at.Side, r.Replay, outcome)
	j.out.Receipt, j.out.Replay = event.Receipt{Kind: event.Rejected, Outcome: outcome, At: at}, r.Replay
	j.out.Reject = event.Reject{Reason: outcome.Reason(), Detail: detail, Partition: int(at.Partition), Offset: at.Offset}
	value := r.Value
	if value == nil && r.fault == nil { // Only the packed half was kept.
		value = r.inOurShape(at.Side)
	}
	j.out.Reject.SetRecord(value)
	return j.out
}

// count enters a record that is not a half of a ride.
func (j *join) count(side event.Side, replay event.ReplayID, outcome event.Outcome) {
	j.ledger.Side(side).count(outcome)
	j.replays.countRepeat(replay, side, outcome)
}
