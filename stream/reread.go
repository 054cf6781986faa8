package stream

import (
	"context"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// prepareToReread is called before a lane that has lost its tail is read again from a position.
func (g *guard) prepareToReread(ctx context.Context, from event.Position) error {
	identity, err := g.store.Identity(ctx)
	if err != nil {
		return err
	}
	identity.Reread = time.Now()
	if err := g.store.SetIdentity(ctx, &identity); err != nil {
		return err
	}
	return g.forgetReplayOffsets(ctx, func(replay *broker.Replay) bool {
		return event.OffsetOf(replay.Offsets, from.Lane) > from.Offset
	})
}

// forgetReplayOffsets takes from some replays their place in Kafka, which has lost those records.
// A replay that had not been read to its end will be sent again when it is next asked for.
func (g *guard) forgetReplayOffsets(ctx context.Context, isLost func(*broker.Replay) bool) error {
	var read []event.Position
	for shard := range g.store.Layout.Shards {
		record, err := g.store.Shard(ctx, shard)
		if err != nil {
			return err
		}
		if len(record.Checkpoints) > 0 {
			read = append(read, record.Checkpoints[0].Offsets.Positions()...)
		}
	}
	isUnread := func(end event.Position) bool { return end.Offset > max(0, event.OffsetOf(read, end.Lane)) }
	replays, err := g.replays.List(ctx)
	if err != nil {
		return err
	}
	for _, replay := range replays {
		if !isLost(&replay) {
			continue
		}
		if replay.Finished.IsZero() || slices.ContainsFunc(replay.Offsets, isUnread) {
			replay.Finished, replay.Sent = time.Time{}, 0
		}
		replay.Offsets = nil
		if err := g.replays.Put(ctx, &replay); err != nil {
			return err
		}
	}
	return nil
}
