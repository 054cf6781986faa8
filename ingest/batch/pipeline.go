// Package batch runs the pipeline over files, with no brokers. It is how score, convert and
// train join trips with fares, so they all agree with the stream.
package batch

import (
	"errors"
	"runtime"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

// ErrNoRides means that some files gave no ride at all.
var ErrNoRides = errors.New("no trip in these files has met a fare with its key, " +
	"which is its medallion, licence and pickup time unless join_on says otherwise: are they a pair?")

const (
	// batchHalves is how many halves of a side are gathered before the operators run.
	batchHalves = 512
	// mostWorkers is more than one goroutine can feed and write for.
	mostWorkers = 8
)

// pipeline feeds sorted rows to the operators.
//
// The halves of a ride come next to each other, and so do their repeats. So between two keys
// a batch can end as a replay does: what still waits then will never have a partner. No batch
// needs anything of another, and workers take them in turn and run side by side.
//
// Outcomes are passed on in the order of their batches, from within add and flush. So
// nothing that the caller sees depends on how many workers there are.
type pipeline struct {
	inputs    *ingest.Inputs
	reference *atlas.Atlas
	predicted func(*event.Prediction) error
	rejected  func(*ingest.BadRow) error
	// tutor, if set, chooses each ride's model from the rides before it. One worker runs at a time then.
	tutor *operators.Tutor

	workers []*worker    // The first is gathering, and the others follow from the oldest batch to the newest.
	reading event.Key    // of the last row, whichever pass of a repeated hour it is in
	last    [2]event.Key // of the last half of each side
	midKey  bool         // the first worker has run already, and stopped within a key
}

// newPipeline passes each ride to predicted, and each half that joins none to the inputs' bad rows.
func newPipeline(
	inputs *ingest.Inputs, reference *atlas.Atlas, scorer *model.Model, predicted func(*event.Prediction) error,
) *pipeline {
	p := &pipeline{inputs: inputs, reference: reference, predicted: predicted, rejected: inputs.Reject}
	// One gathers, and one has its outcomes ready.
	for range min(runtime.GOMAXPROCS(0)+2, mostWorkers) {
		p.workers = append(p.workers, newWorker(reference, scorer))
	}
	return p
}

// newJoin is a pipeline of which only the join is wanted. An empty atlas and an empty model
// add nothing to a ride, at little cost.
func newJoin(inputs *ingest.Inputs, joined func(*event.Prediction) error) *pipeline {
	return newPipeline(inputs, &atlas.Atlas{}, &model.Model{}, joined)
}

// add takes the next row.
func (p *pipeline) add(row *ingest.Row) error {
	key := row.Trip.Key
	if key.RideID != "" {
		key = event.Key{RideID: key.RideID} // The halves need not agree on the rest.
	}
	reading := key
	reading.Pickup = reading.Pickup.InPass(event.UnknownPass)
	if err := p.runIfDue(reading != p.reading); err != nil {
		return err
	}
	p.reading = reading

	for _, side := range event.Sides {
		if row.Holds[side] {
			p.workers[0].gather(side, row, origin{row.Source, row.Line, key == p.last[side]})
			p.last[side] = key
		}
	}
	return nil
}

func (p *pipeline) runIfDue(betweenKeys bool) error {
	gathered := p.workers[0].gathered()
	switch {
	case betweenKeys && (gathered >= batchHalves || p.midKey):
		return p.endBatch()
	case gathered >= 2*batchHalves:
		// One key may be repeated without end. Its repeats are rejected, and its first half waits on.
		p.midKey = true
		p.start()
		return p.deliver(slices.Concat(p.workers[1:], p.workers[:1])...)
	}
	return nil
}

// endBatch starts the worker that was gathering, and frees the one with the oldest batch to gather next.
func (p *pipeline) endBatch() error {
	p.midKey = false
	p.start()
	started := p.workers[0]
	p.workers = append(slices.Delete(p.workers, 0, 1), started)
	return p.deliver(p.workers[0])
}

func (p *pipeline) start() {
	if p.tutor != nil {
		p.newest().running.Wait()
	}
	p.workers[0].start(p.midKey, p.tutor)
}

func (p *pipeline) newest() *worker { return p.workers[len(p.workers)-1] }

// flush gives every half so far its outcome.
func (p *pipeline) flush() error {
	if err := p.endBatch(); err != nil {
		return err
	}
	return p.deliver(p.workers...)
}

// deliver waits for each of some workers, and passes on its outcomes.
func (p *pipeline) deliver(workers ...*worker) error {
	for _, w := range workers {
		done := w.wait()
		if !done.noWeather.Null() && p.reference.NoWeather != nil {
			p.reference.NoWeather(done.noWeather)
		}
		next := 0
		for _, r := range done.rejects {
			if err := p.predictAll(done.rides[next:r.ridesBefore]); err != nil {
				return err
			}
			next = r.ridesBefore
			if err := p.rejected(p.badRow(&r)); err != nil {
				return err
			}
		}
		if err := p.predictAll(done.rides[next:]); err != nil {
			return err
		}
		if done.err != nil {
			return done.err
		}
	}
	return nil
}

func (p *pipeline) predictAll(rides []event.Prediction) error {
	for i := range rides {
		if err := p.predicted(&rides[i]); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) badRow(r *reject) *ingest.BadRow {
	key := ingest.KeyName(p.inputs.Mapping().JoinOn)
	cause := "no " + r.side.Other().Half() + " has this " + key
	if r.from.repeat || r.duplicate {
		cause = "an earlier " + r.side.Half() + " has the same " + key
	}
	if strings.Contains(r.record, `"medallion":"`+event.MadeUpPrefix) {
		cause = "an earlier file has a row with the same values"
	}
	return &ingest.BadRow{
		File:     p.inputs.Sources[r.from.source].Name,
		Line:     r.from.line,
		Cause:    cause,
		Text:     r.record,
		Unjoined: true,
	}
}

// result adds up the workers of a pipeline that has been flushed.
func (p *pipeline) result() *Result {
	result := &Result{Accuracy: operators.Accuracies{}, Model: p.newest().operators.Model.Name}
	for _, w := range p.workers {
		progress := w.operators.Progress()
		result.Ledger.Add(progress.Ledger)
		for _, accuracy := range progress.Accuracy {
			result.Accuracy.Add(accuracy)
		}
	}
	return result
}
