package batch

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/lake"
)

// recount joins the files that a lake was loaded with before, and looks their rides up in it. So
// a load that is run again has the same ledger, and shows whether the rides are still there.
type recount struct {
	loaded         []bool // by file
	join           *pipeline
	found, missing int64
}

func newRecount(inputs *ingest.Inputs, batch *lake.Batch, sorted *ingest.Sorted, plan *ingest.Plan) (*recount, error) {
	afresh, err := sorted.Plan(nil, nil)
	if err != nil {
		return nil, err
	}
	r := &recount{}
	for i := range sorted.Files {
		r.loaded = append(r.loaded, plan.Skipped[i] != "" && afresh.Skipped[i] == "")
	}
	r.join = newJoin(inputs, func(ride *event.Prediction) error {
		has, err := batch.Has(ride)
		if has {
			r.found++
		} else {
			r.missing++
		}
		return err
	})
	r.join.rejected = func(*ingest.BadRow) error { return nil } // They were reported the first time.
	return r, nil
}

func (r *recount) see(row *ingest.Row) error {
	if !r.loaded[row.Source] {
		return nil
	}
	return r.join.add(row)
}

// addTo finishes the count, and adds its ledger to that of the other files.
func (r *recount) addTo(result *Result) error {
	if err := r.join.flush(); err != nil {
		return err
	}
	result.Ledger.Add(r.join.result().Ledger)
	return nil
}
