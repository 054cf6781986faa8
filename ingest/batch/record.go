package batch

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/lake"
)

// recorder tells a lake which file each trip is from, so that a corrected file can later take its place.
type recorder struct {
	batch *lake.Batch
	plan  *ingest.Plan

	last       event.Key // The halves of a ride come next to each other.
	lastSource [2]int    // by side, of that key's halves, or -1
}

func newRecorder(batch *lake.Batch, sorted *ingest.Sorted, plan *ingest.Plan) (*recorder, error) {
	r := &recorder{batch: batch, plan: plan, lastSource: [2]int{-1, -1}}
	if plan.Replay == nil {
		return r, nil
	}
	var inputs []lake.Input
	for _, file := range sorted.Files {
		inputs = append(inputs, lake.Input{
			Name:        file.ShortName(),
			NoMedallion: file.NoMedallion,
			Digests:     file.Digests(),
		})
	}
	return r, batch.Record(inputs)
}

func (r *recorder) see(row *ingest.Row) error {
	if r.plan.Skipped[row.Source] != "" {
		return nil
	}
	if !row.Whole() {
		r.pair(row)
	}
	if !row.Holds[event.Trips] {
		return nil
	}
	return r.batch.Offered(row.Source, &row.Trip)
}

func (r *recorder) pair(half *ingest.Row) {
	key := half.Trip.Key
	if key.RideID != "" {
		key = event.Key{RideID: key.RideID}
	}
	if key != r.last {
		r.last, r.lastSource = key, [2]int{-1, -1}
	}
	for _, side := range event.Sides {
		if half.Holds[side] {
			r.lastSource[side] = half.Source
		}
	}
	if trips, fares := r.lastSource[event.Trips], r.lastSource[event.Fares]; trips >= 0 && fares >= 0 && trips != fares {
		r.batch.Partner(fares, trips)
	}
}
