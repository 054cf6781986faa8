package operators

import (
	"iter"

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
//   - A ride that settled with a tip waits for that tip.
//   - A ride that settled without one settles at once, and takes no tip.
//   - A ride keeps the score that it was published with, whichever model serves now.
//   - No output leaves twice.
type published struct {
	rides   map[event.ID]publishedRide
	records map[event.Position]event.Outcome
	scratch event.Prediction
}

type publishedRide struct {
	predicted  bool
	settlement event.Outcome // awaited, tipped or untipped
	score      string        // packed [event.ScoreColumns]
}

func newPublished() published {
	return published{rides: map[event.ID]publishedRide{}, records: map[event.Position]event.Outcome{}}
}

// Recover tells a restored pipeline what its shard published after the
// checkpoint was taken: the receipt and the JSON of each message. Call it before
// the first Advance.
func (p *Pipeline) Recover(messages iter.Seq2[event.Receipt, []byte]) {
	j := p.join
	for r, message := range messages {
		j.published.add(r, message)
	}
	for _, side := range event.Sides {
		for id, h := range j.waiting[side].all() {
			if outcome, ok := j.published.take(h.at); ok {
				j.stopWaiting(side, id)
				j.ledger.Side(side).count(outcome)
			}
		}
	}
	for id := range j.open.all() {
		if j.published.settlement(id) == event.TipMissed {
			p.amend(&j.settle(id, "").Ride)
			delete(j.published.rides, id)
		}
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
	ride := p.rides[r.ID]
	ride.predicted = ride.predicted || r.Kind == event.Predicted
	ride.settlement = max(ride.settlement, r.Outcome)
	if ride.score == "" && event.ScoreColumns.ParseJSON(message, &p.scratch) == nil {
		ride.score = string(event.ScoreColumns.Pack(nil, &p.scratch))
	}
	p.rides[r.ID] = ride
}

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

func (p *published) settlement(id event.ID) event.Outcome { return p.rides[id].settlement }

// admit reports whether an output is news, and may change it into the part
// that is.
func (p *published) admit(out *Output) bool {
	was, ok := p.rides[out.ID]
	if !ok || out.Kind == event.Rejected {
		return true
	}
	settles := out.Outcome != event.TipAwaited
	if settles || was.settlement == event.TipAwaited {
		delete(p.rides, out.ID)
	}
	switch {
	case out.Kind == event.Predicted && !was.predicted:
		// NATS stored the settlement but not the prediction sent before it. Only
		// one of the two may count as settled.
		out.Ride.Settled, out.Outcome = event.BoolOf(false), event.TipAwaited
		return true
	case settles && was.settlement == event.TipAwaited:
		out.Kind = event.Settled // This time the tip was read before the trip.
		return true
	default:
		return false
	}
}

// forget drops what was never met, once there is nothing left to meet it in. It
// reports whether there was anything.
func (p *published) forget() bool {
	if len(p.rides)+len(p.records) == 0 {
		return false
	}
	*p = newPublished()
	return true
}
