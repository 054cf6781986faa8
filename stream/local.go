package stream

import (
	"math"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
)

// Local runs the pipeline over history with no broker. The halves of a ride
// must come next to each other, as they do in a sorted replay.
type Local struct {
	// Tutor, if set, learns from each ride once it has been scored, and chooses the model.
	Tutor *operators.Tutor

	pipeline *operators.Pipeline
	emit     func(*operators.Output) error
	decoder  operators.Decoder

	last    event.Key
	batches [2]operators.Batch
	places  [2][]place // of the records in batches
}

type place struct {
	file string
	line int
}

// localReplay marks every record as history.
const localReplay event.ReplayID = 1

// NewLocal returns a pipeline that passes each output to emit. A reject has its
// file for a topic, and its line for an offset.
func NewLocal(reference *atlas.Atlas, scorer *model.Model, emit func(*operators.Output) error) *Local {
	config := operators.Defaults()
	config.Budget = 2 * stepsAtOnce // Repeats are adjacent too, so little need be remembered.
	l := &Local{pipeline: operators.NewPipeline(config, reference, scorer), emit: emit}
	l.pipeline.Reports = &report.Set{} // Nothing could read them.
	for _, side := range event.Sides {
		l.pipeline.AddLane(event.Position{Lane: event.Lane{Side: side}})
	}
	return l
}

// Add takes one half of a ride, and says where it was read.
func (l *Local) Add(side event.Side, ride *event.Ride, file string, line int) error {
	key := ride.Trip.Key
	key.Pickup = key.Pickup.InPass(event.UnknownPass)
	if len(l.places[side]) >= stepsAtOnce && key != l.last {
		if err := l.Flush(); err != nil {
			return err
		}
	}
	l.last = key
	batch := &l.batches[side]
	batch.Records = append(batch.Records, operators.Record{Offset: batch.Next, Replay: localReplay})
	batch.Next++
	l.decoder.Set(side, &batch.Records[len(batch.Records)-1], ride)
	l.places[side] = append(l.places[side], place{file, line})
	return nil
}

// Flush gives every half so far its outcome, as at the end of a replay.
func (l *Local) Flush() (err error) {
	var ends []event.Position
	for _, side := range event.Sides {
		lane := event.Lane{Side: side}
		l.pipeline.Feed(lane, l.batches[side])
		ends = append(ends, event.Position{Lane: lane, Offset: l.batches[side].Next})
	}
	l.pipeline.EndReplay(localReplay, ends)
	rejected := map[place]bool{} // A row with both halves is one bad row.
	l.pipeline.Advance(math.MaxInt, func(out *operators.Output) {
		if out.Kind == event.Rejected {
			at := l.places[out.At.Side][out.At.Offset-l.batches[out.At.Side].Records[0].Offset]
			if rejected[at] {
				return
			}
			rejected[at], out.Reject.Topic, out.Reject.Offset = true, at.file, int64(at.line)
		}
		if err == nil {
			err = l.emit(out)
		}
		if err == nil && l.Tutor != nil && out.Kind == event.Predicted {
			l.pipeline.Model, err = l.Tutor.Scored(&out.Ride)
		}
	})
	for _, side := range event.Sides {
		l.batches[side].Records, l.places[side] = l.batches[side].Records[:0], l.places[side][:0]
	}
	return err
}

// Progress returns the counts of what has been flushed.
func (l *Local) Progress() operators.Progress { return l.pipeline.Progress() }
