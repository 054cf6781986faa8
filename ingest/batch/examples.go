package batch

import (
	"context"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/lake"
)

// EnrichedRides returns the rides of some files as a model sees them, in the order of [Rides].
func EnrichedRides(ctx context.Context, inputs *ingest.Inputs, reference *atlas.Atlas) model.Rides {
	return func(visit func(*event.Prediction) error) error {
		var enriched event.Prediction
		return Rides(ctx, inputs, func(ride *event.Ride) error {
			enriched = event.Prediction{Ride: *ride}
			operators.Enrich(&enriched, reference)
			return visit(&enriched)
		})
	}
}

// LakeRides returns the rides in some of a lake's files.
func LakeRides(ctx context.Context, files []string) model.Rides {
	return func(visit func(*event.Prediction) error) error {
		for _, file := range files {
			if err := lake.ReadRows(ctx, file, event.PredictionColumns, visit); err != nil {
				return err
			}
		}
		return nil
	}
}
