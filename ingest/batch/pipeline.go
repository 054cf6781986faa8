// Package batch runs the pipeline over files, with no brokers. It is how score, convert and
// train join trips with fares, so they all agree with the stream.
package batch

import (
	"errors"
	"math"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
)

// ErrNoRides means that some files gave no ride at all.
var ErrNoRides = errors.New("no trip in these files has met a fare with its key, " +
	"which is its medallion, licence and pickup time unless join_on says otherwise: are they a pair?")

const (
	// batchHalves is how many halves of a side are gathered before the operators run.
	batchHalves = 512
	// history marks every record as part of one replay.
	history event.ReplayID = 1
)

// pipeline feeds sorted rows to the operators.
//
// The halves of a ride come next to each other, and so do their repeats. So between two keys
// a batch can end as a replay does: what still waits then will never have a partner.
type pipeline struct {
	operators *operators.Pipeline
	inputs    *ingest.Inputs
	predicted func(*event.Prediction) error
	rejected  func(*ingest.BadRow) error

	packer  operators.Packer
	batches [2]operators.Batch
	origins map[event.Position]origin // of the halves that may yet be rejected
	reading event.Key                 // of the last row, whichever pass of a repeated hour it is in
	last    [2]event.Key              // of the last half of each side
}

// origin is where a half was read.
type origin struct {
	source, line int
	repeat       bool // the half before it on its side had the same key
}

// newPipeline passes each ride to predicted, and each half that joins none to the inputs' bad rows.
func newPipeline(
	inputs *ingest.Inputs, reference *atlas.Atlas, scorer *model.Model, predicted func(*event.Prediction) error,
) *pipeline {
	config := operators.Defaults()
	config.Budget, config.MaxStateBytes = 0, 0 // It forgets after each batch.
	p := &pipeline{
		operators: operators.NewPipeline(config, nil, reference, scorer),
		inputs:    inputs,
		predicted: predicted,
		rejected:  inputs.Reject,
		origins:   map[event.Position]origin{},
	}
	p.operators.Reports = &report.Set{} // Nothing could read them.
	for _, side := range event.Sides {
		p.operators.AddLane(position(side, 0))
	}
	return p
}

// newJoin is a pipeline of which only the join is wanted. An empty atlas and an empty model
// add nothing to a ride, at little cost.
func newJoin(inputs *ingest.Inputs, joined func(*event.Prediction) error) *pipeline {
	return newPipeline(inputs, &atlas.Atlas{}, &model.Model{}, joined)
}

func position(side event.Side, offset int64) event.Position {
	return event.Position{Lane: event.Lane{Side: side}, Offset: offset}
}

// add takes the next row.
func (p *pipeline) add(row *ingest.Row) error {
	key := row.Trip.Key
	if key.RideID != "" {
		key = event.Key{RideID: key.RideID} // The halves need not agree on the rest.
	}
	reading := key
	reading.Pickup = reading.Pickup.InPass(event.UnknownPass)
	if err := p.advanceIfDue(reading != p.reading); err != nil {
		return err
	}
	p.reading = reading

	for _, side := range event.Sides {
		if !row.Holds[side] {
			continue
		}
		batch := &p.batches[side]
		record := operators.Record{Offset: batch.Next, Replay: history}
		p.packer.Set(side, &record, &row.Ride)
		p.origins[position(side, batch.Next)] = origin{row.Source, row.Line, key == p.last[side]}
		p.last[side] = key
		batch.Records = append(batch.Records, record)
		batch.Next++
	}
	return nil
}

func (p *pipeline) advanceIfDue(betweenKeys bool) error {
	gathered := max(len(p.batches[event.Trips].Records), len(p.batches[event.Fares].Records))
	switch {
	case betweenKeys && (gathered >= batchHalves || len(p.origins) >= 2*batchHalves):
		return p.flush()
	case gathered >= 2*batchHalves:
		// One key may be repeated without end. Its repeats are rejected, and its first half waits on.
		return p.advance(math.MaxInt64, math.MaxInt64)
	}
	return nil
}

// flush gives every half so far its outcome.
func (p *pipeline) flush() error {
	defer clear(p.origins)
	defer p.operators.Forget()
	return p.advance(p.batches[event.Trips].Next, p.batches[event.Fares].Next)
}

// advance runs the operators over the gathered halves, as part of a replay that ends at these offsets.
func (p *pipeline) advance(tripsEnd, faresEnd int64) (err error) {
	for _, side := range event.Sides {
		p.operators.Feed(event.Lane{Side: side}, p.batches[side])
	}
	p.operators.EndReplay(history, []event.Position{position(event.Trips, tripsEnd), position(event.Fares, faresEnd)})
	rejected := map[[2]int]bool{}
	p.operators.Advance(math.MaxInt, func(out *operators.Output) {
		switch {
		case err != nil:
		case out.Kind == event.Rejected:
			err = p.reject(out, rejected)
		default:
			err = p.predicted(&out.Ride)
		}
	})
	for _, side := range event.Sides {
		p.batches[side].Records = p.batches[side].Records[:0]
	}
	return err
}

// reject reports a half as a bad row. A row with both halves is reported once.
func (p *pipeline) reject(out *operators.Output, reported map[[2]int]bool) error {
	from := p.origins[out.At]
	delete(p.origins, out.At)
	row := [2]int{from.source, from.line}
	if reported[row] {
		return nil
	}
	reported[row] = true

	key := ingest.KeyName(p.inputs.Mapping().JoinOn)
	cause := "no " + out.At.Side.Other().Half() + " has this " + key
	if from.repeat || out.Reject.Reason == event.Duplicate {
		cause = "an earlier " + out.At.Side.Half() + " has the same " + key
	}
	if strings.Contains(out.Reject.Record, `"medallion":"`+event.MadeUpPrefix) {
		cause = "an earlier file has a row with the same values"
	}
	return p.rejected(&ingest.BadRow{
		File:     p.inputs.Sources[from.source].Name,
		Line:     from.line,
		Cause:    cause,
		Text:     out.Reject.Record,
		Unjoined: true,
	})
}
