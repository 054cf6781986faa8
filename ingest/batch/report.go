package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state/lake"
)

// ErrNoLake means that nothing has been committed at an address.
var ErrNoLake = errors.New("there is no lake")

// Report works out a report over the rides of a lake, with the code that a pipeline runs. It also returns the version.
func Report(ctx context.Context, address string, r *report.Report, least int64) (report.Result, int64, error) {
	if address == "" {
		return report.Result{}, 0, ErrNoLake
	}
	table, err := lake.OpenContext(ctx, address, lake.Latest)
	if err != nil {
		return report.Result{}, 0, err
	}
	if table.Version < 0 {
		const advice = `fill one with "tipstream score FILE --lake", or check --lake and --data`
		return report.Result{}, 0, fmt.Errorf("%w in %s: %s", ErrNoLake, address, advice)
	}
	sums := report.NewSetOf(r)
	err = LakeRides(ctx, table.Files())(func(ride *event.Prediction) error {
		sums.Add(ride)
		return nil
	})
	if err == nil && r.Name == report.Quality {
		err = addMissingMedallions(sums, table)
	}
	if err != nil {
		return report.Result{}, 0, err
	}
	return sums.Result(r, least), table.Version, nil
}

func addMissingMedallions(sums *report.Set, table *lake.Table) error {
	byVendor, err := table.NoMedallion()
	for vendor, rows := range byVendor {
		sums.AddMissingMedallions(vendor, rows)
	}
	return err
}
