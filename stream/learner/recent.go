package learner

import (
	"context"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
)

// RecentRides returns the settled rides among the last messages of the output stream.
func RecentRides(ctx context.Context, nats *broker.NATS) model.Rides {
	const messages = 50_000
	return func(visit func(*event.Prediction) error) error {
		last, err := nats.LastSequence(ctx)
		if err != nil {
			return err
		}
		var ride event.Prediction
		for message, err := range nats.Read(ctx, broker.Span{After: last - min(last, messages)}) {
			if err != nil {
				return err
			}
			if origin, ours := message.Origin(); !ours || !origin.Receipt.Settles() || ride.UnmarshalJSON(message.Data) != nil {
				continue
			}
			if err := visit(&ride); err != nil {
				return err
			}
		}
		return nil
	}
}
