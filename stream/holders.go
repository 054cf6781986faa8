package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/retention"
)

// needs says what the sinks, the checkpoints and the fences need of the stream and of Kafka.
func (w *Worker) needs(ctx context.Context, streamID string) (needs retention.Needs, err error) {
	hold := func(released uint64, format string, args ...any) {
		needs.Holders = append(needs.Holders, retention.Holder{Name: fmt.Sprintf(format, args...), Released: released})
	}
	places, err := sinkPlaces(ctx, w.store, w.guard.identity(), streamID)
	if err != nil {
		return needs, err
	}
	for _, place := range places {
		if place.paused == "" {
			hold(place.passed, "is not yet in %s", sinkTitle(place.name))
		} else {
			hold(place.passed, "is not yet in %s: %s", sinkTitle(place.name), place.paused)
		}
	}
	sunk := passedByAll(places)
	for shard := range w.store.Layout.Shards {
		record, err := w.store.Shard(ctx, shard)
		if err != nil {
			return needs, err
		}
		marker, err := w.outlog.Marker(ctx, shard)
		if err != nil {
			return needs, err
		}
		checkpoints, checkpointed := record.Checkpoints, uint64(0)
		if len(checkpoints) > 0 && checkpoints[0].Stream == streamID {
			checkpointed = checkpoints[0].Sequence
		}
		hold(checkpointed, "shard %d has not yet checkpointed", shard)
		if marker > 0 {
			hold(marker-1, "follows the marker of shard %d, which its worker has not yet renewed", shard)
		}

		inSinks := slices.IndexFunc(checkpoints, func(c state.Checkpoint) bool {
			return c.Stream == streamID && c.LastOutput <= sunk
		})
		if inSinks >= 0 {
			needs.LeastInput = append(needs.LeastInput, w.trimPoints(&checkpoints[inSinks])...)
			needs.Input = append(needs.Input, w.trimPoints(&checkpoints[len(checkpoints)-1])...)
		}
	}
	return needs, nil
}

// trimPoints returns a checkpoint's offsets, unless they are of topics that have been replaced.
func (w *Worker) trimPoints(checkpoint *state.Checkpoint) []event.Position {
	identity := w.guard.identity()
	points := checkpoint.Offsets.Positions()
	if w.Kafka.OneTopic() { // A record is needed until both lanes of its partition have passed it.
		for i, at := range points {
			points[i].Offset = min(at.Offset, checkpoint.Offsets[at.Side.Other()][at.Partition])
		}
	}
	return slices.DeleteFunc(points, func(at event.Position) bool {
		return topicReplaced(checkpoint, identity, at.Side)
	})
}
