package batch

import (
	"math"
	"slices"
	"sync"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
)

// history marks every record as part of one replay.
const history event.ReplayID = 1

// worker gathers a batch of halves, and runs operators of its own over it. From start
// until wait, all of it belongs to another goroutine.
type worker struct {
	operators *operators.Pipeline
	running   sync.WaitGroup

	packer  operators.Packer
	batches [2]operators.Batch
	origins [2][]origin               // of their records
	earlier map[event.Position]origin // of the halves that batches which stopped within a key have not rejected

	outcomes outcomes
}

// origin is where a half was read.
type origin struct {
	source, line int
	repeat       bool // the half before it on its side had the same key
}

// outcomes is what came of a batch.
type outcomes struct {
	rides     []event.Prediction
	rejects   []reject
	noWeather event.Time // the first pickup on a day that the atlas lacks
	err       error      // of the tutor, after the last of the rides
}

// reject is a row that joined no ride.
type reject struct {
	ridesBefore int // in its batch
	from        origin
	side        event.Side
	duplicate   bool
	record      string
}

func newWorker(reference *atlas.Atlas, scorer *model.Model) *worker {
	w := &worker{earlier: map[event.Position]origin{}}
	own := *reference
	own.NoWeather = func(pickup event.Time) {
		if w.outcomes.noWeather.Null() {
			w.outcomes.noWeather = pickup
		}
	}
	config := operators.Defaults()
	config.Budget, config.MaxStateBytes = 0, 0 // It forgets after each batch.
	w.operators = operators.NewPipeline(config, nil, &own, scorer)
	w.operators.Reports = &report.Set{} // Nothing could read them.
	for _, side := range event.Sides {
		w.operators.AddLane(position(side, 0))
	}
	return w
}

func position(side event.Side, offset int64) event.Position {
	return event.Position{Lane: event.Lane{Side: side}, Offset: offset}
}

// gather adds one half of a row to the batch.
func (w *worker) gather(side event.Side, row *ingest.Row, from origin) {
	batch := &w.batches[side]
	record := operators.Record{Offset: batch.Next, Replay: history}
	if id, half, ok := row.Packed(side); ok {
		record.SetPacked(side, &row.Ride, id, half)
	} else {
		w.packer.Set(side, &record, &row.Ride)
	}
	batch.Records = append(batch.Records, record)
	batch.Next++
	w.origins[side] = append(w.origins[side], from)
}

// gathered counts the halves of the side that has more.
func (w *worker) gathered() int { return max(len(w.origins[event.Trips]), len(w.origins[event.Fares])) }

// start runs the batch. If that stops within a key, its halves wait on for the worker's next. The tutor may be nil.
func (w *worker) start(midKey bool, tutor *operators.Tutor) {
	w.running.Go(func() {
		if midKey {
			w.keepOrigins()
			w.advance(math.MaxInt64, math.MaxInt64, tutor)
			return
		}
		w.advance(w.batches[event.Trips].Next, w.batches[event.Fares].Next, tutor)
		w.operators.Forget()
		clear(w.earlier)
	})
}

// wait returns the outcomes that it has not returned before. They are valid until the next start.
func (w *worker) wait() outcomes {
	w.running.Wait()
	done := w.outcomes
	w.outcomes = outcomes{rides: done.rides[:0], rejects: done.rejects[:0]}
	return done
}

// advance runs the operators over the gathered halves, as part of a replay that ends at these offsets.
func (w *worker) advance(tripsEnd, faresEnd int64, tutor *operators.Tutor) {
	for _, side := range event.Sides {
		w.operators.Feed(event.Lane{Side: side}, w.batches[side])
	}
	w.operators.EndReplay(history, []event.Position{position(event.Trips, tripsEnd), position(event.Fares, faresEnd)})
	steps := math.MaxInt
	if tutor != nil {
		steps = 1 // Each ride may change the model, and a longer advance scores ahead of what it emits.
		w.operators.Model = tutor.Learner.Model()
	}
	rejected := map[[2]int]bool{}
	keep := func(out *operators.Output) {
		switch {
		case w.outcomes.err != nil:
		case out.Kind == event.Rejected:
			w.keepReject(out, rejected)
		default:
			w.keepRide(&out.Ride)
			if tutor != nil {
				w.operators.Model, w.outcomes.err = tutor.Scored(&out.Ride)
			}
		}
	}
	for more := true; more; {
		more = w.operators.Advance(steps, keep) == steps
	}
	for _, side := range event.Sides {
		w.batches[side].Records, w.origins[side] = w.batches[side].Records[:0], w.origins[side][:0]
	}
}

func (w *worker) keepRide(ride *event.Prediction) {
	w.outcomes.rides = append(w.outcomes.rides, *ride)
	w.outcomes.rides[len(w.outcomes.rides)-1].Flags = slices.Clone(ride.Flags)
}

// keepReject keeps a row with both halves once.
func (w *worker) keepReject(out *operators.Output, rejected map[[2]int]bool) {
	from := w.takeOrigin(out.At)
	row := [2]int{from.source, from.line}
	if rejected[row] {
		return
	}
	rejected[row] = true
	w.outcomes.rejects = append(w.outcomes.rejects, reject{
		ridesBefore: len(w.outcomes.rides),
		from:        from,
		side:        out.At.Side,
		duplicate:   out.Reject.Reason == event.Duplicate,
		record:      out.Reject.Record,
	})
}

func (w *worker) keepOrigins() {
	for _, side := range event.Sides {
		for i, record := range w.batches[side].Records {
			w.earlier[position(side, record.Offset)] = w.origins[side][i]
		}
	}
}

func (w *worker) takeOrigin(at event.Position) origin {
	if from, ok := w.earlier[at]; ok {
		delete(w.earlier, at)
		return from
	}
	first := w.batches[at.Side].Records[0].Offset
	return w.origins[at.Side][at.Offset-first]
}
