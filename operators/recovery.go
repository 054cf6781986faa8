package operators

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/event"
)

// published holds the outputs that an earlier owner of the shard put in the
// stream after its last checkpoint, until this pipeline has met them again.
//
// The same records can be read in another order, or at a later time, than
// before. What was published overrules both:
//
//   - A record that was rejected is counted so again, and goes no further.
//   - A half whose ride was predicted is not given up.
//   - A ride has no output until it is again what it was last published as. Then it takes
//     the score and the revision that it was published with, and is settled if it was.
//   - If that has not happened when every record has been read, a record came early that the
//     earlier owner had not seen. The ride then has one output, with all that is new.
type published struct {
	rides   map[event.ID]publishedRide
	records map[event.Position]event.Outcome
	unmet   []event.ID // see finishRecovery

	scratch event.Prediction
	buffer  []byte
}

// publishedRide is a ride as it was last published.
type publishedRide struct {
	predicted  bool          // since the checkpoint
	settlement event.Outcome // awaited, tipped or untipped
	// settledUntipped is set if it settled with no tip, whatever came later.
	settledUntipped bool
	revision        int64
	pickup          int64
	score           string // packed [event.ScoreColumns]
	content         uint64 // see [published.contentOf]; 0 if it is not known
}

func newPublished() published {
	return published{rides: map[event.ID]publishedRide{}, records: map[event.Position]event.Outcome{}}
}

// Recover tells a restored pipeline what its shard published after the
// checkpoint was taken: the receipt and the JSON of each message. Call it before
// the first Advance.
func (p *Pipeline) Recover(messages iter.Seq2[event.Receipt, []byte]) {
	unsettled := map[event.ID]bool{} // by all but their revisions
	for r, message := range messages {
		if r.Replaces() && p.join.published.rides[r.ID].settlement == event.TipAwaited {
			unsettled[r.ID] = true
		} else if r.Settles() {
			delete(unsettled, r.ID)
		}
		p.join.published.add(r, message)
	}
	for id := range unsettled {
		p.join.checkSettled(id)
	}
	for _, side := range event.Sides {
		p.join.dropGivenUp(side)
	}
}

// checkSettled takes a ride whose revision shows it settled. Unless the checkpoint does too, NATS stored the
// revision but not the settlement, which is then still to be published.
func (j *join) checkSettled(id event.ID) {
	was := j.published.rides[id]
	if j.rides.get(rideKey{id, was.pickup}).stage != settled {
		was.settlement = event.TipAwaited
		j.published.rides[id] = was
	}
}

// dropGivenUp takes out the halves that waited in the checkpoint, and were given up after it.
func (j *join) dropGivenUp(side event.Side) {
	left := 0
	for at, outcome := range j.published.records {
		l := j.lane(at.Lane) // Since the shards last changed, that may be another's.
		if at.Side == side && outcome == event.RecordUnmatched && (l == nil || at.Offset < l.offset) {
			left++
		}
	}
	if left == 0 {
		return
	}
	for e := range j.rides.waitingIn(queueOf(side)) {
		if outcome, ok := j.published.take(e.waits[side].at); ok {
			j.dropHalf(e, side)
			j.ledger.Side(side).count(outcome)
			left--
		}
		if left == 0 {
			return
		}
	}
}

// recount enters a record whose outcome is in the stream already.
func (j *join) recount(side event.Side, r *Record, outcome event.Outcome) {
	j.count(side, r.Replay, outcome)
	if outcome != event.RecordDuplicate || r.fault != nil {
		return
	}
	e := j.identify(side, r)
	if !e.has(side) {
		return
	}
	// If it would change the ride, the record that it repeats is still to come, and must not pass for a repeat.
	merged, _ := j.merge(&e, side, r)
	if merged == e.halves[side] && j.carriedTrip(&e, r) == e.halves[event.Trips] {
		j.noteRepeat(&e, side, r)
	}
}

