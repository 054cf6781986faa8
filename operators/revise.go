package operators

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
)

// change takes a record of a half that its ride has already. The first rule that fits decides.
func (j *join) change(e *entry, at event.Position, r *Record) *Output {
	side := at.Side
	completesFare := side == event.Fares && e.tipOnly && !r.tipOnly
	merged, closesFare := j.merge(e, side, r)
	trip := j.carriedTrip(e, r)
	switch {
	case merged == e.halves[side] && trip == e.halves[event.Trips]:
		j.noteRepeat(e, side, r)
		return j.reject(at, repeated, fmt.Sprintf("ride %s already has its %s", e.id, side.Half()), r)
	case e.hasSeen(side, r.identity()):
		fields := strings.Join(slices.Concat(
			differences(event.Trips, e.halves[event.Trips], trip), differences(side, e.halves[side], merged)), ", ")
		detail := fmt.Sprintf("ride %s has had this %s before, so it is taken for a retry: %s", e.id, side.Half(), fields)
		return j.reject(at, repeated, detail, r)
	case closesFare && e.awaitsTip(), completesFare:
		return j.apply(e, event.Merge{At: at, Outcome: event.RecordSettling}, r, merged, trip)
	case r.Replay == 0:
		return j.apply(e, event.Merge{At: at, Outcome: event.RecordRevising}, r, merged, trip)
	default:
		fields := strings.Join(differences(side, e.halves[side], merged), ", ")
		detail := fmt.Sprintf("ride %s already has its %s, and a file does not revise it: %s", e.id, side.Half(), fields)
		return j.reject(at, differing, detail, r)
	}
}

// merge returns a ride's packed half with the fields of a later record laid over it. It also reports whether
// the record brings a tip, or a payment type that records none.
func (j *join) merge(e *entry, side event.Side, r *Record) (merged string, closesFare bool) {
	half := e.halves[side]
	if r.packed == half {
		return half, false
	}
	ride := &j.out.Ride.Ride
	*ride = event.Ride{}
	key := *unpackHalf(ride, side, half)
	before := *ride
	payment, tip := before.Fare.Payment, before.Fare.Tip
	// A record may spell a time in the repeated hour in another way. With a ride id it may even have
	// another pickup time, but that is where the lake has a ride that has been predicted.
	if laid := unpackHalf(ride, side, r.packed); key.RideID == "" || e.stage != waiting {
		laid.Pickup = key.Pickup
	}
	ride.Trip.Attributes = before.Trip.Attributes.With(ride.Trip.Attributes)
	ride.Fare.Attributes = before.Fare.Attributes.With(ride.Fare.Attributes)
	if e.tipOnly && !r.tipOnly && tip.Valid && ride.Fare.Tip.Cents == 0 {
		ride.Fare.Tip = tip // The tip overtook its fare, whose 0 is only a default.
	}
	j.buffer = packHalf(j.buffer[:0], ride, side)
	return j.texts.copyOf(j.buffer), r.tipped || ride.Fare.Payment != payment && ride.Fare.RecordsNoTip()
}

// noteRepeat lets a ride recognise a record that changes nothing now, but would after a revision.
func (j *join) noteRepeat(e *entry, side event.Side, r *Record) {
	if r.Replay == 0 && !e.hasSeen(side, r.identity()) {
		e.noteRecord(side, r.identity())
		j.rides.put(e)
	}
}

// apply gives a ride the half that a record has changed, and any trip that it carries.
func (j *join) apply(e *entry, record event.Merge, r *Record, half, trip string) *Output {
	side, settles := record.At.Side, record.Outcome == event.RecordSettling
	if settles && r.tipped && j.published.rides[e.id].settledUntipped {
		j.count(side, r.Replay, event.RecordRevising) // as it was before the restart
	} else {
		j.count(side, r.Replay, record.Outcome)
	}
	if e.stage != waiting {
		j.recall(e)
	}
	e.noteRecord(side, r.identity())
	j.takeTrip(e, record.At, r, trip)
	e.halves[side] = half

	switch {
	case e.stage == waiting:
		e.waits[side].noteMerge(record)
		if settles {
			e.final, e.tipOnly = true, false
		}
		if e.whole() {
			e.waits[side].since = max(e.waits[side].since, r.Arrived) // The ride's waits start with this record.
			return j.pair(e)
		}
		j.rides.put(e)
		return nil
	case settles:
		e.since = r.Arrived
		return j.announce(event.Settled, e, true)
	default:
		e.revision++
		return j.announce(event.Revised, e, false)
	}
}

// recall sets before to a ride as it was last counted.
func (j *join) recall(e *entry) {
	*j.before = event.Prediction{}
	e.asCounted(j.before, &noAtlas)
}

var noAtlas atlas.Atlas

// asCounted fills an empty prediction with a ride that has been predicted. Its zones are
// those that it was given then, whatever the reference data says now.
func (e *entry) asCounted(ride *event.Prediction, reference *atlas.Atlas) {
	e.unpack(ride)
	Enrich(ride, reference)
	event.ScoreColumns.Unpack(e.score, ride)
	event.PlaceColumns.Unpack(e.place, ride)
}

// differences describes each field that two versions of a half do not share.
func differences(side event.Side, first, later string) []string {
	if first == later || first == "" {
		return nil
	}
	var a, b event.Ride
	unpackHalf(&a, side, first)
	unpackHalf(&b, side, later)
	if side == event.Trips {
		return differingFields(event.TripColumns, &a.Trip, &b.Trip)
	}
	return differingFields(event.FareColumns, &a.Fare, &b.Fare)
}

func differingFields[T any](columns event.Columns[T], first, later *T) (fields []string) {
	text := func(field event.Value) string {
		if field.Null() {
			return "null"
		}
		return string(field.AppendTo(nil))
	}
	for _, c := range columns {
		if was, is := text(c.Field(first)), text(c.Field(later)); was != is {
			fields = append(fields, fmt.Sprintf("%s is %s, not %s", c.Name, was, is))
		}
	}
	return fields
}

// rejectForForgotten takes a record of a ride that can no longer be compared or revised.
func (j *join) rejectForForgotten(e *entry, at event.Position, r *Record) *Output {
	repeats := e.seen.has(at.Side, r.packed) || e.seen.has(at.Side, r.identity())
	if r.tipped && r.Replay == 0 && !repeats && !e.final {
		return j.reject(at, tipTooLate, tipTooLate.summary, r)
	}
	detail := fmt.Sprintf("ride %s already has its %s", e.id, at.Side.Half())
	if e.pickup == undatedPickup {
		return j.reject(at, repeated, detail+"; an earlier release kept only its id, so it cannot be revised", r)
	}
	if repeats {
		return j.reject(at, repeated, detail, r)
	}
	return j.reject(at, differing, detail+", which differs from this one but is no longer remembered", r)
}
