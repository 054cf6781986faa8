package learner

import (
	"context"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
)

// RecentRides returns the settled rides among the last messages of the output stream, each at
// its last revision.
func RecentRides(ctx context.Context, nats *broker.NATS) model.Rides {
	const messages = 50_000
	return func(visit func(*event.Prediction) error) error {
		last, err := nats.LastSequence(ctx)
		if err != nil {
			return err
		}
		after := last - min(last, messages)
		revised, err := lastRevisions(ctx, nats, after)
		if err != nil {
			return err
		}
		var ride event.Prediction
		for message, err := range nats.Read(ctx, broker.Span{After: after}) {
			if err != nil {
				return err
			}
			origin, ours := message.Origin()
			isLast := origin.Receipt.Settles()
			if sequence, ok := revised[origin.Receipt.ID]; ok {
				isLast = message.Sequence == sequence
			}
			if !ours || !isLast || ride.UnmarshalJSON(message.Data) != nil {
				continue
			}
			if err := visit(&ride); err != nil {
				return err
			}
		}
		return nil
	}
}

// lastRevisions returns the sequence of the last revision of each settled ride that has one after a sequence.
func lastRevisions(ctx context.Context, nats *broker.NATS, after uint64) (map[event.ID]uint64, error) {
	revised := map[event.ID]uint64{}
	span := broker.Span{Subject: nats.Subject(broker.Revised), After: after, HeadersOnly: true}
	for message, err := range nats.Read(ctx, span) {
		if err != nil {
			return nil, err
		}
		if origin, ours := message.Origin(); ours && origin.Receipt.Replaces() {
			revised[origin.Receipt.ID] = message.Sequence
		}
	}
	return revised, nil
}