func (p *published) add(r event.Receipt, message []byte) {
	if r.Kind == event.Rejected {
		p.records[r.At] = r.Outcome
		for _, merge := range r.Merged {
			p.records[merge.At] = merge.Outcome
		}
		return
	}
	was := p.rides[r.ID]
	was.predicted = was.predicted || r.Kind == event.Predicted
	if r.Kind == event.Predicted && was.score != "" { // It was published late, and is not the last word.
		p.rides[r.ID] = was
		return
	}
	if r.Outcome != event.TipAwaited {
		was.settlement = r.Outcome
	}
	was.settledUntipped = was.settledUntipped || r.Settles() && r.Outcome == event.TipMissed
	if ride := &p.scratch; ride.UnmarshalJSON(message) == nil {
		p.buffer = event.ScoreColumns.Pack(p.buffer[:0], ride)
		was.score = string(p.buffer)
		was.revision, was.content = ride.Revision.Value, p.contentOf(ride.Ride)
		was.pickup = keyedPickup(&ride.Trip.Key).Seconds()
	}
	p.rides[r.ID] = was
}

// contentOf returns a digest of what a ride's records have given it, as far as its message shows that.
func (p *published) contentOf(ride event.Ride) uint64 {
	trip := &ride.Trip
	asReadings(trip)
	ride.Fare.Key, ride.Fare.Vendor, trip.Unreadable = event.Key{}, "", ""
	// These may come from the reference data, which can change with the worker.
	if trip.PickupLongitude.Valid {
		trip.PickupLocationID = event.Int{}
	}
	if trip.DropoffLongitude.Valid {
		trip.DropoffLocationID = event.Int{}
	}
	p.buffer = packHalf(p.buffer[:0], &ride, event.Trips)
	p.buffer = packHalf(p.buffer, &ride, event.Fares)
	return xxhash.Sum64(p.buffer)
}

func (p *published) empty() bool { return len(p.rides)+len(p.records) == 0 }

func (p *published) decided(at event.Position) bool {
	_, ok := p.records[at]
	return ok
}

func (p *published) take(at event.Position) (event.Outcome, bool) {
	outcome, ok := p.records[at]
	if ok {
		delete(p.records, at)
	}
	return outcome, ok
}

func (p *published) pins(id event.ID) bool {
	_, ok := p.rides[id]
	return ok
}

// admit gives the output of an enriched ride its receipt, and reports whether it is news.
// It may change the output into the part that is.
func (p *published) admit(out *Output) (news bool) {
	ride := &out.Ride
	out.Receipt = event.RideReceipt(out.Kind, ride)
	was, ok := p.rides[ride.ID]
	if !ok {
		return true
	}
	if out.Kind == event.Predicted && !was.predicted {
		// NATS stored a later output but not the prediction. Only one of them may count as settled.
		was.predicted, out.Outcome = true, event.TipAwaited
		p.rides[ride.ID] = was
		out.score = was.score
		return true
	}

	lacksTip := was.settlement == event.TipKnown && !ride.Fare.Tip.Valid
	same := !lacksTip && (was.content == 0 || was.content == p.contentOf(ride.Ride))
	if !same && !out.lastChance {
		out.score = cmp.Or(was.score, out.score)
		return false
	}
	delete(p.rides, ride.ID)
	wasSettled := was.settlement != event.TipAwaited
	ride.Settled.Value = ride.Settled.Value || wasSettled
	ride.Revision.Value = was.revision
	switch {
	case ride.Settled.Value && !wasSettled:
		out.Receipt, news = event.RideReceipt(event.Settled, ride), true
	case !same && !lacksTip: // If Kafka has lost the tip, the stream knows better.
		ride.Revision.Value++
		out.Receipt, news = event.RideReceipt(event.Revised, ride), true
	}
	if !news || ride.Settled.Value {
		out.score = cmp.Or(was.score, out.score)
	}
	return news
}

// finishRecovery deals with one ride that was not met again, once there is nothing left to meet it in.
func (j *join) finishRecovery() *Output {
	p := &j.published
	j.replays.searchAgain()
	if len(p.unmet) == 0 {
		p.unmet = slices.SortedFunc(maps.Keys(p.rides), func(a, b event.ID) int { return bytes.Compare(a[:], b[:]) })
		p.records = map[event.Position]event.Outcome{} // A new map lets the memory go.
	}
	if len(p.unmet) == 0 {
		return nil
	}
	id := p.unmet[0]
	p.unmet = p.unmet[1:]
	was, stillUnmet := p.rides[id]
	if !stillUnmet {
		return nil
	}
	e := j.rides.get(rideKey{id, was.pickup})
	if e.stage != open && e.stage != settled {
		delete(p.rides, id)
		return nil
	}
	j.recall(&e)
	out := j.announce(event.Revised, &e, false)
	out.lastChance = true
	return out
}
